#include "diagnosis/solve/stragglers.h"

#include "base/sorted.h"

/* A collective in which ranks wait for less than this says nothing about who is slow. */
#define LEAST_DELAY MILLISECOND

/* A rank is late if it waits for less than this share of what the early ranks do. */
#define LATE_SHARE 0.35

/* A straggler is late this often, in collectives that hold this share of all the waiting, ... */
#define LEAST_TIMES_LATE 3
#define LEAST_CONSISTENCY 0.8

/* ... and the typical rank loses this much to it, outright and as a share of the time. */
#define LEAST_COST (20 * MILLISECOND)
#define LEAST_COST_SHARE 0.15

/* Of one rank at some collectives. They are doubles, which no duration in a trace can overflow. */
struct sums {
    double delay;      /* what the early ranks waited */
    double delay_late; /* the same, where this rank was late */
    double cost;       /* how much longer than it the typical rank spent inside */
};

struct tally {
    int collectives;
    int times_late;
    struct sums all;
    struct sums worst; /* at the one collective with the longest delay */
    double first;      /* the span of its collectives, on its own clock */
    double last;
};

static int compare_arrivals(const void *left, const void *right)
{
    const struct arrival *a = left, *b = right;
    return COMPARE(a->group, b->group)         ?: COMPARE(a->sequence, b->sequence)
           ?: COMPARE(a->duration, b->duration);
}

/* `arrivals` are those of one collective, shortest first. */
static void tally_collective(struct tally *tallies, const struct arrival *arrivals, size_t count)
{
    /* The upper quartile stands for the early ranks: one that was held up inside does not. */
    size_t early = count * 3 / 4;
    double shortest = (double)arrivals[0].duration;
    double delay = (double)arrivals[early].duration - shortest;
    size_t late = 0;
    while ((double)arrivals[late].duration - shortest < delay * LATE_SHARE)
        late++;
    size_t typical = late + (count - late - 1) / 2;

    for (size_t i = 0; i < count; i++) {
        struct tally *tally = &tallies[arrivals[i].rank];
        double start = (double)arrivals[i].start, duration = (double)arrivals[i].duration;
        double end = start + duration;
        tally->first =
            tally->collectives ? MIN(tally->first, end - shortest - delay) : end - shortest - delay;
        tally->last = tally->collectives ? MAX(tally->last, end) : end;
        tally->collectives++;
        if (delay < LEAST_DELAY)
            continue;
        struct sums here = {.delay = delay, .cost = shortest - duration};
        if (i < late)
            here = (struct sums){delay, delay, (double)arrivals[typical].duration - duration};
        tally->times_late += i < late;
        tally->all.delay += here.delay;
        tally->all.delay_late += here.delay_late;
        tally->all.cost += here.cost;
        if (delay > tally->worst.delay)
            tally->worst = here;
    }
}

/* One long wait, as for a rank that reads the input, neither makes a straggler nor hides one. */
static bool is_straggler(const struct tally *tally)
{
    double delay = tally->all.delay - tally->worst.delay;
    double delay_late = tally->all.delay_late - tally->worst.delay_late;
    double cost = tally->all.cost - tally->worst.cost;
    double span = tally->last - tally->first - tally->worst.delay;
    return tally->times_late >= LEAST_TIMES_LATE && delay_late >= delay * LEAST_CONSISTENCY &&
           cost >= LEAST_COST && cost >= span * LEAST_COST_SHARE;
}

static void report(struct diagnosis *diagnosis, const struct tally *tallies, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (is_straggler(&tallies[rank]))
            ranks_add(&diagnosis->suspects, rank);
    if (!ranks_count(&diagnosis->suspects))
        return;

    diagnosis->verdict = VERDICT_STRAGGLER;
    diagnosis_say_of(diagnosis, &diagnosis->suspects, "%s arriving last at collectives",
                     ranks_word(&diagnosis->suspects, "keeps", "keep"));
    for (int rank = 0; rank < size; rank++) {
        const struct tally *tally = &tallies[rank];
        if (!is_straggler(tally))
            continue;
        double cost = MIN(tally->all.cost - MIN(tally->worst.cost, 0), (double)(INT64_MAX / 2));
        diagnosis_say(diagnosis,
                      "rank %d was late for %d of %d collectives, which cost each of the others "
                      "about %s, or %.0f%% of that time",
                      rank, tally->times_late, tally->collectives,
                      duration_text((int64_t)cost).text,
                      100 * cost / MAX(tally->last - tally->first, cost));
    }
}

int stragglers_judge(struct buffer *arrivals, struct diagnosis *diagnosis)
{
    struct arrival *all = BUFFER_ITEMS(arrivals, struct arrival);
    size_t count = BUFFER_COUNT(arrivals, struct arrival);
    if (arrivals->failed || count == 0)
        return buffer_error(arrivals);
    int size = 1;
    for (size_t i = 0; i < count; i++)
        size = MAX(size, all[i].rank + 1);
    struct tally *tallies = calloc((size_t)size, sizeof(*tallies));
    if (!tallies)
        return -ENOMEM;

    qsort(all, count, sizeof(*all), compare_arrivals);
    int compared = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && all[end].group == all[first].group &&
               all[end].sequence == all[first].sequence)
            end++;
        if (end - first > 1) {
            tally_collective(tallies, all + first, end - first);
            compared++;
        }
    }
    report(diagnosis, tallies, size);
    free(tallies);
    return compared;
}
