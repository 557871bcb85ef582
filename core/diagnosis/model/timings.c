#include "diagnosis/model/timings.h"

#include "base/sorted.h"

void timings_free(struct timings *timings)
{
    buffer_free(&timings->arrivals);
    buffer_free(&timings->histories);
}

void timings_add_history(struct timings *timings, const struct timings_history *history)
{
    struct timings_history added = *history;
    added.partner = (uint32_t)BUFFER_COUNT(&timings->histories, struct timings_history);
    buffer_append(&timings->histories, &added, sizeof(added));
}

/* Union-find, with path halving. */
uint32_t timings_first_linked(struct timings *timings, uint32_t index)
{
    struct timings_history *all = BUFFER_ITEMS(&timings->histories, struct timings_history);
    while (all[index].partner != index)
        index = all[index].partner = all[all[index].partner].partner;
    return index;
}

const struct timings_history *timings_history(const struct timings *timings, int rank)
{
    const struct timings_history *all = BUFFER_ITEMS(&timings->histories, struct timings_history);
    _Static_assert(offsetof(struct timings_history, rank) == 0, "a rank stands for its history");
    size_t index = sorted_find(&timings->histories, sizeof(*all), &rank, sorted_by_int);
    bool found = index < BUFFER_COUNT(&timings->histories, struct timings_history) &&
                 all[index].rank == rank;
    return found ? &all[index] : NULL;
}

void timings_link(struct timings *timings, int rank)
{
    struct timings_history *all = BUFFER_ITEMS(&timings->histories, struct timings_history);
    size_t count = BUFFER_COUNT(&timings->histories, struct timings_history);
    const struct timings_history *partner = timings_history(timings, rank);
    if (!partner)
        return;
    uint32_t one = timings_first_linked(timings, (uint32_t)(partner - all));
    uint32_t other = timings_first_linked(timings, (uint32_t)count - 1);
    all[MAX(one, other)].partner = MIN(one, other);
}
