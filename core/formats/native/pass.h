/*
 * A pass looks at many ranks of a run, and gives them in order.
 *
 * It reads ahead by host, on several threads, and opens each host's file once for all its ranks.
 *
 *     struct rank_pass pass = rank_pass_begin(run, &ranks, LOOK_AT_SNAPSHOT);
 *     for (struct rank_look *look; (look = rank_pass_next(&pass));)
 *         ...
 *     error = rank_pass_end(&pass);
 */
#pragma once

#include "formats/native/native.h"

/* What to read besides the observation. Of another tool's run there is only the status. */
enum look_part {
    LOOK_AT_SNAPSHOT = 1 << 0,
    LOOK_AT_PROFILE = 1 << 1, /* and the snapshot */
    LOOK_AT_CRASH = 1 << 2,
    LOOK_AT_STACKS = 1 << 3, /* the latest */
    LOOK_AT_STATUS = 1 << 4, /* in the place of all else */
};

/* It has only the parts that were asked for. The caller may take the stacks, leaving zeros. */
struct rank_look {
    int rank;
    bool is_taken;
    int error; /* of the profile or the stacks */
    struct observation seen;
    struct buffer encoded; /* the next two, until the look is given */
    const struct snapshot *snapshot, *profile;
    struct snapshot stacks;
    struct crash crash; /* zeros if nothing says that it failed */
    struct rank_status status;
};

/* Looks at the ranks from `first` on. */
struct look_batch {
    const struct rank_pass *pass;
    size_t first;
    size_t count;
    struct buffer looks; /* of struct rank_look: so many or more, as they are used again */
};

/* It must stay where it is once it has given a look. */
struct rank_pass {
    struct run *run;
    const int *ranks;
    size_t count;
    unsigned parts;
    int error;

    size_t next;
    struct snapshot snapshot, profile; /* of the look that was given last */
    struct look_batch given, ahead;
    bool is_reading_ahead; /* `ahead` is this thread's until it is joined */
    pthread_t reader;
};

/* `ranks` has ints, as from run_ranks, and outlives the pass. */
struct rank_pass rank_pass_begin(struct run *run, const struct buffer *ranks, unsigned parts);

/* The look lasts until the next call. NULL at the end, or if the task has been abandoned. */
struct rank_look *rank_pass_next(struct rank_pass *pass);

int rank_pass_end(struct rank_pass *pass);
