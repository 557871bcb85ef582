/* A thread of the program, with the calls that it is in and the polls that it is repeating. */
#pragma once

#include "rank/callsite/sites.h"
#include "rank/tracker/operation.h"
#include "rank/tracker/stretches.h"

#define CALL_DEPTH 4 /* the program's callbacks can call the runtime from inside it */
#define POLLED_PROBES 16
#define RECENT_SITE_BITS 7

/* What a blocked call waits for, besides its own operations. */
enum call_awaits {
    AWAITS_NOTHING_ELSE,
    AWAITS_ALL_HANDLES,
    AWAITS_ANY_HANDLE,
    AWAITS_BUFFERED_SENDS,
    AWAITS_MESSAGES, /* every request that is a receive on `subject` with `subject_tag` */
};

/* Its thread changes it. The helper reads most of it only while `blocked` is set. */
struct call {
    const struct call_type *type;
    struct thread *thread;
    struct call *outer; /* the call that it was made inside, or NULL */
    void *scratch;      /* runtime.call_scratch bytes for the runtime, zeroed at first */
    struct total *total;
    struct call_entry start;
    uint64_t end;  /* in ticks, once it has returned */
    uint8_t level; /* the trace level when it began */
    bool timed;    /* the clock is read for it; else its times are the helper's last look */
    bool recorded; /* it has a B event */
    bool is_empty; /* it is a poll that has found nothing */
    bool blocked;
    unsigned operation_count;
    enum call_awaits awaits;
    const void *frame; /* its wrapper's */
    int64_t request_number;
    struct operation operations[2];

    /* Only some calls set these. */
    struct comm *subject;
    int subject_tag;
    struct buffer handles; /* of uint64_t; it grows under the memory lock */
};

/* A run of empty tests or probes with nothing completing. See polling.h. */
struct poll_loop {
    uint64_t number;        /* unique in the process; 0 if the thread is not polling */
    uint64_t counted_until; /* in ticks: the time up to here is in the totals */
    unsigned quick_polls;   /* how many more need not be followed in full */
    unsigned spacing;       /* how many were allowed after the last one that was */
    uint64_t look;          /* the helper's look during which `polls` were made */
    unsigned polls;         /* that were followed in full */
    struct call_entry last;
    struct total *last_total;
    uint64_t version;  /* of the state when the call's handles were last marked */
    uint64_t patience; /* ticks by which the next poll may be late, as the thread sleeps */
    uint64_t measured; /* when `processor_time` was read, in ticks; 0 if it was not */
    int64_t processor_time;
    bool computes; /* it was last found to use the processor between polls */
    bool needs_any;
    bool untracked; /* it polls something that is not in any table */
    unsigned probe_count;
    struct operation probes[POLLED_PROBES];
    struct call_entry probe_starts[POLLED_PROBES];
};

/* What the last call that returned to `address` was counted as. */
struct recent_site {
    const void *address;
    const struct call_type *type; /* NULL if the site has callers, which may differ each time */
    struct site *site;
    struct total *total;
};

/* Never freed: the next new thread takes over that of one that has ended. */
struct thread {
    struct call *_Atomic innermost; /* NULL if it is not in the runtime */
    void *scratch;                  /* runtime.thread_scratch bytes, zeroed at first */
    uint64_t waited;                /* ticks, in all */
    uint64_t calls_ended;           /* without empty polls */
    struct stretches stretches;
    bool may_have_exception; /* its next call is to look: see exceptions.h */
    struct call calls[CALL_DEPTH];
    struct poll_loop poll_loop;
    struct recent_site recent_sites[1 << RECENT_SITE_BITS];
    struct site_callers callers;
    struct totals totals;
    struct noted_exception *_Atomic exception; /* these two are NULL until they are needed */
    struct throws *throws;
    _Atomic int tid;  /* 0 while it is spare */
    bool is_runtimes; /* it is the runtime's own, and calls only on behalf of the program's */
    struct thread *next;

    /* The helper's: when it last found the thread inside a poll, which may take any time. */
    _Atomic uint64_t seen_polling;
    uint64_t seen_spinning; /* the same, or in a tight loop of polls */
    bool polling;           /* at its last look */
};

extern struct thread *_Atomic threads;
extern __thread struct thread *own_thread __attribute__((tls_model("initial-exec")));

/* Sets own_thread if it is not set, and returns it. NULL if memory has run out. */
struct thread *thread_join(void);

/* If it has opened the trace, lets a sampler read whether it is in a call. It may be NULL. */
void thread_show_to_sampler(const struct thread *thread);

static ALWAYS_INLINE struct call *thread_innermost_call(const struct thread *thread)
{
    /* Pairs with the store in call_fill: the call has a type. */
    return atomic_load_explicit(&thread->innermost, memory_order_acquire);
}

static ALWAYS_INLINE struct recent_site *thread_recent_site(struct thread *thread,
                                                            const void *address)
{
    return &thread->recent_sites[hash_slot((uintptr_t)address, RECENT_SITE_BITS)];
}

static ALWAYS_INLINE void thread_stop_polling(struct thread *thread)
{
    if (LIKELY(!thread->poll_loop.number))
        return;
    WRITE_ONCE(thread->poll_loop.number, 0);
    thread->poll_loop.quick_polls = 0;
    thread->poll_loop.measured = 0;
}
