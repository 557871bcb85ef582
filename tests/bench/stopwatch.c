/*
 * One thread reads the clock without a pause, and one sleeps. For each line of input it prints the
 * longest gap in those readings since the line before, in nanoseconds.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/common.h"

static _Atomic int64_t longest_gap;

static void *watch_clock(void *unused)
{
    for (int64_t last = time_now(CLOCK_MONOTONIC), now;; last = now) {
        now = time_now(CLOCK_MONOTONIC);
        if (now - last > longest_gap)
            longest_gap = now - last;
    }
    return unused;
}

static void *sleep_on(void *unused)
{
    prctl(PR_SET_NAME, "sleeper");
    pause();
    return unused;
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_create(&(pthread_t){0}, NULL, watch_clock, NULL);
    pthread_create(&(pthread_t){0}, NULL, sleep_on, NULL);
    for (char line[16]; fgets(line, sizeof(line), stdin); fflush(stdout))
        printf("%lld\n", (long long)atomic_exchange(&longest_gap, 0));
    return 0;
}
