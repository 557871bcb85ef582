/*
 * The rows of the snapshot tables that hold a rank's samples and resources. They are the on-disk
 * format: see samples.h.
 *
 * Times are wall-clock nanoseconds of one thread, so those of several threads can add up to more
 * than the run. The scheduler's exact sums are shared out among the samples, which therefore have
 * unequal weights: judge a time by the number of `samples` behind it.
 */
#pragma once

#include "base/common.h"

#define SAMPLED_PERIOD_LIMIT 64

/* What a rank has used, in all or in one period. A row of SNAPSHOT_USAGE. It may not grow. */
struct usage {
    int64_t running, ready;           /* on a processor and in line for one, over all its threads */
    int64_t main_running, main_ready; /* the same of SAMPLE_MAIN alone, calls included */

    /* SAMPLE_MAIN outside calls, as the samples have it. The rest of its time is in calls. */
    int64_t outside_running, outside_ready, outside_blocked;

    uint64_t memory; /* resident bytes, at the end of that time */
    uint64_t major_faults;
    uint64_t read, written; /* bytes, by system calls on files, pipes and terminals */
};

/* SNAPSHOT_RESOURCES has one row. It covers the time from the trace's opening to `taken`. */
struct resources {
    int32_t rank;
    uint32_t missing; /* text: why there are no samples, or none of running code; else "" */
    int64_t taken;    /* Unix time, on the rank's host */
    int64_t elapsed;
    int64_t unsampled; /* how much of that has no samples, as at trace level 0 */
    uint64_t samples;

    /*
     * SNAPSHOT_USAGE has the run in equal parts, of which the last is not yet full. They begin
     * where a snapshot's periods do, and their length doubles by the same rule.
     */
    int64_t began; /* Unix time */
    int64_t period;

    uint64_t peak_memory;
    uint32_t host;       /* text */
    uint32_t processors; /* text: those that SAMPLE_MAIN or a busy thread may run on, as "0-3,8" */
    uint32_t processor_count;
    uint32_t host_processor_count;
    uint32_t threads;      /* the most that it had at once, without rankfs's */
    uint32_t busy_threads; /* the most that each wanted a processor for a quarter of some time */

    /* Its DataLoader's workers: the most at once, their summed lives, and how much was work. */
    uint32_t loaders;
    uint32_t unused;
    int64_t loader_time, loader_busy;
    int64_t children_running; /* all processes below it, on a processor */

    /* These tell why a rank lacks a processor. They are read only once it does, and else are 0. */
    int64_t watched;                        /* the time that the next five cover */
    int64_t own_busy, own_idle, own_stolen; /* summed over `processors`; the last by a hypervisor */
    int64_t throttled;                      /* its control group had used up its quota */
    uint32_t idle_processors; /* text: the host's others that were idle for 3/4 of it */
    uint32_t quota;           /* of its control group, in thousandths of a processor; 0 is none */
    uint32_t neighbour;       /* text: the name of the busiest other process on its processors */
    int32_t neighbour_pid;
    uint32_t neighbour_share; /* of one processor, in thousandths */
    uint32_t neighbour_is_child;

    /* SAMPLE_MAIN's newest sample: its Unix time, and a row of SNAPSHOT_PLACES. */
    int64_t last_time;
    uint32_t last_place;
    uint32_t spare;

    struct usage total;
};

enum sample_state {
    SAMPLE_RUNNING = 1, /* or ready to */
    SAMPLE_BLOCKED,     /* in a system call */
    SAMPLE_PAGING,      /* asleep outside any, as in a page fault */
    SAMPLE_STOPPED,
    SAMPLE_IN_CALL, /* in any state inside a call of the runtime, whose time the profile has */
};

/* Threads and processes that only wait for work, as those of pools and of MPI do, are left out. */
enum sample_role {
    SAMPLE_MAIN = 1, /* the thread that opened the trace: its times add up to `elapsed` */
    SAMPLE_THREAD,
    SAMPLE_CHILD, /* a process below the rank */
};

/* What a stack shows beyond its place. */
enum sample_activity {
    SAMPLE_PLAIN,
    SAMPLE_INPUT,     /* in PyTorch's DataLoader: waiting for it, or at work for it */
    SAMPLE_COLLECTOR, /* in Python's garbage collector */
    SAMPLE_DEVICE,    /* waiting for a GPU */
};

#define SAMPLED_PLACE_LIMIT 256
#define SAMPLED_PLACE_FULL 255

/*
 * A row of SNAPSHOT_PLACES: the samples that agree in the first two groups of fields. The costliest
 * comes first. Past the limit, the least are summed by function, and then with no text at all. So
 * is time whose stack could not be had.
 */
struct sampled_place {
    uint32_t site;     /* text: the user's line, as "slow.c:25"; "" in code that has no lines */
    uint32_t function; /* text; if not even that has a name, its start, as "solver+0x1a20" */
    uint32_t caller;   /* text: the nearest line of the user's that led there, or "" */
    uint32_t doing;    /* text: for SAMPLE_BLOCKED, as in struct stack */

    uint8_t state;    /* enum sample_state */
    uint8_t role;     /* enum sample_role */
    uint8_t activity; /* enum sample_activity */
    uint8_t is_users; /* 0 if no frame was the user's, so that the place is in a library */

    uint32_t samples;
    int64_t time;
    int64_t ready;    /* how much of `time` it had no processor */
    uint64_t threads; /* a bit for each that was seen here; one that has ended gives its bit up */

    /* How much of `time` was in steps that ended in a short wait, and in a long one. */
    int64_t before_short_wait, before_long_wait;

    /* Its share of each period, of which SAMPLED_PLACE_FULL is all or more. */
    uint8_t shares[SAMPLED_PERIOD_LIMIT];
};

#define SAMPLED_STACK_LIMIT 512
#define SAMPLED_DEPTH_LIMIT 512

/* A row of SNAPSHOT_LINKS: one frame of the stacks that have the same frames outside it. */
struct stack_link {
    uint32_t frame;  /* a row of SNAPSHOT_FRAMES, with no build and, if it has a name, no offset */
    uint32_t caller; /* an earlier link, or 0 */
};

/* A row of SNAPSHOT_SAMPLES. A place's rows add up to it: those with no link stand for the rest. */
struct sampled_stack {
    uint32_t link;  /* of its innermost frame */
    uint32_t place; /* a row of the summary */
    uint64_t samples;
    int64_t time;
};
