#include "rank/tracker/thread.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/guest/runtime.h"
#include "rank/tracker/state.h"

struct thread *_Atomic threads;
__thread struct thread *own_thread __attribute__((tls_model("initial-exec")));

static pthread_key_t thread_key;

void thread_show_to_sampler(const struct thread *thread)
{
    struct step_log_trace *trace = &rankfs_runtime_steps.trace;
    if (!thread || thread->tid != trace->opener)
        return;
    trace->polling_word = (uintptr_t)&thread->poll_loop.number;
    trace->call_word = (uintptr_t)&thread->innermost;
}

static void release_thread(void *value)
{
    struct thread *thread = value;
    while (thread->innermost)
        runtime.cut_short(thread->innermost);
    /* With no lock, which a thread that is in the runtime may not be taking either. */
    thread_stop_polling(thread);
    WRITE_ONCE(thread->stretches.from, NULL);
    thread->stretches.opener = NULL;
    thread->callers.stack_high = 0;
    WRITE_ONCE(thread->is_runtimes, false);
    own_thread = NULL;
    thread->tid = 0;
    state.threads_changed++;
}

static void create_thread_key(void)
{
    pthread_key_create(&thread_key, release_thread);
}

static struct thread *create_thread(int tid)
{
    struct thread *thread =
        calloc(1, sizeof(*thread) + runtime.thread_scratch + CALL_DEPTH * runtime.call_scratch);
    if (!thread)
        return NULL;
    char *scratch = thread->scratch = thread + 1;
    for (size_t depth = 0; depth < CALL_DEPTH; depth++) {
        struct call *call = &thread->calls[depth];
        call->thread = thread;
        call->outer = depth ? call - 1 : NULL;
        call->scratch = scratch + runtime.thread_scratch + depth * runtime.call_scratch;
    }
    map_init(&thread->callers.sites);
    totals_init(&thread->totals);
    stretches_init(&thread->stretches);
    thread->tid = tid;
    thread->next = threads;
    while (!atomic_compare_exchange_weak(&threads, &thread->next, thread))
        continue;
    if (thread->next)
        state.reasons_to_lock |= STATE_THREADED;
    return thread;
}

struct thread *thread_join(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (own_thread)
        return own_thread;
    int tid = (int)syscall(SYS_gettid);
    struct thread *thread = threads;
    while (thread && !atomic_compare_exchange_strong(&thread->tid, &(int){0}, tid))
        thread = thread->next;
    own_thread = thread ?: create_thread(tid);
    state.threads_changed++;
    thread_show_to_sampler(own_thread);
    pthread_once(&once, create_thread_key);
    pthread_setspecific(thread_key, own_thread);
    return own_thread;
}
