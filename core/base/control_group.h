/* Reads the files of a process's control groups, in either version of them. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/common.h"

struct control_group {
    char folder[PATH_MAX];
    bool is_version_1;
};

/*
 * Calls `visit` with the process's group for `controller`, such as "memory", and then with each
 * above it, until it returns other than 0. In version 2, a group may lack the controller's files.
 */
int control_group_visit(pid_t pid, const char *controller,
                        int (*visit)(const struct control_group *group, void *context),
                        void *context);

/* The number after the first `label` in one of its files, where "" is the start; or -1. */
int64_t control_group_number(const struct control_group *group, const char *file,
                             const char *label);
