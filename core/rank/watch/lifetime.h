/*
 * Follows a rank beyond its runtime's life: whether it is yet to start that or has finished it, and
 * where and how the process exits.
 */
#pragma once

#include "protocol/exit_call.h"
#include "rank/guest/runtime.h"
#include "store/state.h"

/* Adds the row of SNAPSHOT_EXIT, and says when the rank is outside its runtime. */
extern const struct observer lifetime_observer;

/* Before a trace opens. `launcher` is the process that the rank cannot go on without, or 0. */
void lifetime_begin(enum rank_stage stage, pid_t launcher);

/* The last runtime has finished, and the trace stays open for what the process does next. */
void lifetime_finish(void);
enum rank_stage lifetime_stage(void);

/* Has `listener` hear of the program's exit. Returns false if it does not run under rankfs-run. */
bool lifetime_follow_exit(exit_listener *listener);

/* For that listener. Only the first call counts. It is safe in a signal handler. */
void lifetime_note_exit(const struct exit_call *call);

/* The status that the process is exiting with, or DEATH_STATUS_UNKNOWN. */
int lifetime_exit_status(void);

/* For the helper: brings these facts up to date in a heartbeat. */
void lifetime_publish(struct heartbeat *heartbeat);
