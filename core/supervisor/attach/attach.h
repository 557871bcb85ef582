/* rankfs-run --attach: watches a job that was not started under rankfs, and prints a diagnosis. */
#pragma once

#include <sys/types.h>

/* Stands for all of the user's ranks on this host. */
#define ATTACH_ALL ((pid_t)0)

/* Returns the exit status, which is as for rankfs-cat --check. */
int attach_to(pid_t pid, const char *source);
