/* Says why a process may not be looked into, which setting is behind that, and what would work. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Appends a sentence on the process. Returns false, and appends nothing, if it may be read. */
bool refusal_explain(struct buffer *out, pid_t pid);
