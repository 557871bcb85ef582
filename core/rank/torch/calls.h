/* What a thread of the program does in PyTorch's distributed calls, as the tracker is told it. */
#pragma once

#include "rank/torch/events.h"
#include "rank/torch/groups.h"
#include "rank/torch/methods.h"
#include "rank/torch/pending.h"

/* A call as the tracker, the profile and the events know it. */
struct torch_type {
    struct call_type call;
    struct call_type wait; /* of the same name, so that the profile adds a wait's time to it */
    struct event_type event;
};

/* A call that has begun and not yet returned. */
struct open_call {
    struct call *call; /* NULL if it is not followed */
    struct torch_type *type;
    struct pending *pending; /* the operations that it adds to, or NULL */
};

/* The tracker's scratch space for each thread, which only that thread uses. */
struct torch_thread {
    struct open_call method, new_group;
    unsigned depth;        /* of backends' methods, which may call each other */
    unsigned work_depth;   /* the greatest at which the open method has made a Work */
    bool is_launching;     /* NCCL is handing a Work to its watchdog */
    bool is_coalescing;    /* NCCL is collecting operations to launch together */
    struct pending *batch; /* those operations */
    const void *reducer;   /* DDP's, while that starts to reduce a bucket */
};

/* NULL if the thread has made no call yet. */
static inline struct torch_thread *torch_thread(void)
{
    return own_thread ? own_thread->scratch : NULL;
}

/* The same, after it has joined the tracker. NULL if memory has run out. */
struct torch_thread *torch_thread_join(void);

/* Around the outermost method of a backend. The thread has joined the tracker. */
void method_begin(const struct method_call *asked);
void method_end(bool returned);

/* Around the call of NCCL's that launches what the thread has coalesced. method_end ends it. */
void coalescing_begin_launch(void);

/* Around a call that makes the group `name`, and waits for its members. */
void new_group_begin(const char *call, const struct group_name *name);
void new_group_end(bool returned);

/* A thread's wait for operations. */
struct torch_wait {
    struct call *call;       /* NULL if there is nothing to wait for */
    struct pending *pending; /* the oldest of them */
    const void *work;        /* NULL if a reducer waits */
    bool returned;           /* the caller sets it if the wait did not throw */
    int source;              /* and this, to the rank in the group that a receive heard from */
};

struct torch_wait wait_begin_for_work(const void *work);
struct torch_wait wait_begin_for_reducer(const void *reducer);
void wait_end(struct torch_wait *wait);

/*
 * Says that this thread is the one for which PyTorch's autograd threads work. They have no frames
 * of the user's, so their calls get this thread's line: that of its backward().
 */
void python_site_set_main_thread(void);

/*
 * The operations of a backend that has no hooks are known only by their Works, and only counted.
 * unseen_expect says that a group has such a backend, and tells the user once. unseen_count is for
 * a Work that is made outside any hook; `title` is the profiler's, or NULL.
 */
void unseen_expect(const char *backend);
void unseen_count(const char *title);
