#include "request_task.h"

#include <signal.h>

#include "base/proc.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* The kernel turns most signals that the process will die of into a pending SIGKILL. */
#define ENDING_SIGNALS                                                                      \
    (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGQUIT) | \
     SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGXCPU))

/*
 * Any signal interrupts a request, SIGCHLD and a profiler's timer included, and few programs expect
 * EINTR from stat or open. So only one that asks the thread to end counts, or one that is unknown.
 */
static bool is_asked_to_end(pid_t thread)
{
    struct buffer status = {0};
    int error = proc_read(&status, thread, 0, "status");
    const char *text = buffer_string(&status);
    uint64_t pending =
        proc_status_number(text, "SigPnd", 16) | proc_status_number(text, "ShdPnd", 16);
    uint64_t blocked = proc_status_number(text, "SigBlk", 16);
    buffer_free(&status);
    return error || pending & ~blocked & ENDING_SIGNALS;
}

static bool is_unwanted(struct task *task)
{
    fuse_req_t request = CONTAINER_OF(task, struct request_task, task)->request;
    return fuse_session_exited(request_filesystem(request)->session) ||
           (fuse_req_interrupted(request) && is_asked_to_end(fuse_req_ctx(request)->pid));
}

void request_task_begin(struct request_task *work, fuse_req_t request, const struct node *node)
{
    *work = (struct request_task){{is_unwanted, .bulk = node_has_events(node)}, request};
    task_begin(&work->task);
}
