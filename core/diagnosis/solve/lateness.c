#include "diagnosis/solve/lateness.h"

#include "base/ranks.h"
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

/* In a halo exchange an inner rank makes up to twice the calls of one at the edge. */
#define HUB_FACTOR 2.5

/* One rank's part in a round. */
struct round_part {
    struct lateness *lateness;
    double waited;
    double time; /* since the rank's last round ended; negative if that is not known */
};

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

/* Empties `list`, of struct round_part. Give the oldest first. */
static void add_round(struct buffer *list)
{
    const struct round_part *parts = BUFFER_ITEMS(list, struct round_part);
    size_t count = BUFFER_COUNT(list, struct round_part);
    list->size = 0;
    if (count < 2)
        return;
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

/* The arrivals at one collective. */
struct lateness_collective {
    const struct timings_arrival *first;
    size_t count;
    int64_t start; /* the earliest; ranks' clocks agree well enough to put collectives in order */
};

/* Where a rank's last collective ended. */
struct last_arrival {
    bool is_set;
    uint32_t cycle;
    double end;
};

static int compare_arrivals(const void *left, const void *right)
{
    const struct timings_arrival *a = left, *b = right;
    return COMPARE(a->group, b->group) ?: COMPARE(a->sequence, b->sequence);
}

static int compare_collectives(const void *left, const void *right)
{
    const struct lateness_collective *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->first, b->first);
}

static void list_collectives(struct buffer *arrivals, struct buffer *collectives)
{
    sorted_sort(arrivals, sizeof(struct timings_arrival), compare_arrivals);
    const struct timings_arrival *all = BUFFER_ITEMS(arrivals, struct timings_arrival);
    size_t count = BUFFER_COUNT(arrivals, struct timings_arrival);
    for (size_t next = 0; next < count;) {
        struct lateness_collective collective = {&all[next], 0, all[next].start};
        for (; next < count && !compare_arrivals(&all[next], collective.first); next++) {
            collective.start = MIN(collective.start, all[next].start);
            collective.count++;
        }
        if (collective.count > 1)
            buffer_append(collectives, &collective, sizeof(collective));
    }
    sorted_sort(collectives, sizeof(struct lateness_collective), compare_collectives);
}

static void list_arriving_ranks(const struct buffer *arrivals, struct buffer *ranks)
{
    struct ranks set = {0};
    for (size_t i = 0; i < BUFFER_COUNT(arrivals, struct timings_arrival); i++) {
        const struct timings_arrival *arrival = &BUFFER_ITEMS(arrivals, struct timings_arrival)[i];
        if (!i || arrival->rank != arrival[-1].rank)
            ranks_add(&set, arrival->rank);
    }
    const struct rank_range *ranges;
    for (size_t count = ranks_ranges(&set, &ranges), i = 0; i < count; i++)
        for (int rank = ranges[i].first; rank <= ranges[i].last; rank++)
            buffer_append(ranks, &(struct rank_lateness){.rank = rank},
                          sizeof(struct rank_lateness));
    ranks->failed |= set.ranges.failed;
    ranks_free(&set);
}

static struct round_part part_of_arrival(const struct timings_arrival *arrival,
                                         struct buffer *ranks, struct last_arrival *positions)
{
    _Static_assert(offsetof(struct rank_lateness, rank) == 0, "a rank stands for its row");
    size_t index = sorted_find(ranks, sizeof(struct rank_lateness), &arrival->rank, sorted_by_int);
    struct last_arrival *last = &positions[index];
    double end = (double)arrival->start + (double)arrival->duration;
    bool follows = last->is_set && last->cycle == arrival->cycle;
    struct round_part part = {
        .lateness = &BUFFER_ITEMS(ranks, struct rank_lateness)[index].lateness,
        .waited = (double)arrival->duration,
        .time = follows ? MAX(end - last->end, 0) : -1,
    };
    *last = (struct last_arrival){true, arrival->cycle, follows ? MAX(end, last->end) : end};
    return part;
}

int lateness_by_collectives(struct timings *timings, struct buffer *ranks)
{
    struct buffer collectives = {0}, parts = {0};
    list_arriving_ranks(&timings->arrivals, ranks);
    list_collectives(&timings->arrivals, &collectives);
    struct last_arrival *positions =
        calloc(BUFFER_COUNT(ranks, struct rank_lateness) + 1, sizeof(*positions));
    bool failed = !positions || timings->arrivals.failed || ranks->failed || collectives.failed;

    for (size_t i = 0; i < BUFFER_COUNT(&collectives, struct lateness_collective) && !failed; i++) {
        const struct lateness_collective *collective =
            &BUFFER_ITEMS(&collectives, struct lateness_collective)[i];
        for (size_t j = 0; j < collective->count; j++) {
            struct round_part part = part_of_arrival(&collective->first[j], ranks, positions);
            buffer_append(&parts, &part, sizeof(part));
        }
        add_round(&parts);
        failed = parts.failed;
    }
    free(positions);
    buffer_free(&collectives);
    buffer_free(&parts);
    return failed ? -ENOMEM : 0;
}

