/* Takes what the model needs from one rank's snapshot, which can then be freed. */
#pragma once

#include "diagnosis/model/job.h"
#include "formats/native/native.h"
#include "stacks/sites.h"

/* Start it zeroed but for `job`, whose size must be set. */
struct snapshot_reader {
    struct job *job;
    struct site_finder finder;
    struct buffer groups, sites; /* by row, of the snapshot being read */
    bool is_hung;                /* so that no straggler test will follow */
};

/* Adds ranks in rising order. `crash` may be zeros. */
int snapshot_reader_add(struct snapshot_reader *reader, int rank, const struct observation *seen,
                        const struct snapshot *snapshot, const struct crash *crash);

void snapshot_reader_close(struct snapshot_reader *reader);
