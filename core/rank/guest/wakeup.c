#include "rank/guest/wakeup.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PATIENCE_STEP (100 * MILLISECOND)

static _Atomic uint32_t wakeups, answers, listeners;

void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t duration)
{
    struct timespec timeout = time_to_timespec(duration);
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, duration < 0 ? NULL : &timeout, NULL, 0);
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void wakeup_helper(void)
{
    wakeups++;
    futex_wake(&wakeups);
}

uint32_t wakeup_count(void)
{
    return wakeups;
}

/* A sampler's request for a timer ends the wait too, and is no reason to wake. */
void wakeup_sleep(uint32_t count, int64_t duration)
{
    int64_t until = time_now(CLOCK_MONOTONIC) + duration;
    for (; duration > 0 && wakeups == count; duration = until - time_now(CLOCK_MONOTONIC))
        futex_wait(&wakeups, count, duration);
}

void wakeup_program(void)
{
    /* Pairs with patience_wait: either it sees this answer, or this sees it listening. */
    answers++;
    if (listeners)
        futex_wake(&answers);
}

struct patience patience_start(int64_t duration)
{
    return (struct patience){.left = duration, .answers = answers};
}

bool patience_wait(struct patience *patience)
{
    if (patience->left <= 0)
        return false;
    int64_t start = time_now(CLOCK_MONOTONIC);
    listeners++;
    futex_wait(&answers, patience->answers, PATIENCE_STEP);
    listeners--;
    patience->answers = answers;
    /* Time for which the whole process was stopped is not the helper's fault. */
    int64_t waited = time_now(CLOCK_MONOTONIC) - start;
    patience->left -= MIN(waited, PATIENCE_STEP);
    return true;
}
