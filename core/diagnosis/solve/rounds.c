#include "diagnosis/solve/rounds.h"

#include "base/ranks.h"
#include "base/sorted.h"

/* In a halo exchange an inner rank makes up to twice the calls of one at the edge. */
#define HUB_FACTOR 2.5

/* Returns 1 if the parts made a round. */
static int add_round(struct buffer *parts)
{
    size_t count = BUFFER_COUNT(parts, struct round_part);
    if (count > 1)
        lateness_add_round(BUFFER_ITEMS(parts, struct round_part), count);
    parts->size = 0;
    return count > 1;
}

/* The arrivals at one collective. */
struct collective {
    const struct arrival *first;
    size_t count;
    int64_t start; /* the earliest; ranks' clocks agree well enough to put collectives in order */
};

/* Where a rank's last collective ended. */
struct position {
    bool is_set;
    uint32_t cycle;
    double end;
};

static int compare_arrivals(const void *left, const void *right)
{
    const struct arrival *a = left, *b = right;
    return COMPARE(a->group, b->group) ?: COMPARE(a->sequence, b->sequence);
}

static int compare_collectives(const void *left, const void *right)
{
    const struct collective *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->first, b->first);
}

static int compare_ranks(const void *left, const void *right)
{
    return COMPARE(*(const int *)left, *(const int *)right);
}

static void list_collectives(struct buffer *arrivals, struct buffer *collectives)
{
    sorted_sort(arrivals, sizeof(struct arrival), compare_arrivals);
    const struct arrival *all = BUFFER_ITEMS(arrivals, struct arrival);
    size_t count = BUFFER_COUNT(arrivals, struct arrival);
    for (size_t next = 0; next < count;) {
        struct collective collective = {&all[next], 0, all[next].start};
        for (; next < count && !compare_arrivals(&all[next], collective.first); next++) {
            collective.start = MIN(collective.start, all[next].start);
            collective.count++;
        }
        if (collective.count > 1)
            buffer_append(collectives, &collective, sizeof(collective));
    }
    sorted_sort(collectives, sizeof(struct collective), compare_collectives);
}

static void list_arriving_ranks(const struct buffer *arrivals, struct buffer *ranks)
{
    struct ranks set = {0};
    for (size_t i = 0; i < BUFFER_COUNT(arrivals, struct arrival); i++) {
        const struct arrival *arrival = &BUFFER_ITEMS(arrivals, struct arrival)[i];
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

static struct round_part part_of_arrival(const struct arrival *arrival, struct buffer *ranks,
                                         struct position *positions)
{
    _Static_assert(offsetof(struct rank_lateness, rank) == 0, "a rank stands for its row");
    size_t index = sorted_find(ranks, sizeof(struct rank_lateness), &arrival->rank, compare_ranks);
    struct position *last = &positions[index];
    double end = (double)arrival->start + (double)arrival->duration;
    bool follows = last->is_set && last->cycle == arrival->cycle;
    struct round_part part = {
        .lateness = &BUFFER_ITEMS(ranks, struct rank_lateness)[index].lateness,
        .waited = (double)arrival->duration,
        .time = follows ? MAX(end - last->end, 0) : -1,
    };
    *last = (struct position){true, arrival->cycle, follows ? MAX(end, last->end) : end};
    return part;
}

int rounds_of_collectives(struct timings *timings, struct buffer *ranks)
{
    struct buffer collectives = {0}, parts = {0};
    list_arriving_ranks(&timings->arrivals, ranks);
    list_collectives(&timings->arrivals, &collectives);
    struct position *positions =
        calloc(BUFFER_COUNT(ranks, struct rank_lateness) + 1, sizeof(*positions));
    bool failed = !positions || timings->arrivals.failed || ranks->failed || collectives.failed;

    int rounds = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&collectives, struct collective) && !failed; i++) {
        const struct collective *collective = &BUFFER_ITEMS(&collectives, struct collective)[i];
        for (size_t j = 0; j < collective->count; j++) {
            struct round_part part = part_of_arrival(&collective->first[j], ranks, positions);
            buffer_append(&parts, &part, sizeof(part));
        }
        rounds += add_round(&parts);
        failed = parts.failed;
    }
    free(positions);
    buffer_free(&collectives);
    buffer_free(&parts);
    return failed ? -ENOMEM : rounds;
}

/* One of some ranks that are linked with each other. */
struct member {
    uint32_t first_linked;
    const struct history *history;
    struct rank_lateness *row;

    /* Since the last round. */
    double waited;
    bool has_calls;
};

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return COMPARE(a->first_linked, b->first_linked) ?: COMPARE(a->history, b->history);
}

/*
 * Adds the member's part of period `number`, whose length is `period`. Its own periods may be
 * shorter, by a power of two. Returns false if its history ends before that period does.
 */
static bool add_period(struct member *member, int64_t period, int64_t number)
{
    const struct history *history = member->history;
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
static int add_periods(struct member *members, size_t count, struct buffer *parts)
{
    int64_t period = 0;
    for (size_t i = 0; i < count; i++)
        period = MAX(period, members[i].history->period);

    int rounds = 0;
    double time = 0;
    for (int number = 0; number < HISTORY_PERIODS; number++) {
        size_t present = 0, with_calls = 0;
        time += (double)period;
        parts->size = 0;
        for (struct member *member = members; member < members + count; member++) {
            if (!add_period(member, period, number))
                continue;
            struct round_part part = {&member->row->lateness, member->waited, time};
            buffer_append(parts, &part, sizeof(part));
            present++;
            with_calls += member->has_calls;
        }
        if (with_calls * 2 <= present)
            continue;
        rounds += add_round(parts);
        time = 0;
        for (struct member *member = members; member < members + count; member++) {
            member->waited = 0;
            member->has_calls = false;
        }
    }
    return rounds;
}

static double call_rate(const struct history *history)
{
    return (double)history->calls / ((double)history->period * MAX(history->period_count, 1));
}

static void mark_hubs(struct member *members, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += call_rate(members[i].history);
    for (size_t i = 0; i < count; i++) {
        double own = call_rate(members[i].history);
        members[i].row->is_hub = own * (double)(count - 1) > (total - own) * HUB_FACTOR;
    }
}

int rounds_of_periods(struct timings *timings, struct buffer *ranks)
{
    const struct history *histories = BUFFER_ITEMS(&timings->histories, struct history);
    size_t count = BUFFER_COUNT(&timings->histories, struct history);
    struct member *members = calloc(count + 1, sizeof(*members));
    struct rank_lateness *rows = (void *)buffer_reserve(ranks, count * sizeof(*rows));
    if (!members || !rows || timings->histories.failed) {
        free(members);
        return -ENOMEM;
    }
    ranks->size = count * sizeof(*rows);
    for (uint32_t i = 0; i < count; i++) {
        rows[i] = (struct rank_lateness){.rank = histories[i].rank};
        members[i] = (struct member){.first_linked = timings_first_linked(timings, i),
                                     .history = &histories[i],
                                     .row = &rows[i]};
    }
    qsort(members, count, sizeof(*members), compare_members);

    struct buffer parts = {0};
    int rounds = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && members[end].first_linked == members[first].first_linked)
            end++;
        mark_hubs(members + first, end - first);
        rounds += add_periods(members + first, end - first, &parts);
    }
    free(members);
    int error = buffer_error(&parts);
    buffer_free(&parts);
    return error ?: rounds;
}
