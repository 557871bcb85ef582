#include "diagnosis/model/timings.h"

#include "base/sorted.h"

double series_sum(const struct series *series, struct time_window window)
{
    if (series->period <= 0)
        return 0;
    double from = MAX(window.from / series->period, 0), sum = 0;
    double until = MIN(window.until / series->period, HISTORY_PERIODS);
    for (int i = (int)MIN(from, HISTORY_PERIODS); i < until; i++)
        sum += series->shares[i] * MAX(MIN(until, i + 1) - MAX(from, i), 0);
    return sum * series->period;
}

void series_add(struct series *sum, const struct series *series, double weight)
{
    for (int i = 0; i < HISTORY_PERIODS && sum->period > 0; i++) {
        struct time_window period = {i * sum->period, (i + 1) * sum->period};
        sum->shares[i] += (float)(series_sum(series, period) / sum->period * weight);
    }
}

void timings_free(struct timings *timings)
{
    buffer_free(&timings->arrivals);
    buffer_free(&timings->histories);
    *timings = (struct timings){0};
}

void timings_add_history(struct timings *timings, const struct timings_history *history)
{
    struct timings_history added = *history;
    added.partner = (uint32_t)BUFFER_COUNT(&timings->histories, struct timings_history);
    buffer_append(&timings->histories, &added, sizeof(added));

    int with_calls = history->has_calls ? HISTORY_PERIODS - __builtin_clzll(history->has_calls) : 0;
    timings->length = MAX(timings->length, (double)history->elapsed);
    timings->period = MAX(timings->period, (double)history->period);
    timings->last_call = MAX(timings->last_call, (double)history->period * with_calls);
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

bool timings_waiting_series(const struct timings *timings, int rank, struct series *series)
{
    const struct timings_history *history = timings_history(timings, rank);
    if (!history)
        return false;
    series->period = (double)history->period;
    for (size_t i = 0; i < HISTORY_PERIODS; i++)
        series->shares[i] = (float)history->waiting[i] / HISTORY_FULL;
    return true;
}

double timings_waiting(const struct timings *timings, int rank, struct time_window window)
{
    struct series series;
    if (!timings_waiting_series(timings, rank, &series))
        return 0;
    window.until = MIN(window.until, series.period * timings_history(timings, rank)->period_count);
    return series_sum(&series, window) / MAX(window.until - window.from, 1);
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
