/* The gaps between looks are made up, so that a pause of days takes no time. */
#include <pthread.h>

#include "rank/watch/computing.h"
#include "rank/watch/runtimes.h"
#include "support.h"

#define TIMEOUT (5 * SECOND)
#define DAY (86400 * SECOND)

void runtimes_list_waiting(struct buffer *tids, const struct tick_scale *scale)
{
    (void)tids;
    (void)scale;
}

static void *use_processor(void *duration)
{
    while (time_now(CLOCK_THREAD_CPUTIME_ID) < *(int64_t *)duration)
        continue;
    return NULL;
}

/* Gives the longest idle time in three timeouts, of a rank that works for `work` each second. */
static int64_t longest_idle(int64_t pause, int64_t work)
{
    struct computing computing = {.pause = pause};
    int64_t longest = 0;
    for (int64_t time = 0; time < 3 * TIMEOUT; time += SECOND) {
        pthread_t thread;
        ck_assert_int_eq(pthread_create(&thread, NULL, use_processor, &work), 0);
        pthread_join(thread, NULL);
        computing_update(&computing, &(struct activity){0}, NULL, SECOND, TIMEOUT);
        longest = MAX(longest, computing.idle);
    }
    return longest;
}

START_TEST(steady_work_counts_however_long_the_pause_has_lasted)
{
    ck_assert_int_lt(longest_idle(DAY, 60 * MILLISECOND), TIMEOUT);
}

START_TEST(a_little_work_does_not_count)
{
    ck_assert_int_gt(longest_idle(DAY, MILLISECOND), TIMEOUT);
}

void tests_add(TCase *tests)
{
    tcase_add_test(tests, steady_work_counts_however_long_the_pause_has_lasted);
    tcase_add_test(tests, a_little_work_does_not_count);
}
