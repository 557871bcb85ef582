/* What an export must know before its first byte. Once made, only its pins change. */
#pragma once

#include "export/messages.h"
#include "export/rank_input.h"

enum export_kind {
    EXPORT_TIMELINE,
    EXPORT_KINETO,
};

struct planned_rank {
    struct rank_input input;
    bool complete;
    bool expired;          /* its oldest lines are gone */
    bool dropped;          /* others are, so its messages cannot be numbered */
    int64_t first_time;    /* of its events */
    struct buffer host;    /* a JSON string, or empty */
    struct buffer threads; /* the header's table of threads, where the format has one */
};

struct plan {
    enum export_kind kind;
    struct run *run;
    struct buffer ranks;    /* of struct planned_rank, in rank order */
    struct buffer preamble; /* the file's text, up to its first event */
    bool timed;             /* some event has a time */
    int64_t first_time, last_time;
    int64_t base; /* what the exported times count from */
    int64_t modified;
    struct table channels;
};

/* Each fills a plan, which is to be freed whatever the result. */
int plan_timeline(struct plan *plan, struct run *run);
int plan_kineto(struct plan *plan, struct run *run, int rank);
void plan_free(struct plan *plan);

/* As rank_input_pin and rank_input_unpin, for every rank. A new plan is pinned. */
int plan_pin(struct plan *plan);
void plan_unpin(struct plan *plan);

/* Whether the export is a Kineto file again, whose events need only their own units back. */
bool plan_is_round_trip(const struct plan *plan);

/* The id of the arrow for a message, the same at both ends; or 0 if it has no other end. */
uint64_t plan_arrow(const struct plan *plan, const struct message *message);
