/* One line of a rank file, taken apart again by those who work from rank files. */
#pragma once

#include "formats/run.h"
#include "json/walk.h"

/* Its spans point into `text`, and are absent where the line has no such member. */
struct line {
    struct json_span text;
    char ph; /* 0 unless it is one letter */
    bool has_ts;
    bool has_dur;
    bool has_others; /* members that are none of these, nor the rank */
    int64_t ts;
    int64_t dur;
    struct json_span pid, tid, name, cat, args;
};

void line_parse(struct line *line, struct json_span text);

/* Whether a member is one of those that `has_others` stands for. */
bool line_is_other(const struct json_member *member);

/* When its event ends: `ts`, plus `dur` where that is positive. */
int64_t line_end(const struct line *line);

/* Whether a line of a rankfs run stands for events that record=recent has passed over. */
static inline bool line_is_gap(const struct line *line)
{
    return line->ph == 'i' && json_equals(line->name, "\"rankfs.gap\"");
}
