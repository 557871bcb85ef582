/* The one checksum of the on-disk format: 64-bit XXH3. */
#pragma once

#include "base/common.h"

uint64_t checksum(const void *data, size_t size, uint64_t seed);

/* These are for a struct whose first member is a uint64_t checksum of the rest. */
void checksum_set(void *record, size_t size, uint64_t seed);
bool checksum_holds(const void *record, size_t size, uint64_t seed);

/*
 * A read that overlaps a write can see half of it, so one bad checksum is not yet damage. This lets
 * the writer go on, and says whether to read again. `*reads` starts at 0.
 */
bool checksum_may_be_torn(int *reads);
