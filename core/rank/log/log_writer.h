/* Moves records from the rings into the rank's log, and keeps that within its size cap. */
#pragma once

#include "rank/log/segment.h"
#include "store/spool.h"

/* Only the helper uses it. */
struct log_writer {
    struct segment_writer segment;
    uint64_t max_size;
    uint32_t types; /* how many the segment defines */

    /* It counts blocks as soon as they are made, so it is saved only when all are written. */
    struct checkpoint checkpoint;
    struct log_summary summary; /* likewise */

    int64_t drained_at;       /* when events were last written, by CLOCK_MONOTONIC */
    uint64_t counted_version; /* of the rings, when their unwritten events were last counted */
};

/* Makes the first segment. Close the log even if this fails. */
int log_writer_open(struct log_writer *log, struct trace *trace, uint64_t max_size);
void log_writer_close(struct log_writer *log);

/*
 * Writes the new types and, `with_events`, all that the rings hold now. They must then be
 * protected. After a failure they still hold it.
 */
int log_writer_drain(struct log_writer *log, const struct tick_scale *scale, bool with_events);

/*
 * Whether the rings' events should be written now. In a large job they wait for the trace's
 * write interval, or until a ring fills, so that the filesystem's load is set by their bytes.
 */
bool log_writer_is_due(const struct log_writer *log);

/*
 * Has the log define the type of a gap. Returns whether it does, so that rings may be overwritten.
 */
bool log_writer_allow_gaps(struct log_writer *log);

/* Deletes a log that someone has emptied, and begins its next segment. */
int log_writer_start_over(struct log_writer *log);

/* After a failure: the number of events, in blocks or in the rings, that the log lacks. */
uint64_t log_writer_count_unwritten(struct log_writer *log);

/*
 * Whether the heartbeat's counts of those, and of dropped events, are out of date, while the rings
 * are in memory. A kill would then leave nothing else to count them by.
 */
bool log_writer_has_untold_losses(const struct log_writer *log);

/* How the cap on a rank's size is divided among its files. */
struct size_cap {
    uint64_t log; /* both segments; 0 for no limit */
    uint64_t dumps;
    uint64_t snapshot; /* what a snapshot's pending requests may take */
};

/* `max_size` is 0 for no cap. */
struct size_cap size_cap_divide(uint64_t max_size);
