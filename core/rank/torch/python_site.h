/* Finds the line of the user's Python for which one of PyTorch's threads makes a call. */
#pragma once

#include "rank/callsite/sites.h"

/*
 * Says that this thread is the one for which PyTorch's autograd threads work. They have no frames
 * of the user's, so their calls get this thread's line: that of its backward().
 */
void python_site_set_main_thread(void);

/*
 * The site with its nearest callers, or NULL. The thread has joined the tracker. An autograd thread
 * takes the GIL for a moment, as PyTorch's Flight Recorder does at the same point, so the caller
 * must hold no lock.
 */
struct site *python_site(void);
