#include "base/task.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#define ASK_INTERVAL (20 * MILLISECOND)
#define WAIT_INTERVAL (100 * MILLISECOND) /* between questions while it waits */
#define TURN (5 * MILLISECOND)
#define SLOWDOWN_LIMIT 16

#define LEAST_THREADS 16
#define MOST_THREADS 64 /* for all callers together, as each may hold a few descriptors */
#define THREAD_STACK_SIZE (1 << 20)

void (*task_show_progress)(size_t done, size_t count);

static _Thread_local struct task *current;

static void start_counting(struct task *task)
{
    task->processor_time = time_now(CLOCK_THREAD_CPUTIME_ID);
    task->wall_time = time_now(CLOCK_MONOTONIC);
}

void task_begin(struct task *task)
{
    current = task;
    task->asked_at = time_now(CLOCK_MONOTONIC_COARSE);
    if (task->bulk)
        start_counting(task);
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

static int count_processors(void)
{
    cpu_set_t processors;
    return sched_getaffinity(0, sizeof(processors), &processors) ? CPU_SETSIZE
                                                                 : CPU_COUNT(&processors);
}

/*
 * Enters `length`, a time for which the thread has just worked, in a timetable that all processors
 * share, and returns when the thread may go on. Nothing is held meanwhile, so a thread that blocks
 * on a lock or a dead file server delays nobody.
 */
static int64_t book_turn(int64_t length)
{
    static _Atomic int64_t next_turn;
    int count = count_processors();
    int64_t now = time_now(CLOCK_MONOTONIC), booked = next_turn, start;
    do
        start = MAX(booked, now - length);
    while (!atomic_compare_exchange_weak(&next_turn, &booked, start + length / count));
    return start;
}

/*
 * Wall time counts, so that turns slow down when a job on this host is using the processors. Far
 * more of it than of processor time means that the thread was blocked, which costs others nothing.
 */
static int64_t count_work(struct task *task)
{
    struct task before = *task;
    start_counting(task);
    return MIN(task->wall_time - before.wall_time,
               SLOWDOWN_LIMIT * (task->processor_time - before.processor_time));
}

static void await_turn(struct task *task)
{
    /* This is the thread's and not the task's, since one copy of a file is many short reads. */
    static _Thread_local int64_t used;
    used += count_work(task);
    if (used < TURN)
        return;
    int64_t start = book_turn(used);
    used = 0;
    for (int64_t left; (left = start - time_now(CLOCK_MONOTONIC)) > 0 && !ask(task);) {
        struct timespec pause = time_to_timespec(MIN(left, WAIT_INTERVAL));
        nanosleep(&pause, NULL);
    }
    start_counting(task);
}

int task_check(void)
{
    if (current && current->bulk && !current->abandoned)
        await_turn(current);
    return current ? ask(current) : 0;
}

int task_start_thread(pthread_t *thread, void *(*run)(void *context), void *context)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, &attributes, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return -error;
}

struct spread_work {
    size_t count;
    void (*work)(size_t number, void *context);
    void *context;
    atomic_size_t next;
};

static void *do_spread_work(void *context)
{
    struct spread_work *spread = context;
    for (size_t number; (number = spread->next++) < spread->count;)
        spread->work(number, spread->context);
    return NULL;
}

/* The caller works too, so threads that cannot be had only make it slower. */
void task_spread(size_t count, void (*work)(size_t number, void *context), void *context)
{
    struct spread_work spread = {count, work, context, 0};
    static atomic_int in_use;
    pthread_t threads[MOST_THREADS];
    int processors = count > 1 ? count_processors() : 1;
    size_t wanted = MIN(count, (size_t)MAX(processors, LEAST_THREADS)), started = 0;
    for (; started + 1 < wanted; started++) {
        if (++in_use > MOST_THREADS ||
            task_start_thread(&threads[started], do_spread_work, &spread)) {
            in_use--;
            break;
        }
    }
    do_spread_work(&spread);
    for (; started; in_use--)
        pthread_join(threads[--started], NULL);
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
