#include "store/checksum.h"

#include <sched.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MOST_READS 8

uint64_t checksum(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data ? data : "", data ? size : 0, seed);
}

static uint64_t checksum_of_rest(const void *record, size_t size, uint64_t seed)
{
    return checksum((const char *)record + sizeof(uint64_t), size - sizeof(uint64_t), seed);
}

void checksum_set(void *record, size_t size, uint64_t seed)
{
    uint64_t sum = checksum_of_rest(record, size, seed);
    memcpy(record, &sum, sizeof(sum));
}

bool checksum_holds(const void *record, size_t size, uint64_t seed)
{
    uint64_t sum = checksum_of_rest(record, size, seed);
    return !memcmp(record, &sum, sizeof(sum));
}

bool checksum_may_be_torn(int *reads)
{
    sched_yield();
    return ++*reads < MOST_READS;
}
