#include "base/task.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>

#define ASK_INTERVAL (20 * MILLISECOND)
#define WAIT_INTERVAL (100 * MILLISECOND) /* between questions while it waits */
#define TURN (5 * MILLISECOND)            /* of processor time */

static _Thread_local struct task *current;

void task_begin(struct task *task)
{
    current = task;
    task->asked_at = time_now(CLOCK_MONOTONIC_COARSE);
    if (task->bulk)
        task->counted_to = time_now(CLOCK_THREAD_CPUTIME_ID);
}

void task_end(void)
{
    current = NULL;
}

static int ask(struct task *task)
{
    int64_t now = time_now(CLOCK_MONOTONIC_COARSE);
    if (!task->abandoned && now - task->asked_at >= ASK_INTERVAL) {
        task->asked_at = now;
        task->abandoned = task->is_unwanted(task);
    }
    return task->abandoned ? -EINTR : 0;
}

/*
 * Enters `length` of processor time, just used, in a timetable that all processors share, and
 * returns when the thread may go on. Nothing is held meanwhile, so a thread that blocks on a lock
 * or a dead file server delays nobody.
 */
static int64_t book_turn(int64_t length)
{
    static _Atomic int64_t next_turn;
    cpu_set_t processors;
    int count = sched_getaffinity(0, sizeof(processors), &processors) ? CPU_SETSIZE
                                                                      : CPU_COUNT(&processors);
    int64_t now = time_now(CLOCK_MONOTONIC), booked = next_turn, start;
    do
        start = MAX(booked, now - length);
    while (!atomic_compare_exchange_weak(&next_turn, &booked, start + length / count));
    return start;
}

static void await_turn(struct task *task)
{
    /* This is the thread's and not the task's, since one copy of a file is many short reads. */
    static _Thread_local int64_t used;
    int64_t now = time_now(CLOCK_THREAD_CPUTIME_ID);
    used += now - task->counted_to;
    task->counted_to = now;
    if (used < TURN)
        return;
    int64_t start = book_turn(used);
    used = 0;
    for (int64_t left; (left = start - time_now(CLOCK_MONOTONIC)) > 0 && !ask(task);) {
        struct timespec pause = time_to_timespec(MIN(left, WAIT_INTERVAL));
        nanosleep(&pause, NULL);
    }
}

int task_check(void)
{
    if (current && current->bulk && !current->abandoned)
        await_turn(current);
    return current ? ask(current) : 0;
}

int task_lock(pthread_mutex_t *mutex)
{
    if (!current)
        return -pthread_mutex_lock(mutex);
    for (;;) {
        struct timespec deadline = time_to_timespec(time_now(CLOCK_REALTIME) + WAIT_INTERVAL);
        if (!pthread_mutex_timedlock(mutex, &deadline))
            return 0;
        if (ask(current))
            return -EINTR;
    }
}