/* One of some ranks that are linked with each other. */
struct linked_rank {
    uint32_t first_linked;
    const struct timings_history *history;
    struct rank_lateness *row;

    /* Since the last round. */
    double waited;
    bool has_calls;
};

static int compare_members(const void *left, const void *right)
{
    const struct linked_rank *a = left, *b = right;
    return COMPARE(a->first_linked, b->first_linked) ?: COMPARE(a->history, b->history);
}

/*
 * Adds the member's part of period `number`, whose length is `period`. Its own periods may be
 * shorter, by a power of two. Returns false if its history ends before that period does.
 */
static bool add_period(struct linked_rank *member, int64_t period, int64_t number)
{
    const struct timings_history *history = member->history;
    int64_t each = period / history->period;
    if (each > HISTORY_PERIODS || (number + 1) * each > history->period_count)
        return false;
    for (int64_t i = number * each; i < (number + 1) * each; i++) {
        member->waited += (double)history->period * history->waiting[i] / HISTORY_FULL;
        member->has_calls |= history->has_calls >> i & 1;
    }
    return true;
}

/*
 * A round goes on until most ranks have ended a call. So a single long wait, as for the rank that
 * reads the input or for a pipeline to fill, is one round however many periods it covers.
 */
static void add_periods(struct linked_rank *members, size_t count, struct buffer *parts)
{
    int64_t period = 0;
    for (size_t i = 0; i < count; i++)
        period = MAX(period, members[i].history->period);

    double time = 0;
    for (int number = 0; number < HISTORY_PERIODS; number++) {
        size_t present = 0, with_calls = 0;
        time += (double)period;
        parts->size = 0;
        for (struct linked_rank *member = members; member < members + count; member++) {
            if (!add_period(member, period, number))
                continue;
            struct round_part part = {&member->row->lateness, member->waited, time};
            buffer_append(parts, &part, sizeof(part));
            present++;
            with_calls += member->has_calls;
        }
        if (with_calls * 2 <= present)
            continue;
        add_round(parts);
        time = 0;
        for (struct linked_rank *member = members; member < members + count; member++) {
            member->waited = 0;
            member->has_calls = false;
        }
    }
}

static double call_rate(const struct timings_history *history)
{
    return (double)history->calls / ((double)history->period * MAX(history->period_count, 1));
}

static void mark_hubs(struct linked_rank *members, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += call_rate(members[i].history);
    for (size_t i = 0; i < count; i++) {
        double own = call_rate(members[i].history);
        members[i].row->is_hub = own * (double)(count - 1) > (total - own) * HUB_FACTOR;
    }
}

int lateness_by_periods(struct timings *timings, struct buffer *ranks)
{
    const struct timings_history *histories =
        BUFFER_ITEMS(&timings->histories, struct timings_history);
    size_t count = BUFFER_COUNT(&timings->histories, struct timings_history);
    struct linked_rank *members = calloc(count + 1, sizeof(*members));
    struct rank_lateness *rows = (void *)buffer_reserve(ranks, count * sizeof(*rows));
    if (!members || !rows || timings->histories.failed) {
        free(members);
        return -ENOMEM;
    }
    ranks->size = count * sizeof(*rows);
    for (uint32_t i = 0; i < count; i++) {
        rows[i] = (struct rank_lateness){.rank = histories[i].rank};
        members[i] = (struct linked_rank){.first_linked = timings_first_linked(timings, i),
                                          .history = &histories[i],
                                          .row = &rows[i]};
    }
    qsort(members, count, sizeof(*members), compare_members);

    struct buffer parts = {0};
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && members[end].first_linked == members[first].first_linked)
            end++;
        mark_hubs(members + first, end - first);
        add_periods(members + first, end - first, &parts);
    }
    free(members);
    int error = buffer_error(&parts);
    buffer_free(&parts);
    return error;
}

/* One long wait, as for a rank that reads the input, neither makes a straggler nor hides one. */
static bool is_steady(const struct lateness_stretch *stretch, double least_cost, double least_share)
{
    const struct lateness_sums *all = &stretch->all, *worst = &stretch->worst;
    double cost = all->cost - worst->cost;
    return all->delay_late - worst->delay_late >= (all->delay - worst->delay) * LEAST_CONSISTENCY &&
           cost >= least_cost && cost >= (all->time - worst->delay) * least_share;
}

enum lateness_kind lateness_classify(const struct lateness *lateness, double least_cost)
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
