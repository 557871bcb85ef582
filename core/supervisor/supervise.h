/* rankfs-run's main loop: it serves the program's ranks until the program has ended. */
#pragma once

#include <stdbool.h>

/*
 * Runs `command`, and ends as it did. `listener` is the channel's socket, or negative. Unless
 * `quiet`, it says why a program left no trace.
 */
_Noreturn void supervise_program(char *const *command, int listener, bool quiet);

/*
 * Serves the channel `name` on a host where no rankfs-run does, until its ranks have ended. A rank
 * starts this, so it first lets go of all that it has inherited but standard error.
 */
_Noreturn void supervise_as_stand_in(const char *name);
