#include "diagnosis/solve/excess.h"

/* A difference counts if it is this many standard errors. */
#define LEAST_ERRORS 2.5

/* A second function is worth a mention if it adds this share of what the first does. */
#define SECOND_SHARE 0.4

/* Fewer stretches than this are part of a job's start or end. */
#define LEAST_STRETCHES 3

/* A breakdown has a sum for each place, and one for each group of places. */
struct place_sum {
    uint64_t key;
    const struct work_place *place; /* of a group, any one in it */
    bool is_group;
    double time, variance;
};

static uint64_t place_key(const struct work_place *place)
{
    return table_key(&(uintptr_t){(uintptr_t)place}, sizeof(uintptr_t), 0);
}

/*
 * Samples scatter over the lines of a loop, so computing is compared by function. The lines at
 * which a loader or the collector runs are all one matter.
 */
static uint64_t group_key(const struct work_place *place)
{
    const void *parts[2] = {0};
    if (place->cause == CAUSE_NONE) {
        parts[0] = place;
    } else if (place->cause == CAUSE_BLOCKED) {
        parts[0] = place->site;
        parts[1] = place->function;
    } else if (place->cause == CAUSE_COMPUTE) {
        /* Python's comprehensions and modules have names such as <genexpr>, which many share. */
        parts[0] = *place->function && *place->function != '<' ? place->function : place->site;
    }
    return table_key(parts, sizeof(parts), place->cause + 1);
}

static void add_sum(struct breakdown *breakdown, struct place_sum added)
{
    struct place_sum *sum = TABLE_ADD(&breakdown->sums, struct place_sum, added.key);
    if (!sum)
        return;
    added.time += sum->time;
    added.variance += sum->variance;
    *sum = added;
}

static void add_weighted(struct breakdown *breakdown, const struct spot *spot, double time,
                         double weight)
{
    /* A time that stands on N samples, each of weight W, has the variance N W^2. */
    bool is_sampled = spot->kind < SPOT_STRETCH && spot->count > 0;
    double variance = is_sampled ? time * spot->time / spot->count * weight * weight : 0;
    const struct work_place *place = spot->place;
    add_sum(breakdown, (struct place_sum){place_key(place), place, false, time * weight, variance});
    add_sum(breakdown, (struct place_sum){group_key(place), place, true, time * weight, variance});
}

void breakdown_add(struct breakdown *breakdown, const struct spot *spot, double time)
{
    add_weighted(breakdown, spot, time, 1);
}

/* The time with no processor has a spot of its own, and so is taken out of the others. */
void breakdown_add_rank(struct breakdown *breakdown, const struct time_use *use,
                        enum spot_kind kind, struct time_window window, double weight)
{
    for (const struct spot *spot = NULL; (spot = time_use_next(use, kind, spot));)
        if (kind != SPOT_STRETCH || spot->count >= LEAST_STRETCHES)
            add_weighted(breakdown, spot,
                         spot_time(spot, window) * (1 - spot->ready / MAX(spot->time, 1)), weight);
}

static struct place_sum find_sum(const struct breakdown *breakdown, uint64_t key)
{
    const struct place_sum *sum = TABLE_FIND(&breakdown->sums, struct place_sum, key);
    return sum ? *sum : (struct place_sum){0};
}

double breakdown_time(const struct breakdown *breakdown, const struct work_place *place)
{
    return find_sum(breakdown, place_key(place)).time;
}

int breakdown_free(struct breakdown *breakdown)
{
    int error = buffer_error(&breakdown->sums.slots);
    table_free(&breakdown->sums);
    *breakdown = (struct breakdown){0};
    return error;
}

/* The next sum of that cause and kind after `sum`, which is NULL at first; or NULL. */
static const struct place_sum *next_sum(const struct breakdown *breakdown, enum cause cause,
                                        bool is_group, const struct place_sum *sum)
{
    const struct place_sum *all = BUFFER_ITEMS(&breakdown->sums.slots, struct place_sum);
    size_t count = BUFFER_COUNT(&breakdown->sums.slots, struct place_sum);
    for (size_t i = sum ? (size_t)(sum - all) + 1 : 0; i < count; i++)
        if (all[i].key && all[i].is_group == is_group && all[i].place->cause == cause)
            return &all[i];
    return NULL;
}

static double cause_time(const struct breakdown *breakdown, enum cause cause)
{
    double time = 0;
    for (const struct place_sum *sum = NULL; (sum = next_sum(breakdown, cause, true, sum));)
        time += sum->time;
    return time;
}

static bool has_name(const struct work_place *place)
{
    return *place->site || *place->function || *place->doing;
}

static const struct work_place *worst_line(const struct breakdown *late,
                                           const struct breakdown *usual,
                                           const struct place_sum *group)
{
    const struct work_place *worst = group->place;
    double most = 0;
    for (const struct place_sum *sum = NULL; (sum = next_sum(late, worst->cause, false, sum));) {
        double more = sum->time - find_sum(usual, sum->key).time;
        if (more > most && has_name(sum->place) && group_key(sum->place) == group->key) {
            most = more;
            worst = sum->place;
        }
    }
    return worst;
}

struct excess excess_find(const struct breakdown *late, const struct breakdown *usual,
                          enum cause cause)
{
    struct {
        const struct place_sum *sum;
        double more;
    } first = {0}, second = {0};
    double all = 0;
    for (const struct place_sum *sum = NULL; (sum = next_sum(late, cause, true, sum));) {
        struct place_sum other = find_sum(usual, sum->key);
        double more = sum->time - other.time, variance = sum->variance + other.variance;
        if (more <= 0 || more * more < LEAST_ERRORS * LEAST_ERRORS * variance)
            continue;
        all += more;
        if (more > first.more) {
            second = first;
            first = (__typeof__(first)){sum, more};
        } else if (more > second.more) {
            second = (__typeof__(second)){sum, more};
        }
    }
    if (!first.sum)
        return (struct excess){0};

    struct excess excess = {
        .time = MAX(cause_time(late, cause) - cause_time(usual, cause), all),
        .place = worst_line(late, usual, first.sum),
        .at_place = first.more,
        .is_distinct = first.more * 2 > first.sum->time,
        .second = second.sum && second.more >= first.more * SECOND_SHARE
                      ? worst_line(late, usual, second.sum)
                      : NULL,
    };
    if (excess.second && *excess.place->site && excess.second->site == excess.place->site) {
        excess.at_place += second.more;
        excess.second = NULL;
    }
    return excess;
}
