/* Turns the lines of one rank into the events of one process in a viewer. */
#pragma once

#include "export/plan.h"
#include "export/tracks.h"
#include "formats/open_spans.h"

/* Every event is appended with ",\n" before it. */
struct drawing {
    const struct plan *plan;
    const struct planned_rank *rank;
    int64_t clock;    /* the time for a line that has none */
    int64_t last_gap; /* its time, or 0 */
    uint64_t cycle;   /* the profiling cycles that have ended; each numbers its flows anew */
    struct tracks tracks;
    struct open_spans spans; /* each with its B line, and its track as its thread */
    struct messages messages;
};

/* Fills a zeroed drawing, and appends the events that name its process. */
void drawing_start(struct drawing *drawing, const struct plan *plan,
                   const struct planned_rank *rank, struct buffer *out);

int drawing_add(struct drawing *drawing, struct line *line, struct buffer *out);

/* Appends the spans that are still open. */
int drawing_finish(struct drawing *drawing, struct buffer *out);

/* Fills a zeroed `copy`. */
int drawing_copy(struct drawing *copy, const struct drawing *drawing);
void drawing_free(struct drawing *drawing);

/* The bytes that a copy takes. */
size_t drawing_weight(const struct drawing *drawing);
