#include "formats/line.h"

/* Returns false for a member that `line` has no place for. */
static inline bool take_member(struct line *line, const struct json_member *member)
{
    struct json_span key = member->key, value = member->value;
    if (json_equals(key, "ts"))
        line->has_ts = json_integer(value, &line->ts);
    else if (json_equals(key, "dur"))
        line->has_dur = json_integer(value, &line->dur);
    else if (json_equals(key, "ph"))
        line->ph = (char)(json_is_string(value) && value.size == 3 ? value.data[1] : 0);
    else if (json_equals(key, "pid"))
        line->pid = value;
    else if (json_equals(key, "tid"))
        line->tid = value;
    else if (json_equals(key, "name"))
        line->name = value;
    else if (json_equals(key, "cat"))
        line->cat = value;
    else if (json_equals(key, "args"))
        line->args = value;
    else
        return json_equals(key, "rank");
    return true;
}

void line_parse(struct line *line, struct json_span text)
{
    *line = (struct line){.text = text};
    struct json_member member;
    for (struct json_walk walk = json_walk_object(text); json_next_member(&walk, &member);)
        line->has_others |= !take_member(line, &member);
}

bool line_is_other(const struct json_member *member)
{
    struct line unused;
    return !take_member(&unused, member);
}

int64_t line_end(const struct line *line)
{
    int64_t end;
    return __builtin_add_overflow(line->ts, MAX(line->dur, 0), &end) ? INT64_MAX : end;
}
