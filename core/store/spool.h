/*
 * A spool is the file behind a writer's rings. Being a shared mapping, it outlives the writer.
 *
 * The writer holds a lock on it for as long as it lives. Once that is free, spool_recover turns
 * what is left in the rings into the blocks that follow the log. It always gives the same bytes, so
 * a mount can show them before anyone has sealed them into the log.
 */
#pragma once

#include <limits.h>

#include "store/events.h"
#include "store/state.h"

#define RING_LIMIT 256
#define SPOOL_RINGS (64 << 10) /* the offset of the first; a multiple of any page size */

/*
 * A moment at which the log and the rings agreed. Blocks written since carry their own cursors.
 * It is a part, and grows as part.h says.
 */
struct checkpoint {
    uint64_t checksum;
    uint64_t sequence;
    uint32_t segment;
    uint32_t rings;
    uint64_t written; /* bytes of that segment */
    uint64_t events;  /* in all segments, with those that gaps stand for */
    struct tick_scale scale;
    struct ring_cursor cursors[RING_LIMIT]; /* version 1 ends with the last that is in use */

    uint32_t lap;                     /* the words in one lap of a ring */
    uint32_t gap_type;                /* 0 until a ring may be overwritten */
    uint64_t ring_events[RING_LIMIT]; /* how many each ring had before its cursor */
};

/* It begins the spool. Zeros follow it up to the checkpoints, so it can grow at its end. */
struct spool_head {
    struct header header;
    uint64_t host_id;
    _Atomic uint64_t sequence; /* of the checkpoint in force; two places take them in turn */
    char run_path[PATH_MAX];
    struct rank_slot slot; /* from format 3 */
};

/* Checks nothing. What the file lacks is zeros, and the path always ends. */
int spool_read_head(int spool, struct spool_head *head);

/* The stretch of a ring from its cursor to `end`. */
struct ring_span checkpoint_span(const struct checkpoint *checkpoint, uint32_t ring,
                                 const struct ring_memory *memory, uint64_t end);

static inline uint64_t spool_ring_offset(uint32_t ring, uint64_t lap)
{
    return SPOOL_RINGS + ring * (lap + RING_SLACK_WORDS) * sizeof(uint64_t);
}

/* For the writer, which has mapped the first SPOOL_RINGS bytes at `head`. */
void spool_save_checkpoint(struct spool_head *head, struct checkpoint *checkpoint);

struct leftovers {
    struct buffer blocks;
    uint64_t offset; /* where in the log they belong */
    uint64_t dropped;
    bool lost; /* the spool is damaged, or the log has lost its end: `blocks` stop short */
};

/* Fills zeroed `leftovers` for the last segment, which is open as `log`. */
int spool_recover(int spool, const struct stored_file *log, const struct header *log_header,
                  struct leftovers *leftovers);
