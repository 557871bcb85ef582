/* Divides the cap on a rank's size among its files. */
#pragma once

#include "store/state.h"

struct size_cap {
    uint64_t log; /* both segments; 0 for no limit */
    uint64_t dumps;
    uint64_t snapshot; /* what a snapshot's pending requests may take */
};

/* `max_size` is 0 for no cap. */
static inline struct size_cap size_cap_divide(uint64_t max_size)
{
    const uint64_t kibibyte = 1 << 10, mebibyte = 1 << 20;
    if (!max_size)
        return (struct size_cap){.dumps = 16 * mebibyte, .snapshot = SNAPSHOT_SIZE_LIMIT * 3 / 4};
    struct size_cap cap = {
        .log = max_size,
        .dumps = MIN(MAX(max_size / 16, 256 * kibibyte), 16 * mebibyte),
        .snapshot = MIN(MAX(max_size / 32, 64 * kibibyte), 16 * mebibyte),
    };
    /* A state file can grow to three snapshots. A smaller cap has no room to give. */
    if (max_size >= mebibyte)
        cap.log -= cap.dumps + 3 * cap.snapshot;
    return cap;
}
