/* Keeps ticks tied to real time. Only the helper uses it. */
#pragma once

#include "store/ticks.h"

struct clock {
    uint64_t first_ticks;
    int64_t first_time; /* CLOCK_MONOTONIC */
    int64_t epoch;  /* real less monotonic time, taken once so that a step cannot reorder events */
    int64_t uptime; /* at the last update */
};

/* Decides, once in a process, where ticks come from. */
void clock_choose(void);

void clock_start(struct clock *clock);

/* Gives a scale anchored at this moment, so that it is most exact for the newest events. */
struct tick_scale clock_update(struct clock *clock);
