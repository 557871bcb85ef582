#include "rank/watch/periods.h"

#include "base/proc.h"

/* Waiting that comes to light late may be put this much later, rather than be lost. */
#define LONGEST_DELAY (100 * MILLISECOND)
#define LONGEST_DELAY_AFTERWARDS (10 * SECOND)

static void double_periods(struct periods *periods)
{
    struct snapshot_period *rows = periods->rows;
    for (size_t i = 0; i < SNAPSHOT_PERIOD_LIMIT / 2; i++)
        rows[i] = (struct snapshot_period){
            .waiting = rows[2 * i].waiting + rows[2 * i + 1].waiting,
            .calls = rows[2 * i].calls + rows[2 * i + 1].calls,
        };
    memset(rows + SNAPSHOT_PERIOD_LIMIT / 2, 0, sizeof(periods->rows) / 2);
    periods->times.period *= 2;
}

static void share_out(struct periods *periods, int64_t span, int64_t waiting, uint64_t calls)
{
    struct snapshot_times *times = &periods->times;
    while (times->elapsed + span > SNAPSHOT_PERIOD_LIMIT * times->period)
        double_periods(periods);
    while (span) {
        struct snapshot_period *row = &periods->rows[times->elapsed / times->period];
        int64_t part = MIN(span, times->period - times->elapsed % times->period);
        int64_t waiting_part = (int64_t)((__int128)waiting * part / span);
        uint64_t calls_part = (uint64_t)((__int128)calls * part / span);
        row->waiting += waiting_part;
        row->calls += calls_part;
        times->elapsed += part;
        span -= part;
        waiting -= waiting_part;
        calls -= calls_part;
    }
}

void periods_advance(struct periods *periods, const struct activity *activity,
                     const struct tick_scale *scale)
{
    struct snapshot_times *times = &periods->times;
    if (!activity->working_since)
        return;
    if (!times->period) {
        times->period = SNAPSHOT_FIRST_PERIOD;
        periods->starved_before = proc_schedule(PROC_SELF, 0).ready;
    }
    times->running = !activity->working_until;
    times->waiting_now = times->running && activity->waiting;
    periods->waited = ticks_between(scale, 0, activity->waited);

    uint64_t end = activity->working_until ?: scale->ticks;
    int64_t span = ticks_between(scale, activity->working_since, end) - times->elapsed;
    if (span <= 0)
        return;
    int64_t unshared = MAX(periods->waited - periods->overlap - times->waiting, 0);
    int64_t waiting = MIN(unshared, span);
    int64_t delay = activity->timed_afterwards ? LONGEST_DELAY_AFTERWARDS : LONGEST_DELAY;
    periods->overlap += MAX(unshared - waiting - delay, 0);
    share_out(periods, span, waiting, activity->calls - periods->calls);
    if (times->elapsed % times->period < span) /* a period has ended */
        times->starved = MAX(proc_schedule(PROC_SELF, 0).ready - periods->starved_before, 0);
    periods->calls = activity->calls;
    times->waiting += waiting;
    if (activity->untimed)
        times->untimed += span;
}

void periods_describe(const struct periods *periods, struct snapshot *snapshot,
                      const struct tick_scale *scale)
{
    struct snapshot_times times = periods->times;
    if (!times.period)
        return;
    times.taken = scale->time;
    /* A pause after a poll is taken for waiting until it proves to be none. */
    times.waiting = MIN(times.waiting, periods->waited);
    snapshot_add(snapshot, SNAPSHOT_TIMES, &times);
    for (int64_t i = 0; i * times.period < times.elapsed; i++)
        snapshot_add(snapshot, SNAPSHOT_PERIODS, &periods->rows[i]);
}
