/*
 * Finds the site that has made the most of the communicators, and of the requests, that are held.
 */
#pragma once

#include "rank/tracker/state.h"

struct unfreed {
    struct call_entry maker;
    uint64_t count; /* 0 if there are too few in all to be a leak */
};

/* For the helper, while it describes the state, which had `version` when it began. */
struct unfreed unfreed_comms(void);
struct unfreed unfreed_requests(uint64_t version);
