/* Reads a rank's log of steps, to tell in which kind of step a sample was taken. */
#pragma once

#include "inspect/process.h"
#include "protocol/steps.h"

/* A copy of one process's log. Zeroed, it has read nothing. It holds no resources. */
struct steps {
    uint64_t address;
    struct step_log_trace trace;
    uint64_t count;
    struct logged_step ring[STEP_LOG_LENGTH];
};

/* Copies `trace`, and the steps that have ended since the last call. A process with no log has
 * none. */
void steps_read(struct steps *steps, struct process *process);

/* Returns false if the step that holds `time`, on the monotonic clock, has not been seen to end. */
bool steps_outcome(const struct steps *steps, int64_t time, enum step_outcome *outcome);
