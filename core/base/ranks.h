/* A set of ranks, kept as ranges so that "all but one" of a large job is small. */
#pragma once

#include "base/buffer.h"

struct rank_range {
    int first;
    int last;
};

/* Zeroed, it is empty. Add in any order: the calls that read it put it in order first. */
struct ranks {
    struct buffer ranges; /* of struct rank_range */
    size_t count;         /* of ranks, unless `unsorted` */
    bool unsorted;
};

void ranks_free(struct ranks *ranks);
void ranks_add(struct ranks *ranks, int rank);
void ranks_add_range(struct ranks *ranks, struct rank_range range);
void ranks_add_all(struct ranks *ranks, const struct ranks *others);
void ranks_add_difference(struct ranks *ranks, struct ranks *others, struct ranks *without);
void ranks_add_common(struct ranks *ranks, struct ranks *some, struct ranks *others);

/* Gives the ranges in rising order, no two touching, and returns how many there are. */
size_t ranks_ranges(struct ranks *ranks, const struct rank_range **ranges);
size_t ranks_count(struct ranks *ranks);
int ranks_lowest(struct ranks *ranks); /* -1 if it is empty */
bool ranks_contain(struct ranks *ranks, int rank);
bool ranks_include(struct ranks *ranks, struct ranks *others); /* all of them */
bool ranks_overlap(struct ranks *ranks, struct ranks *others);

/* Appends "rank 3", "ranks 0 and 1" or "ranks 0, 2-9 and 40 more": always part of one line. */
void ranks_put_text(struct buffer *out, struct ranks *ranks);

/* Chooses the word that agrees with the set: ranks_word(ranks, "waits", "wait"). */
const char *ranks_word(struct ranks *ranks, const char *one, const char *several);
