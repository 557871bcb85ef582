/* A run of FORMAT_RANKFS: a folder in the source, and the ranks that have been looked at. */
#pragma once

#include "formats/native/native.h"
#include "store/manifest.h"

struct native_run {
    struct run run;
    struct rank_files files; /* of any rank */
    struct manifest manifest;

    pthread_mutex_t mutex; /* guards the rest, and is not held for any I/O */
    void *ranks;           /* a tsearch tree; a rank stays until the run is destroyed */
    struct buffer listed;  /* of int: the ranks whose names the folder had, in order */
    struct stamp stamp;    /* of the folder then */
};

/* The run is in `source`'s folder `name`; with `is_source`, it is that folder itself. */
int native_run_create(int source, const char *name, bool is_source, const struct manifest *manifest,
                      struct run **created);

static inline struct native_run *native_run_of(struct run *run)
{
    return CONTAINER_OF(run, struct native_run, run);
}
