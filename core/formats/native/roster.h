/* Which ranks a run has, and where each is stored. It costs one read for each host. */
#pragma once

#include "base/buffer.h"
#include "store/host_file.h"

/* Zeroed, it is empty. */
struct roster {
    struct buffer slots; /* of struct rank_slot, one for each rank, in rising order */
    size_t hosts;
    bool is_changing; /* a trace in it is provisional, or is yet to be announced */
};

/* Fills an empty roster from the folder `run`. `size` is the job's, or 0 if that is not known. */
int roster_take(struct roster *roster, int run, int size);

static inline size_t roster_count(const struct roster *roster)
{
    return BUFFER_COUNT(&roster->slots, struct rank_slot);
}

/* NULL if the rank has none. */
const struct rank_slot *roster_find(const struct roster *roster, int rank);
