#include "rank/log/clock.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/file.h"
#include "rank/guest/runtime.h"

#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"

/* Two readings this far apart give the TSC's rate to about one part in 10,000. */
#define SHORTEST_BASELINE (MILLISECOND / 2)

bool rankfs_runtime_uses_tsc;
_Atomic uint64_t rankfs_runtime_recent_ticks;

static void choose_once(void)
{
#ifdef __x86_64__
    char name[8] = "";
    int fd = file_open(AT_FDCWD, CLOCK_SOURCE, O_RDONLY, NULL);
    rankfs_runtime_uses_tsc =
        fd >= 0 && file_read(fd, name, sizeof(name) - 1, 0) > 0 && !strcmp(name, "tsc\n");
    file_close(&fd);
#endif
}

void clock_choose(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_once);
}

/* Reads ticks and another clock at one moment, taking the try that was least disturbed. */
static int64_t read_both(clockid_t other, uint64_t *ticks)
{
    int64_t time = 0;
    uint64_t narrowest = UINT64_MAX;
    for (int tries = 0; tries < 3; tries++) {
        uint64_t before = runtime_ticks();
        int64_t now = time_now(other);
        uint64_t width = runtime_ticks() - before;
        if (width <= narrowest) {
            narrowest = width;
            *ticks = before + width / 2;
            time = now;
        }
    }
    return time;
}

struct tick_scale clock_update(struct clock *clock)
{
    uint64_t ticks = 0;
    int64_t time = read_both(CLOCK_MONOTONIC, &ticks);
    clock->uptime = time - clock->first_time;
    atomic_store_explicit(&rankfs_runtime_recent_ticks, ticks, memory_order_relaxed);
    uint64_t elapsed = MAX(ticks - clock->first_ticks, 1);
    return (struct tick_scale){
        .ticks = ticks,
        .time = clock->epoch + time,
        .rate = (uint64_t)(((unsigned __int128)clock->uptime << 32) / elapsed),
    };
}

void clock_start(struct clock *clock)
{
    uint64_t ticks = 0;
    *clock = (struct clock){0};
    int64_t real_time = read_both(CLOCK_REALTIME, &ticks);
    clock->first_time = read_both(CLOCK_MONOTONIC, &clock->first_ticks);
    nanosleep(&(struct timespec){.tv_nsec = SHORTEST_BASELINE}, NULL);
    struct tick_scale monotonic = clock_update(clock);
    clock->epoch = real_time - ticks_to_time(&monotonic, ticks);
}
