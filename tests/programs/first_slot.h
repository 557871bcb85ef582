/* For programs that look into a run of one rank. */
#pragma once

#include "store/run_folder.h"

static inline int take_slot(struct rank_slot slot, void *taken)
{
    *(struct rank_slot *)taken = slot;
    return 1;
}

/* Zeros if the run has none. */
static inline struct rank_slot first_slot(int run)
{
    struct rank_slot slot = {0};
    run_folder_each_slot(run, take_slot, &slot);
    return slot;
}
