#include "diagnosis/solve/turns.h"

#include <stdlib.h>

/* A stretch needs this many steps of each kind. */
#define LEAST_STEPS 3

/* With more of the extra work, one rank is simply the late one. */
#define MOST_SHARE_OF_ONE 0.85

/* The steps of one stretch in which some rank's wait was long, and some rank's short. */
struct turn_bits {
    uint64_t key;
    uint64_t any_long, any_short;
};

static uint64_t stretch_key(const struct spot *stretch)
{
    return table_key(&(uintptr_t){(uintptr_t)stretch->place}, sizeof(uintptr_t), 0);
}

static void gather_bits(struct table *all, const struct time_use *use)
{
    for (const struct spot *spot = NULL; (spot = time_use_next(use, SPOT_STRETCH, spot));) {
        uint64_t steps = spot->short_waits.count + spot->long_waits.count;
        struct turn_bits *bits = steps ? TABLE_ADD(all, struct turn_bits, stretch_key(spot)) : NULL;
        if (!bits)
            continue;
        bits->any_long |= spot->turns;
        bits->any_short |=
            ~spot->turns & (steps < SNAPSHOT_TURNS ? (UINT64_C(1) << steps) - 1 : UINT64_MAX);
    }
}

/* Where all ranks wait long in the same steps, it is the calls that are slow, and no rank. */
static bool take_turns(const struct table *all, const struct spot *stretch)
{
    const struct turn_bits *bits = TABLE_FIND(all, struct turn_bits, stretch_key(stretch));
    int with_long = bits ? __builtin_popcountll(bits->any_long) : 0;
    return with_long < LEAST_STEPS ||
           2 * __builtin_popcountll(bits->any_long & bits->any_short) > with_long;
}

/* Scales the samples to the exact times of their steps, as some are of unknown outcome. */
static void add_samples(struct turns *turns, const struct time_use *use, double late, double early)
{
    double before_short = 0, before_long = 0;
    const struct spot *spot = NULL;
    while ((spot = time_use_next(use, SPOT_MAIN, spot))) {
        before_short += spot->before_short_wait;
        before_long += spot->before_long_wait;
    }
    while (before_short > 0 && (spot = time_use_next(use, SPOT_MAIN, spot))) {
        /* Its time with no processor may all have been in the late steps, and have made them so. */
        breakdown_add(&turns->late, spot,
                      MAX(spot->before_short_wait * late / before_short - spot->ready, 0));
        breakdown_add(&turns->early, spot, spot->before_long_wait * early / MAX(before_long, 1));
    }
}

/* Returns the rank's extra work. */
static double add_rank(struct turns *turns, const struct table *bits, const struct time_use *use)
{
    double extra = 0;
    for (const struct spot *spot = NULL; (spot = time_use_next(use, SPOT_STRETCH, spot));) {
        struct snapshot_steps shorter = spot->short_waits, longer = spot->long_waits;
        if (shorter.count < LEAST_STEPS || longer.count < LEAST_STEPS || !take_turns(bits, spot))
            continue;
        double ratio = (double)shorter.count / (double)longer.count;
        double late = (double)shorter.work, early = (double)longer.work * ratio;
        double waiting = (double)longer.waiting - (double)shorter.waiting / ratio;
        if (late <= early || early < 0 || waiting <= 0)
            continue;
        extra += late - early;
        turns->waiting += waiting;
        breakdown_add(&turns->late_stretches, spot, late);
        breakdown_add(&turns->early_stretches, spot, early);
        if (spot->is_sampled)
            add_samples(turns, use, late, early);
    }
    return extra;
}

int turns_measure(struct turns *turns, const struct time_uses *uses)
{
    struct table bits = {0};
    for (size_t i = 0; i < time_uses_count(uses); i++)
        gather_bits(&bits, time_uses_at(uses, i));

    double *extras = calloc(time_uses_count(uses) + 1, sizeof(double)), most = 0;
    for (size_t i = 0; extras && i < time_uses_count(uses); i++) {
        const struct time_use *use = time_uses_at(uses, i);
        if (!use->is_examined || !use->has_sums)
            continue;
        turns->examined++;
        turns->extra += extras[i] = add_rank(turns, &bits, use);
        turns->ready += extras[i] > 0 ? use->outside_ready : 0;
        turns->worst = extras[i] > most ? use->rank : turns->worst;
        most = MAX(most, extras[i]);
    }
    turns->waiting /= (double)MAX(turns->examined, 1);
    for (size_t i = 0;
         extras && most < turns->extra * MOST_SHARE_OF_ONE && i < time_uses_count(uses); i++)
        if (extras[i] >= most * (1 - MOST_SHARE_OF_ONE))
            ranks_add(&turns->ranks, time_uses_at(uses, i)->rank);

    int error = extras ? buffer_error(&bits.slots) : -ENOMEM;
    free(extras);
    table_free(&bits);
    return error;
}

int turns_free(struct turns *turns)
{
    int error = buffer_error(&turns->ranks.ranges);
    ranks_free(&turns->ranks);
    struct breakdown *tallies[] = {&turns->late, &turns->early, &turns->late_stretches,
                                   &turns->early_stretches};
    for (size_t i = 0; i < COUNT_OF(tallies); i++)
        error = breakdown_free(tallies[i]) ?: error;
    return error;
}
