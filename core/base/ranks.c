#include "base/ranks.h"

#include "base/sorted.h"

/* How many numbers or ranges a sentence lists before it counts the rest. */
#define ITEMS_IN_TEXT 8

void ranks_free(struct ranks *ranks)
{
    buffer_free(&ranks->ranges);
    *ranks = (struct ranks){0};
}

void ranks_add_range(struct ranks *ranks, struct rank_range range)
{
    size_t count = BUFFER_COUNT(&ranks->ranges, struct rank_range);
    if (count) {
        struct rank_range *last = &BUFFER_ITEMS(&ranks->ranges, struct rank_range)[count - 1];
        if (range.first >= last->first && range.first - 1 <= last->last) {
            ranks->count += (size_t)MAX(range.last - last->last, 0);
            last->last = MAX(last->last, range.last);
            return;
        }
        ranks->unsorted |= range.first < last->first;
    }
    ranks->count += (size_t)(range.last - range.first) + 1;
    buffer_append(&ranks->ranges, &range, sizeof(range));
}

void ranks_add(struct ranks *ranks, int rank)
{
    ranks_add_range(ranks, (struct rank_range){rank, rank});
}

void ranks_add_all(struct ranks *ranks, const struct ranks *others)
{
    for (size_t i = 0; i < BUFFER_COUNT(&others->ranges, struct rank_range); i++)
        ranks_add_range(ranks, BUFFER_ITEMS(&others->ranges, struct rank_range)[i]);
    ranks->ranges.failed |= others->ranges.failed;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct rank_range *a = left, *b = right;
    return COMPARE(a->first, b->first);
}

size_t ranks_ranges(struct ranks *ranks, const struct rank_range **ranges)
{
    if (ranks->unsorted) {
        struct ranks merged = {0};
        sorted_sort(&ranks->ranges, sizeof(struct rank_range), compare_ranges);
        ranks_add_all(&merged, ranks);
        ranks_free(ranks);
        *ranks = merged;
    }
    *ranges = BUFFER_ITEMS(&ranks->ranges, struct rank_range);
    return BUFFER_COUNT(&ranks->ranges, struct rank_range);
}

size_t ranks_count(struct ranks *ranks)
{
    const struct rank_range *ranges;
    ranks_ranges(ranks, &ranges);
    return ranks->count;
}

int ranks_lowest(struct ranks *ranks)
{
    const struct rank_range *ranges;
    return ranks_ranges(ranks, &ranges) ? ranges->first : -1;
}

/* The first range that does not end before `rank`, or NULL. `*end` is set past the last. */
static const struct rank_range *find_range(struct ranks *ranks, int rank,
                                           const struct rank_range **end)
{
    const struct rank_range *ranges;
    size_t count = ranks_ranges(ranks, &ranges), low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ranges[middle].last < rank)
            low = middle + 1;
        else
            high = middle;
    }
    *end = count ? ranges + count : NULL;
    return low < count ? ranges + low : NULL;
}

static bool overlaps_range(struct ranks *ranks, struct rank_range range)
{
    const struct rank_range *end, *found = find_range(ranks, range.first, &end);
    return found && found->first <= range.last;
}

bool ranks_contain(struct ranks *ranks, int rank)
{
    return overlaps_range(ranks, (struct rank_range){rank, rank});
}

bool ranks_include(struct ranks *ranks, struct ranks *others)
{
    struct ranks outside = {0};
    ranks_add_difference(&outside, others, ranks);
    bool included = ranks_count(&outside) == 0;
    ranks_free(&outside);
    return included;
}

bool ranks_overlap(struct ranks *ranks, struct ranks *others)
{
    const struct rank_range *ranges;
    for (size_t i = 0, count = ranks_ranges(ranks, &ranges); i < count; i++)
        if (overlaps_range(others, ranges[i]))
            return true;
    return false;
}

void ranks_add_difference(struct ranks *ranks, struct ranks *others, struct ranks *without)
{
    const struct rank_range *ranges, *end;
    for (size_t i = 0, count = ranks_ranges(others, &ranges); i < count; i++) {
        struct rank_range rest = ranges[i];
        for (const struct rank_range *gap = find_range(without, rest.first, &end);
             gap && gap < end && gap->first <= rest.last; gap++) {
            if (rest.first < gap->first)
                ranks_add_range(ranks, (struct rank_range){rest.first, gap->first - 1});
            rest.first = gap->last + 1;
        }
        if (rest.first <= rest.last)
            ranks_add_range(ranks, rest);
    }
}

void ranks_add_common(struct ranks *ranks, struct ranks *some, struct ranks *others)
{
    struct ranks outside = {0};
    ranks_add_difference(&outside, some, others);
    ranks_add_difference(ranks, some, &outside);
    ranks->ranges.failed |= outside.ranges.failed;
    ranks_free(&outside);
}

void ranks_put_text(struct buffer *out, struct ranks *ranks)
{
    const struct rank_range *ranges;
    size_t count = ranks_ranges(ranks, &ranges);
    size_t left = ranks_count(ranks);
    buffer_puts(out, left == 0 ? "no rank" : left == 1 ? "rank " : "ranks ");
    if (count == 1 && left == 2) {
        buffer_printf(out, "%d and %d", ranges->first, ranges->last);
        return;
    }
    for (size_t i = 0; i < MIN(count, ITEMS_IN_TEXT); i++) {
        buffer_printf(out, "%s%d", i == 0 ? "" : i + 1 == count ? " and " : ", ", ranges[i].first);
        if (ranges[i].last > ranges[i].first)
            buffer_printf(out, "-%d", ranges[i].last);
        left -= (size_t)(ranges[i].last - ranges[i].first) + 1;
    }
    if (left)
        buffer_printf(out, " and %zu more", left);
}

const char *ranks_word(struct ranks *ranks, const char *one, const char *several)
{
    return ranks_count(ranks) == 1 ? one : several;
}
