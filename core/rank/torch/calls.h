/* What a thread of the program does in PyTorch's distributed calls, as the tracker is told it. */
#pragma once

#include "rank/torch/events.h"
#include "rank/torch/groups.h"
#include "rank/torch/methods.h"
#include "rank/torch/pending.h"

/* While this is off, hooks only call the originals. */
extern _Atomic bool calls_are_followed;

/* A call that has begun and not yet returned. */
struct open_call {
    struct call *call; /* NULL if it is not followed */
    struct torch_type *type;
    struct pending *pending; /* the operations that it adds to, or NULL */
};

/* A thread's wait for operations. */
struct torch_wait {
    struct call *call;       /* NULL if there is nothing to wait for */
    struct pending *pending; /* the oldest of them */
    const void *work;        /* NULL if a reducer waits */
    const void *reducer;
    bool returned; /* the caller sets it if the wait did not throw */
    int source;    /* and this, to the rank in the group that a receive heard from */
};

/* For how long a thread has worked since the GPU was given an operation, at tick `operation`. */
struct hidden_work {
    uint64_t operation, ticks;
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
    struct hidden_work hidden_work;

    /* The like for what PyTorch's own hooks report. Gloo's methods may be called within that. */
    struct open_call reported;
    struct pending *reported_batch;
    const void *reported_backend;
    struct torch_wait reported_wait;
};

/* NULL if the thread has made no call yet. */
static inline struct torch_thread *torch_thread(void)
{
    return own_thread ? own_thread->scratch : NULL;
}

/* The same, after it has joined the tracker. NULL if memory has run out. */
struct torch_thread *torch_thread_join(void);

/*
 * Begins a call that starts an operation. With `batch`, that ends together with those in *batch,
 * which is made if it is NULL. The thread has joined the tracker.
 */
void operation_begin(struct open_call *open, const struct method_call *asked,
                     struct pending **batch);

/* Ends a call. Unless `has_issued_all`, later ones will add to its batch. */
void open_call_end(struct open_call *open, enum outcome outcome, bool has_issued_all);

/* Around the outermost method of a backend. The thread has joined the tracker. */
void method_begin(const struct method_call *asked);
void method_end(bool returned);

/* Around the call of NCCL's that launches what the thread has coalesced. method_end ends it. */
void coalescing_begin_launch(void);

/* Around a call that makes the group `name`, and waits for its members. */
void new_group_begin(const char *call, const struct group_name *name);
void new_group_end(bool returned);

/*
 * Makes `call` wait for all that `awaiter` has under way, and returns how many those are. It comes
 * between call_start and state_end.
 */
size_t call_await_all_of(struct call *call, const void *awaiter);

struct torch_wait wait_begin_for_work(const void *work);
struct torch_wait wait_begin_for_reducer(const void *reducer);
void wait_end(struct torch_wait *wait);

/* As work_finished and work_destroyed, but these take the lock. */
void work_note_finished(const void *work, bool succeeded);
void work_note_destroyed(const void *work);

/* The user's line on this thread, or NULL. It takes no lock, not even the GIL. */
struct site *python_own_site(void);

/*
 * Says that this thread is the one for which PyTorch's autograd threads work. They have no frames
 * of the user's, so their calls get this thread's line: that of its backward().
 */
void python_site_set_main_thread(void);

/*
 * unseen_expect says that a group has a backend whose operations cannot be followed. They are then
 * counted by their Works: unseen_count is for one that is made outside any hook. `title` is the
 * profiler's, or NULL.
 */
void unseen_expect(void);
void unseen_count(const char *title);
