#include "diagnosis/model/time_uses.h"

#include "base/sorted.h"

_Static_assert(offsetof(struct time_use, rank) == 0, "a rank stands for its use of time");

void time_uses_free(struct time_uses *uses)
{
    for (size_t i = 0; i < time_uses_count(uses); i++)
        buffer_free(&time_uses_at(uses, i)->spots);
    buffer_free(&uses->ranks);
}

void time_uses_sort(struct time_uses *uses)
{
    sorted_sort(&uses->ranks, sizeof(struct time_use), sorted_by_int);
}

const struct time_use *time_uses_find(const struct time_uses *uses, int rank)
{
    static const struct time_use none;
    size_t index = sorted_find(&uses->ranks, sizeof(struct time_use), &rank, sorted_by_int);
    bool found = index < time_uses_count(uses) && time_uses_at(uses, index)->rank == rank;
    return found ? time_uses_at(uses, index) : &none;
}

const struct spot *time_use_next(const struct time_use *use, enum spot_kind kind,
                                 const struct spot *spot)
{
    const struct spot *all = BUFFER_ITEMS(&use->spots, struct spot);
    size_t count = BUFFER_COUNT(&use->spots, struct spot);
    for (size_t i = spot ? (size_t)(spot - all) + 1 : 0; i < count; i++)
        if (all[i].kind == kind)
            return &all[i];
    return NULL;
}

double spot_time(const struct spot *spot, struct time_window window)
{
    return spot->shares.period > 0 ? series_sum(&spot->shares, window) : spot->time;
}
