/* The requests and waits that a program reports itself, through rankfs.h. */
#pragma once

#include "rank/guest/runtime.h"

extern const struct observer requests_observer;

/* Forgets all of them. Handles that the program still has become harmless. */
void requests_clear(void);

void requests_forget_after_fork(void);
