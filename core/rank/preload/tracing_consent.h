/*
 * Names rankfs-run as the process that may read this one, which Yama requires on many systems.
 *
 * A process can name only one. MPI libraries name everyone, so that ranks can copy from each
 * other's memory. That admits rankfs-run too and must stand, so the program's own choice is never
 * replaced.
 */
#pragma once

#include <sys/types.h>

/* It is safe in a signal handler. */
void tracing_consent_give(pid_t supervisor);
