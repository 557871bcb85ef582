/*
 * Reports a failure of this process to its rankfs-run, which decides whether the process is a rank.
 *
 * The calling thread waits while the failure is stored and the stacks are taken: for a few seconds
 * at most if rankfs-run is stopped, and not at all if there is none. Only a process's first fatal
 * failure counts. Each call is safe in a signal handler, and leaves errno as it was.
 */
#pragma once

#include <sys/ucontext.h>

#include "rank/preload/origin.h"
#include "store/crash.h"

/* For a runtime that is about to end the job. `text` may be NULL. */
EXPORTED void rankfs_report_crash(enum crash_cause cause, int code, const char *text);

/*
 * For Python, and not for a signal handler. `frames` has "LINE\tFILE\tFUNCTION\n" for each frame,
 * outermost first. If `text` has a worker's traceback, the worker's exception is reported.
 */
EXPORTED void rankfs_report_exception(const char *text, const char *frames);

/* For a process that exits with `status` before it has opened a trace. `frames` may be NULL. */
void report_early_exit(int status, const char *frames);

/* `flags` are of enum crash_flag. */
void report_signal(int number, unsigned flags, const mcontext_t *registers);
