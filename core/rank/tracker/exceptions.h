/*
 * The exception during which a thread makes a call, as from a destructor, a `finally` or a handler.
 *
 * It is noted as the call is entered, by the thread itself, and stands until that thread enters a
 * call with none under way. Whether it is the cause of anything is for the reader to say.
 */
#pragma once

#include "rank/tracker/thread.h"

/* Each is for the calling thread, outside state_begin. */

/* It is entering a call. This costs a few loads unless there is an exception. */
void exceptions_note(struct thread *thread);

/* It is leaving the job, or ending it. An exception that it has only just handled counts too. */
void exceptions_note_leaving(void);

/* It is exiting. What is noted then stands, whatever calls the exit handlers make. */
void exceptions_note_exit(void);

/* For the helper: the thread's exception and its site, unless there is none. */
struct site *exceptions_describe(const struct thread *thread, struct snapshot *snapshot,
                                 struct snapshot_exception *row);
