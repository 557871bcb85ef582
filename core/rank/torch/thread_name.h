/* PyTorch's own threads are told from the program's by the names that it gives them. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>

static inline bool thread_name_begins(const char *prefix)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return !strncmp(name, prefix, strlen(prefix));
}
