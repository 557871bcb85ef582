/* rankfs-run's main loop: it serves the program's ranks until the program has ended. */
#pragma once

#include <stdbool.h>

/*
 * Runs `command`, and ends as it did. `listener` is the channel's socket, or negative. Unless
 * `quiet`, it says why a program left no trace.
 */
_Noreturn void supervise_program(char *const *command, int listener, bool quiet);
