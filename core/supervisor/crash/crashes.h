/* Stores why and where a rank failed, while its failing thread waits for that. */
#pragma once

#include "protocol/channel.h"
#include "supervisor/crash/early_crash.h"
#include "supervisor/rank_record.h"

/*
 * Each of the next two takes a NOTICE_CRASH. Close its connection after them, to be left to a
 * worker.
 */
void crashes_take(struct supervised *rank, const struct received *notice);

/* For a process that has opened no trace. The worker exits with 0 if the process was a rank. */
void crashes_take_early(struct worker *worker, pid_t pid, const struct received *notice,
                        struct known_ranks *known, pid_t program);

/* Takes back the crash of a rank whose own handler has recovered from it. Its reader is idle. */
void crashes_withdraw(struct supervised *rank);

/* For a rank that has just gone: notes whether the kernel killed it for lack of memory. */
void crashes_check_memory(struct supervised *rank, struct supervised_list *ranks);

/* In the worker that seals a rank: brings its crash file into line with how it ended. */
void crashes_settle(const struct supervised *rank);
