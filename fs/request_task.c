#include "request_task.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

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
    char line[128];
    snprintf(line, sizeof(line), "/proc/%d/status", thread);
    FILE *status = fopen(line, "re");
    if (!status)
        return true;
    uint64_t pending = 0, blocked = 0;
    while (fgets(line, sizeof(line), status)) {
        char *mask = line;
        const char *key = strsep(&mask, ":");
        if (mask && (!strcmp(key, "SigPnd") || !strcmp(key, "ShdPnd")))
            pending |= strtoull(mask, NULL, 16);
        else if (mask && !strcmp(key, "SigBlk"))
            blocked = strtoull(mask, NULL, 16);
    }
    fclose(status);
    return pending & ~blocked & ENDING_SIGNALS;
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
