#include "sampling/pace.h"

/* Every interval is the shortest times a power of two. */
#define SHORTEST_INTERVAL (5 * MILLISECOND)
#define LONGEST_INTERVAL (640 * MILLISECOND)

/* The interval doubles then, and each time that the run has become 2.5 times as long. */
#define FIRST_DOUBLING (4 * SECOND)

/* It doubles also if a tick costs more than this for each busy thread, and again at twice that. */
#define CHEAP_TICK (MILLISECOND / 24)

/* A run this short needs its samples, and is spared one of those doublings. */
#define SHORT_RUN (10 * SECOND)

/* With no samples, ticks only count time. What a rank does after the last one is not counted. */
#define PAUSED_FACTOR 8

/* What a sample by a timer costs inside the rank, where it cannot be measured. */
#define TIMER_COST (MILLISECOND / 32)

/* A median leaves out the work that fewer ticks would not spare, as naming and storing. */
static void measure(struct pace *pace)
{
    int64_t used = time_now(CLOCK_PROCESS_CPUTIME_ID), step = pace->tick_cost / 32 + 1;
    if (!pace->tick_cost)
        pace->tick_cost = CHEAP_TICK / 2;
    else
        pace->tick_cost += used - pace->used > pace->tick_cost ? step : -step;
    pace->used = used;
}

static int64_t choose_interval(const struct pace *pace, const struct sampling *sampling)
{
    const struct family *family = &sampling->family;
    int64_t interval = SHORTEST_INTERVAL, elapsed = sampling->ticked_at - sampling->opened_at;
    for (int64_t at = FIRST_DOUBLING; at < elapsed && interval < LONGEST_INTERVAL; at += at * 3 / 2)
        interval *= 2;
    bool uses_timer = family->rank->home.inspection.sampler.slots[0].request.tid;
    int64_t cost =
        pace->tick_cost / MAX(family->most_busy_threads, 1) + (uses_timer ? TIMER_COST : 0);
    interval *= cost > CHEAP_TICK && elapsed > SHORT_RUN ? 2 : 1;
    interval *= cost > 2 * CHEAP_TICK ? 2 : 1;
    interval *= family->intake.is_paused ? PAUSED_FACTOR : 1;
    return MIN(interval, LONGEST_INTERVAL);
}

/*
 * One tick falls at a random moment of each interval of the clock, so no period of the job's can
 * match them. Delays at different moments would add up in a job whose ranks wait for each other. So
 * all ranks draw the same moments, and an interval's is that of one of its halves.
 */
static int64_t draw_moment(int64_t start, int64_t interval)
{
    for (; interval > SHORTEST_INTERVAL; interval /= 2)
        start += table_key(&start, sizeof(start), (uint64_t)interval) >> 63 ? interval / 2 : 0;
    return start + (int64_t)(table_key(&start, sizeof(start), 0) % (uint64_t)interval);
}

int64_t pace_next_tick(struct pace *pace, const struct sampling *sampling)
{
    measure(pace);
    int64_t interval = choose_interval(pace, sampling), now = time_now(CLOCK_MONOTONIC),
            unix_time = time_now(CLOCK_REALTIME);
    return now + draw_moment((unix_time / interval + 1) * interval, interval) - unix_time;
}
