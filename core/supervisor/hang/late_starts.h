/*
 * Follows the processes that have begun, and may be ranks, until they open a trace.
 *
 * For one that is late, a worker opens a provisional trace and keeps it in the process's place.
 * From then on the process is supervised, diagnosed and ended as any rank is. The worker makes a
 * run only for what is surely a rank. Any other may only fill a gap in one, where it is what the
 * job's other ranks are waiting for.
 */
#pragma once

#include "base/buffer.h"
#include "supervisor/untraced.h"
#include "supervisor/worker.h"

/* Start it zeroed. */
struct late_starts {
    struct buffer list;
};

/* Takes a NOTICE_STARTED. */
void late_starts_add(struct late_starts *starts, pid_t pid);

/* The process needs no provisional trace any more. Its worker will end, and leave that as it is. */
void late_starts_drop(struct late_starts *starts, pid_t pid);

/* If so, the provisional trace of that process is to be withdrawn. */
bool late_starts_has_dropped(const struct late_starts *starts, pid_t pid);

/*
 * Drops those that `known` rules out, and starts and reaps workers. Returns the time at which to
 * call it again. `program` is rankfs-run's own child.
 */
int64_t late_starts_work(struct late_starts *starts, struct known_ranks *known, pid_t program);
