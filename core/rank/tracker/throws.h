/*
 * Follows the C++ exceptions of the threads that call the runtime, from the throw to the end of
 * their last handler. By the time that a destructor runs, the stack no longer shows the throw.
 *
 * libstdc++ calls a few functions of its own at each throw, and those calls are rebound. They
 * return before the unwinding begins, which therefore has no more frames to pass.
 */
#pragma once

#include "rank/tracker/thread.h"

/* Begins, if the process has loaded libstdc++. Only one module of a process may call it. */
void throws_watch(void);

/*
 * Each writes the exception's text and sets its site, or returns false if the calling thread has
 * none. The first gives the newest that is under way, and the second one whose handler ended a
 * moment ago, with no call since.
 */
bool throws_find_current(const struct thread *thread, struct buffer *text, struct site **site);
bool throws_find_handled(const struct thread *thread, struct buffer *text, struct site **site);
