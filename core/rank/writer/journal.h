/* Moves records from the rings into the rank's log, and keeps that within its size cap. */
#pragma once

#include "rank/writer/segment.h"
#include "store/spool.h"

/* Only the helper uses it. */
struct journal {
    struct segment segment;
    uint64_t max_size;
    uint32_t types; /* how many the segment defines */

    /* It counts blocks as soon as they are made, so it is saved only when all are written. */
    struct checkpoint checkpoint;
};

/* Makes the first segment. Close the journal even if this fails. */
int journal_open(struct journal *journal, struct trace *trace, uint64_t max_size);
void journal_close(struct journal *journal);

/* Writes all that the rings hold now. After a failure they still hold it. */
int journal_drain(struct journal *journal, const struct tick_scale *scale);

/* After a failure: the number of events, in blocks or in the rings, that no reader will find. */
uint64_t journal_count_unwritten(const struct journal *journal);
