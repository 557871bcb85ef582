/* Finds the ranks that the others keep waiting for, in any format and whatever the calls. */
#pragma once

#include "diagnosis/model/time_uses.h"
#include "diagnosis/solve/lateness.h"

/* Why a rank that was late is no straggler. */
enum excuse {
    EXCUSE_NONE,
    EXCUSE_TOO_SELDOM,
    EXCUSE_AT_FIRST,
    EXCUSE_OTHER_ROLE,
    EXCUSE_PROCESSORS, /* all ranks lack them, and the scheduler can keep any one last */
    EXCUSE_INPUT,      /* all lack it, and a loader's lead can hide that in some */
    EXCUSE_WAITED_TOO, /* for another rank, in another call or at another time */
};

struct late_rank {
    int rank;
    enum excuse excuse;
    bool by_periods; /* and not by collectives */
    bool is_lately;  /* `sums` are of the last rounds only */
    bool is_hub;
    struct lateness_sums sums;
    double cost;
    struct time_window window; /* in which it was late */
};

/* Zeroed, it is empty. */
struct stragglers {
    struct buffer late; /* of struct late_rank: by periods and then by collectives, each by rank */
    struct buffer by_periods, by_collectives; /* of struct rank_lateness */

    /* stragglers_judge sets these. */
    struct ranks suspects, delayed;
};

/* Lists the ranks that were late. The caller frees `stragglers` whatever it returns. */
int stragglers_list(struct stragglers *stragglers, struct timings *timings);

/* Excuses some of them, and leaves in `late` only those of the comparison that has the suspects. */
int stragglers_judge(struct stragglers *stragglers, const struct timings *timings,
                     const struct time_uses *uses);

void stragglers_free(struct stragglers *stragglers);

static inline size_t stragglers_count(const struct stragglers *stragglers)
{
    return BUFFER_COUNT(&stragglers->late, struct late_rank);
}

static inline struct late_rank *stragglers_at(const struct stragglers *stragglers, size_t index)
{
    return &BUFFER_ITEMS(&stragglers->late, struct late_rank)[index];
}

/* A DataLoader's workers that work for this share of their time have no lead to speak of. */
#define BUSY_LOADERS 0.8
