/* rankfs --prune: removes old runs from a source. */
#pragma once

#include "base/common.h"

/* A run is removed only if it has ended and both limits allow it. */
struct prune_limits {
    uint64_t keep;      /* this many of the user's newest runs stay */
    int64_t older_than; /* and so do those that changed within this time */
    bool dry_run;
};

/* Reads an age such as 90s, 15m, 12h, 30d or 2w. Returns 0 or -EINVAL. */
int prune_parse_age(const char *text, int64_t *age);

/* Prints each run that it removes. Returns an exit status, and logs the cause of a failure. */
int prune_source(const char *path, const struct prune_limits *limits);
