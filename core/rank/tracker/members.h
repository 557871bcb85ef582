/* The members of a group as world ranks, in runs so that a regular group takes no room. */
#pragma once

#include "store/snapshot.h"

struct member_run {
    int start; /* the rank in the group of its first member */
    struct snapshot_range range;
};

/* Zeroed, it is empty. */
struct members {
    struct buffer runs;
    int size;
    uint64_t hash; /* of the world ranks in their order */
};

void members_add(struct members *members, int world_rank);

void members_copy(struct members *copy, const struct members *members);
void members_free(struct members *members);

/* The world rank of a member, or SNAPSHOT_UNKNOWN. */
static ALWAYS_INLINE int members_world_rank(const struct members *members, int rank)
{
    const struct member_run *run = BUFFER_ITEMS(&members->runs, struct member_run);
    if (UNLIKELY(rank < 0 || rank >= members->size))
        return SNAPSHOT_UNKNOWN;
    for (size_t left = BUFFER_COUNT(&members->runs, struct member_run); left > 1;) {
        size_t half = left / 2;
        if (run[half].start <= rank)
            run += half;
        left -= half;
    }
    return run->range.first + (rank - run->start) * run->range.stride;
}
