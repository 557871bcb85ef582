#include "supervisor/attach/progress.h"

#include <sys/syscall.h>

#define CALLER_FRAMES_LIMIT (16 << 10)

/* A single sample can differ by a fault in some function's unwind information. */
#define LEAST_DIFFERENCES 2

/* One thread's calls of MPI from one place. */
struct watched_call {
    uint64_t key;
    uint64_t state; /* a checksum of what the caller held at the first sample */
    unsigned samples, differences;
};

/* The frame that called MPI, or NULL. */
static const struct native_frame *find_caller(const struct thread_view *view)
{
    const struct native_frame *frames = BUFFER_ITEMS(&view->native_frames, struct native_frame);
    for (size_t i = BUFFER_COUNT(&view->native_frames, struct native_frame); i > 1; i--)
        if (frames[i - 2].module && frames[i - 2].module->owner == CODE_MPI)
            return &frames[i - 1];
    return NULL;
}

static void note_call(struct progress *progress, const struct process *process,
                      const struct thread_view *view, const struct native_frame *caller)
{
    const struct native_frame *frames = BUFFER_ITEMS(&view->native_frames, struct native_frame);
    uint64_t end =
        frames[BUFFER_COUNT(&view->native_frames, struct native_frame) - 1].stack_pointer;
    char data[CALLER_FRAMES_LIMIT];
    size_t size = MIN(end - caller->stack_pointer, sizeof(data));
    if (!process_read(process, caller->stack_pointer, data, size))
        return;
    const uint64_t facts[] = {caller->pc, caller->stack_pointer, caller->kept_known};
    struct watched_call *call =
        TABLE_ADD(&progress->calls, struct watched_call, table_key(facts, sizeof(facts), 0));
    if (!call)
        return;
    uint64_t state = table_key(data, size, caller->kept_sum);
    if (!call->samples++)
        call->state = state;
    call->differences += state != call->state;
    progress->is_seen |= call->differences >= LEAST_DIFFERENCES;
}

static void note_sleep(struct progress *progress, pid_t pid)
{
    struct buffer status = {0};
    if (!proc_read(&status, pid, pid, "status")) {
        uint64_t sleeps = proc_status_number(status.data, "voluntary_ctxt_switches", 10);
        progress->is_seen |= progress->sleeps && sleeps != progress->sleeps;
        progress->sleeps = sleeps;
    }
    buffer_free(&status);
}

static void observe(void *progress, const struct process *process, const struct thread_view *view)
{
    const struct native_frame *caller = view->cut ? NULL : find_caller(view);
    if (caller)
        note_call(progress, process, view, caller);
    else if (view->thread.tid == process->pid && view->doing.size && view->system_call == SYS_futex)
        note_sleep(progress, process->pid);
}

void progress_watch(struct progress *progress, struct inspection *inspection)
{
    inspection->observe = observe;
    inspection->observer = progress;
}

void progress_free(struct progress *progress)
{
    table_free(&progress->calls);
}
