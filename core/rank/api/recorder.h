/*
 * The path of an event from its call into its thread's ring: no lock, system call or formatting,
 * and no store to anything that another thread of the program reads.
 */
#pragma once

#include "base/common.h"

#define RECORDER_CLOSED (-1)

/* Sets the trace level, or RECORDER_CLOSED. */
void recorder_set_level(int level);
bool recorder_is_open(void);

/* Has the next event wake the helper, so that the helper may sleep for long. */
void recorder_wake_helper_on_next_event(void);

/* After a trace has ended: gives back the shared ring and the calling thread's. */
void recorder_release(void);

void recorder_forget_after_fork(void);
