#include "diagnosis/solve/lateness.h"

#include "base/sorted.h"

/* A rank is late if it waits for less than this share of what the early ranks do. */
#define LATE_SHARE 0.35

/* A straggler is late this often, in rounds that hold this share of all the delay, ... */
#define LEAST_ROUNDS_LATE 3
#define LEAST_CONSISTENCY 0.8

/* ... and the typical rank loses this share of the time to it. */
#define LEAST_COST_SHARE 0.15

/* Any long run has a few bad moments, so a rank that has only lately turned slow must do worse. */
#define LATELY_ROUNDS_LATE 4
#define LATELY_COST_SHARE 0.3
#define LATELY_COST (250 * MILLISECOND)

/* Lateness is part of starting up if it began in the first rounds, and ended before the last. */
#define FIRST_SHARE 0.1
#define LAST_SHARE 0.2

/* Quantiles come from at most this many ranks, so that a round takes linear time. */
#define SAMPLE_LIMIT 256

struct round {
    double shortest; /* of the waits */
    double total;
    double delay;
    double typical; /* wait, among the ranks that were not late */
    bool has_late;
};

static int compare_doubles(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

static bool is_late(const struct round *round, double waited)
{
    return waited - round->shortest < round->delay * LATE_SHARE;
}

static struct round measure_round(const struct round_part *parts, size_t count)
{
    struct round round = {.shortest = parts[0].waited};
    for (size_t i = 0; i < count; i++) {
        round.shortest = MIN(round.shortest, parts[i].waited);
        round.total += parts[i].waited;
    }

    double sample[SAMPLE_LIMIT] = {0};
    size_t size = MIN(count, SAMPLE_LIMIT), late = 0;
    for (size_t i = 0; i < size; i++)
        sample[i] = parts[i * count / size].waited;
    qsort(sample, size, sizeof(*sample), compare_doubles);

    /* The upper quartile stands for the early ranks: one that was held up inside does not. */
    round.delay = sample[size * 3 / 4] - round.shortest;
    while (late + 1 < size && is_late(&round, sample[late]))
        late++;
    round.typical = sample[late + (size - late - 1) / 2];

    /* Where most ranks are late, it is the others that are idle, as a master often is. */
    round.has_late = late * 2 <= size;
    return round;
}

static void stretch_add(struct lateness_stretch *stretch, const struct lateness_sums *round)
{
    stretch->all.rounds += round->rounds;
    stretch->all.rounds_late += round->rounds_late;
    stretch->all.time += round->time;
    stretch->all.delay += round->delay;
    stretch->all.delay_late += round->delay_late;
    stretch->all.cost += round->cost;
    if (round->delay > stretch->worst.delay)
        stretch->worst = *round;
}

static void lateness_add(struct lateness *lateness, const struct lateness_sums *round)
{
    stretch_add(&lateness->whole, round);
    stretch_add(&lateness->latest, round);
    if (lateness->latest.all.cost < lateness->latest.all.time * LATELY_COST_SHARE)
        lateness->latest = (struct lateness_stretch){0};

    /* Kadane's search for the run of rounds with the largest sum. */
    struct lateness_spell *spell = &lateness->spell;
    spell->end++;
    spell->surplus += round->cost - round->time * LEAST_COST_SHARE;
    if (spell->surplus > lateness->worst_spell.surplus)
        lateness->worst_spell = *spell;
    if (spell->surplus <= 0)
        *spell = (struct lateness_spell){spell->end, spell->end, 0};
}

void lateness_add_round(struct round_part *parts, size_t count)
{
    struct round round = measure_round(parts, count);
    for (const struct round_part *part = parts; part < parts + count; part++) {
        bool late = round.has_late && is_late(&round, part->waited);
        struct lateness_sums sums = {
            .rounds = 1,
            .rounds_late = late,
            .time = part->time < 0 ? round.shortest + round.delay : part->time,
            .delay = round.delay,
            .delay_late = late ? round.delay : 0,
            .cost = (late ? round.typical : round.shortest) - part->waited,
        };
        lateness_add(part->lateness, &sums);
        part->lateness->excess += (round.total - part->waited) / (double)(count - 1) - part->waited;
    }
}

/* One long wait, as for a rank that reads the input, neither makes a straggler nor hides one. */
static bool is_steady(const struct lateness_stretch *stretch, double least_cost, double least_share)
{
    const struct lateness_sums *all = &stretch->all, *worst = &stretch->worst;
    double cost = all->cost - worst->cost;
    return all->delay_late - worst->delay_late >= (all->delay - worst->delay) * LEAST_CONSISTENCY &&
           cost >= least_cost && cost >= (all->time - worst->delay) * least_share;
}

enum lateness_kind lateness_judge(const struct lateness *lateness, double least_cost)
{
    const struct lateness_sums *whole = &lateness->whole.all, *latest = &lateness->latest.all;
    if (whole->rounds_late >= LEAST_ROUNDS_LATE &&
        is_steady(&lateness->whole, least_cost, LEAST_COST_SHARE)) {
        bool began_at_once = lateness->worst_spell.first <= whole->rounds * FIRST_SHARE;
        bool is_over = lateness->worst_spell.end < whole->rounds * (1 - LAST_SHARE);
        return is_over && began_at_once ? LATE_AT_FIRST : LATE_THROUGHOUT;
    }

    /* Ranks that are slow in turn have, between them, no excess. */
    if (latest->rounds_late >= LATELY_ROUNDS_LATE && lateness->excess >= latest->cost / 2 &&
        is_steady(&lateness->latest, MAX(least_cost, LATELY_COST), LATELY_COST_SHARE))
        return LATE_LATELY;

    bool is_costly = whole->cost >= MAX(least_cost, whole->time * LEAST_COST_SHARE);
    return is_costly && whole->rounds < LEAST_ROUNDS_LATE ? LATE_TOO_SELDOM : LATE_NEVER;
}
