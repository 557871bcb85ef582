/*
 * What each rank did with its time and what it lacked, which is where findings come from.
 *
 * Every sampled rank has a few sums. Only those that the solver examines have spots, so that memory
 * stays small. Times are doubles, which no trace can overflow, and count from the rank's own start.
 */
#pragma once

#include "diagnosis/model/timings.h"
#include "diagnosis/result.h"
#include "store/snapshot.h"

/* One way to spend time at one place. A job has one copy of each. Its texts are "" if unknown. */
struct work_place {
    enum cause cause; /* CAUSE_NONE for a stretch or a call */
    const char *site, *function, *caller;
    const char *doing; /* a system call with its file, or a call's name */
    const char *until; /* a stretch goes from the call at `site` to this: "MPI_Recv at a.c:8" */
};

enum spot_kind {
    SPOT_MAIN,     /* the main thread's samples */
    SPOT_THREADS,  /* the other threads' */
    SPOT_CHILDREN, /* those of the processes below the rank */
    SPOT_STRETCH,  /* the exact time between two calls */
    SPOT_WAIT,     /* and in a call that waits */
};

/* One rank's time at one place. */
struct spot {
    const struct work_place *place;
    enum spot_kind kind;
    double time;
    double ready;         /* the part of that for which it had no processor */
    double count;         /* of samples, stretches or calls */
    struct series shares; /* zeros if the times are exact */

    /* Of samples: their time in the steps of the one stretch that `is_sampled`. */
    double before_short_wait, before_long_wait;

    /* Of a stretch, as in struct snapshot_stretch. */
    struct snapshot_steps short_waits, long_waits;
    uint64_t turns;
    bool is_sampled;
};

/* Why a rank may lack a processor. Zeros where that is not known. */
struct processor_facts {
    const char *host;
    const char *processors, *idle_processors; /* "0-3,8" */
    uint32_t processor_count, busy_threads;
    double quota; /* in processors, if it has been running into one */
    const char *neighbour;
    int neighbour_pid;
};

#define MEMORY_READINGS 17

struct time_use {
    int rank;
    bool has_sums; /* the next group of fields is known */

    /* These are the main thread's. */
    double time;
    double ready, outside_ready; /* with no processor: in all, and outside calls */
    double asleep;               /* outside calls */
    double input, paging;
    double loaders_busy;           /* the share of its DataLoader's workers' time */
    float memory[MEMORY_READINGS]; /* in bytes, at even intervals up to `memory_time` */
    double memory_time;
    struct processor_facts processors;

    /* Only an examined rank has these. */
    bool is_examined;
    struct buffer spots; /* of struct spot */
    struct held_send {
        const struct work_place *place; /* or NULL */
        int peer;
        double held, awaited; /* as in struct snapshot_traffic: its own, and the peer's */
    } send;
};

/* Zeroed, it is empty. */
struct time_uses {
    struct buffer ranks;       /* of struct time_use, by rank once they are sorted */
    const char *first_hotspot; /* in words, or NULL */
};

void time_uses_free(struct time_uses *uses);
void time_uses_sort(struct time_uses *uses);

static inline size_t time_uses_count(const struct time_uses *uses)
{
    return BUFFER_COUNT(&uses->ranks, struct time_use);
}

static inline struct time_use *time_uses_at(const struct time_uses *uses, size_t index)
{
    return &BUFFER_ITEMS(&uses->ranks, struct time_use)[index];
}

/* Never NULL: a rank that has none gets an empty one. */
const struct time_use *time_uses_find(const struct time_uses *uses, int rank);

/* The rank's next spot of that kind after `spot`, which is NULL at first; or NULL. */
const struct spot *time_use_next(const struct time_use *use, enum spot_kind kind,
                                 const struct spot *spot);

/* Exact times are known only for the whole run. */
double spot_time(const struct spot *spot, struct time_window window);
