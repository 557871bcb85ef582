/*
 * Runs a FUSE request as a task, which is abandoned when its caller is being ended or the mount is.
 *
 * The kernel lets no process go, even one that is killed, until its request is answered.
 */
#pragma once

#include "base/task.h"
#include "filesystem.h"

struct request_task {
    struct task task;
    fuse_req_t request;
};

/* The request is about `node`. Call task_end before answering it. */
void request_task_begin(struct request_task *work, fuse_req_t request, const struct node *node);
