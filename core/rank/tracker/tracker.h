/*
 * The tracker follows what a runtime, such as MPI or PyTorch, has under way: calls, requests,
 * groups and counts. From them it makes the snapshots and the profile, and it knows no runtime.
 *
 * Each runtime's module is linked with a tracker of its own, and defines `runtime` (see state.h).
 * So one runtime's threads cost another no lock, and librankfs joins them into one rank.
 *
 * A runtime makes groups with comms.h, brackets each of its calls with call.h, and keeps what
 * outlives a call with requests.h. tests/unit/test_tracker.c is a small example.
 */
#pragma once

#include "rank/tracker/call.h"

/* What librankfs's helper thread learns from the tracker. */
extern const struct observer observer;

/* Opens the rank's trace or joins it. Called again with other numbers, it opens another trace. */
int tracker_open(int rank, int size);
void tracker_close(void);

/* Call it before a second thread can use the tracker. From then on every change takes a lock. */
void tracker_allow_threads(void);

/* Says which release of the runtime this is, in a few words. Only the first counts. */
void tracker_set_version(const char *version);

/* Between state_begin and state_end. The profile covers the phase SNAPSHOT_WORKING. */
void tracker_set_phase(enum snapshot_phase phase);

/*
 * Enters SNAPSHOT_ABORTING or SNAPSHOT_FAILING for what happened in `call`, and publishes that.
 * `call` and `message` may be NULL. Only the first counts. It is safe in a signal handler.
 */
void tracker_fail(enum snapshot_phase phase, const struct call *call, int code,
                  const char *message);
