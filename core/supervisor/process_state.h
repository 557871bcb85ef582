/* What /proc says of a process that this one cannot wait for, or not yet. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Appends the whole of /proc/PID/NAME. */
int process_read_file(pid_t pid, const char *name, struct buffer *text);

/* 0 if there is none, or it is not known. */
pid_t process_parent(pid_t pid);

/* The signal that is killing the process, for as long as its parent has not reaped it; or 0. */
int process_fatal_signal(pid_t pid);

/* Whether all its threads have ended, so that it holds no lock any more. */
bool process_is_gone(pid_t pid);

/*
 * A thread that is inside a filesystem that hangs cannot be killed, and until it is gone nobody can
 * wait for its process. If such threads of rankfs's are all that is left of the process, this gives
 * the status that waitpid would.
 */
bool process_is_held_up(pid_t pid, int *status);
