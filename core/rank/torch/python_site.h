/* Finds the line of the user's Python from which a call is made. */
#pragma once

#include "rank/tracker/sites.h"

/* The folders, each with a last slash, whose files are not the user's. They are copied. */
void python_site_prepare(const char *standard_library, const char *torch);

/*
 * Says that this thread is the one for which PyTorch's autograd threads work. They have no frames
 * of the user's, so their calls get this thread's line: that of its backward().
 */
void python_site_set_main_thread(void);

/*
 * The site with its nearest callers, or NULL. It takes the GIL for a moment, as PyTorch's Flight
 * Recorder does at the same point, so the caller must hold no lock.
 */
struct site *python_site(void);
