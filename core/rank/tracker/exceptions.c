#include "rank/tracker/exceptions.h"

#include <stdlib.h>

#include "rank/tracker/requests.h"
#include "rank/tracker/state.h"
#include "rank/tracker/throws.h"
#include "store/crash.h"

/* A thread that has made so many calls in one handler has simply gone on with its work there. */
#define CALL_LIMIT 64

/* How many requests are searched for one that has failed, which is among the oldest. */
#define REQUESTS_SEARCHED 1024

/* All but `reading` is shared with the helper, as state.h says. */
struct noted_exception {
    bool is_set, is_final;
    int tid;        /* another thread may have taken over the struct thread */
    uint32_t flags; /* enum snapshot_exception_flag */
    int64_t time;
    uint64_t calls_before; /* the thread's calls_ended */
    struct site *site;
    char text[CRASH_TEXT_LIMIT];

    struct buffer reading; /* the text of the one that is being compared with it */
};

static struct noted_exception *noted_of(struct thread *thread)
{
    if (!thread->exception)
        thread->exception = calloc(1, sizeof(struct noted_exception));
    return thread->exception;
}

/* What a thread raises once an operation has failed is an effect, as of another rank's death. */
static bool an_operation_has_failed(void)
{
    size_t searched = 0;
    for (const struct list_link *link = link_next(&requests_by_age);
         link != &requests_by_age && searched++ < REQUESTS_SEARCHED; link = link_next(link))
        if (CONTAINER_OF(link, struct request, link)->operation.flags & SNAPSHOT_FAILED)
            return true;
    return false;
}

/* The same exception again keeps its time and its count of calls. */
static void set(struct thread *thread, struct site *site, uint32_t flags)
{
    struct noted_exception *noted = thread->exception;
    size_t size = MIN(noted->reading.size, sizeof(noted->text) - 1);
    const char *text = buffer_string(&noted->reading);
    bool is_new = !noted->is_set || noted->tid != thread->tid || noted->site != site ||
                  strncmp(noted->text, text, sizeof(noted->text) - 1);
    if (noted->is_final || (!is_new && flags == noted->flags))
        return;
    state_begin();
    if (!is_new) {
        noted->flags = flags;
    } else if (!an_operation_has_failed()) {
        noted->is_set = true;
        noted->tid = thread->tid;
        noted->flags = flags;
        noted->time = time_now(CLOCK_REALTIME);
        noted->calls_before = thread->calls_ended;
        noted->site = site;
        memcpy(noted->text, text, size);
        noted->text[size] = '\0';
    }
    state_end();
}

static void clear(struct thread *thread)
{
    if (!thread->exception || !thread->exception->is_set || thread->exception->is_final)
        return;
    state_begin();
    thread->exception->is_set = false;
    state_end();
}

/* Returns whether one is under way. */
static bool note_current(struct thread *thread, uint64_t of_python, uint32_t flags)
{
    struct noted_exception *noted = noted_of(thread);
    struct site *site = NULL;
    if (!noted)
        return false;
    noted->reading.size = 0;
    if (of_python)
        site = python_exception_site(&thread->callers.sites, of_python, &noted->reading);
    else if (!throws_find_current(thread, &noted->reading, &site))
        return false;
    set(thread, site, flags);
    return true;
}

void exceptions_note(struct thread *thread)
{
    uint64_t of_python = python_own_exception();
    /* A call from inside another is part of that one. */
    if (LIKELY(!of_python && !thread->may_have_exception) || thread_innermost_call(thread))
        return;
    int saved_errno = errno;
    thread->may_have_exception = false; /* what() may make a call */
    if (note_current(thread, of_python, 0))
        thread->may_have_exception = true;
    else
        clear(thread);
    errno = saved_errno;
}

void exceptions_note_leaving(void)
{
    struct thread *thread = own_thread;
    uint64_t of_python = python_own_exception();
    if (!thread || (!of_python && !thread->throws && !thread->exception))
        return;
    int saved_errno = errno;
    struct site *site;
    if (!note_current(thread, of_python, EXCEPTION_LEAVING) && thread->exception) {
        if (throws_find_handled(thread, &thread->exception->reading, &site))
            set(thread, site, EXCEPTION_LEAVING | EXCEPTION_HANDLED);
        else if (!(thread->exception->flags & EXCEPTION_LEAVING))
            clear(thread);
    }
    thread->may_have_exception = true;
    errno = saved_errno;
}

void exceptions_note_exit(void)
{
    exceptions_note_leaving();
    struct noted_exception *noted = own_thread ? own_thread->exception : NULL;
    if (noted && noted->is_set)
        noted->is_final = true;
}

struct site *exceptions_describe(const struct thread *thread, struct snapshot *snapshot,
                                 struct snapshot_exception *row)
{
    const struct noted_exception *noted = thread->exception;
    *row = (struct snapshot_exception){0};
    if (!noted || !READ_ONCE(noted->is_set) || noted->tid != thread->tid)
        return NULL;
    uint64_t calls = READ_ONCE(thread->calls_ended) - noted->calls_before;
    if (calls > CALL_LIMIT)
        return NULL;
    char text[sizeof(noted->text)] = ""; /* it may be changing */
    memcpy(text, noted->text, sizeof(text) - 1);
    *row = (struct snapshot_exception){
        .tid = thread->tid,
        .flags = noted->flags,
        .text = snapshot_add_text(snapshot, text),
        .time = noted->time,
        .calls = (uint32_t)calls,
    };
    return noted->site;
}
