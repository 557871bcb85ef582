/* A run's manifest: what its first rank says about the launch. It never changes. */
#pragma once

#include "store/header.h"
#include "store/settings.h"

#define MANIFEST_OWN_SIZE 1024

/* A part: see part.h for how it grows. */
struct manifest {
    uint64_t checksum;
    uint64_t order;  /* greater for a newer run: the time of its making, or in format 1 a count */
    uint64_t launch; /* a hash of what the launcher tells all of its ranks alike, or 0 */
    int32_t size;    /* 0 if unknown */

    /* The settings that were kept for this run. Use the two calls below. */
    int32_t trace_level; /* these two are -1 if not set */
    int64_t progress_timeout;
    int64_t record; /* these two are one more than their value, and so 0 if not set */
    int64_t abort_after;

    int64_t started; /* Unix time on the first rank's host */

    /* That rank's command line, quoted as for a shell. One that is cut short ends in "...". */
    char command[1024];

    int64_t abort_busy_after; /* kept as `abort_after` is */

    /* For a launch of 0: hashes of its batch job, and of the first rank's parent. */
    uint64_t batch_job;
    uint64_t parent;

    uint64_t attached; /* 1 if the job was not traced, but watched by rankfs-run --attach */

    /* The installed code that is the user's, as symbols/owner.h takes it. */
    char own[MANIFEST_OWN_SIZE];

    /* Where a launcher may start the job again: a hash of what all those attempts have alike. */
    uint64_t series;
    int32_t restarts; /* as the first rank's launcher counts them */
    uint32_t unused;

    /* Where not every host counts them: how long that launcher and this attempt had run. */
    int64_t launcher_age, attempt_age;

    uint64_t is_by_host; /* 1 from format 3, where a host's ranks share a file */
};

void manifest_keep_settings(struct manifest *manifest, struct settings kept);
struct settings manifest_kept_settings(const struct manifest *manifest);

/* Makes it in the folder `run`. */
int manifest_write(int run, struct manifest manifest);

/*
 * Reads that of the run `name` in the folder `source`. Returns -ENOENT if that is not a run, or
 * fails as header_check does.
 */
int manifest_read(int source, const char *name, struct manifest *manifest);
