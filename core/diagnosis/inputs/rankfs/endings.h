/* Reads how a rank has failed or exited, and what it last did, into its member of the model. */
#pragma once

#include "diagnosis/model/job.h"
#include "formats/native/observation.h"
#include "store/crash.h"

/* All that a rank has left about its end. */
struct ending_records {
    const struct observation *seen;
    const struct crash *crash;
    const struct snapshot *snapshot;
    const struct snapshot_runtime *runtime; /* the row that speaks for the rank, or NULL */

    /* Gives the site of a row of `snapshot`. */
    const struct job_site *(*find_site)(const void *context, uint32_t row);
    const void *context;
};

/* The member's state, runtime and phase must be set. */
void endings_read(struct job *job, struct job_member *member, const struct ending_records *records);

/* Once all members have been added: gives each dead one the place of its last sample. */
int endings_read_last_samples(struct job *job);
