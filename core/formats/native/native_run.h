/* A run of FORMAT_RANKFS: a folder in the source, and the ranks that have been looked at. */
#pragma once

#include "formats/native/native.h"
#include "formats/native/roster.h"
#include "store/manifest.h"

struct native_run {
    struct run run;
    struct rank_files files; /* of any rank */
    struct manifest manifest;

    pthread_mutex_t mutex; /* guards the rest, and is not held for any I/O */
    void *ranks;           /* a tsearch tree; a rank stays until the run is destroyed */
    struct roster roster;
    struct stamp stamp; /* of the folder, when that was taken */
    int64_t listed_at;  /* when the taking began, on the monotonic clock */
    int64_t rests_until;
};

/* The run is in `source`'s folder `name`; with `is_source`, it is that folder itself. */
int native_run_create(int source, const char *name, bool is_source, const struct manifest *manifest,
                      struct run **created);

/* These three are for a pass, and go by the ranks that were last listed. */
bool native_run_slot(struct native_run *run, int rank, struct rank_slot *slot);
void native_run_status(struct native_run *run, struct rank_slot slot, struct rank_status *status);
void native_run_observe(struct native_run *run, struct rank_slot slot, struct observation *seen,
                        struct buffer *snapshot);

/* Decodes what that has appended, into empty snapshots. `profile` may be NULL. */
int native_decode(const struct buffer *encoded, struct observation *seen, struct snapshot *snapshot,
                  struct snapshot *profile);

/* Whether ranks that were last listed may yet be hidden by others, with no change to the folder. */
bool native_run_is_changing(struct native_run *run);

static inline struct native_run *native_run_of(struct run *run)
{
    return CONTAINER_OF(run, struct native_run, run);
}
