/*
 * The log file being written, and what it takes to get its bytes onto a disk.
 *
 * A network filesystem accepts a write into its client's cache, and may report only at the next
 * sync that it has lost it. There the bytes are kept until they are synced, and after any failure
 * they are written again through a new descriptor. A reader may have seen some of them, so it is
 * always the very same bytes at the same place.
 */
#pragma once

#include <pthread.h>

#include "rank/log/trace.h"
#include "store/stored_file.h"

#define SYNCER_FILES 3

/* Syncs files on a thread of its own, so that a slow disk keeps no event from being seen. */
struct syncer {
    pthread_t thread;
    _Atomic uint32_t stage; /* says which thread owns the rest */
    int fds[SYNCER_FILES];
    size_t count;
    int error;
};

/* Only the helper uses it. How much is written and synced stands in the trace's heartbeat. */
struct segment_writer {
    struct trace *trace;
    struct header header;
    struct stored_file file;

    struct buffer tail; /* the bytes from `tail_offset` on: append blocks here */
    uint64_t tail_offset;
    size_t tail_limit;

    int error; /* of the last write or sync, until that has been mended */
    int64_t failed_at;
    int64_t retry_delay;

    struct syncer syncer;
    bool findable;      /* the heartbeat that names it, and its name, have been synced */
    uint64_t sync_end;  /* what the last sync to be started covers */
    int64_t clean_at;   /* when it last had nothing to sync, or a sync began */
    uint64_t requested; /* the ticket of the last sync to be started */
    uint64_t served;    /* and of the last to end */
    int sync_error;
};

/* No file exists until segment_begin. Close it even if this fails. */
int segment_open(struct segment_writer *segment, struct trace *trace);
void segment_close(struct segment_writer *segment);

/* Makes a file that starts with `header` and `blocks`. The one before it must have been synced. */
int segment_begin(struct segment_writer *segment, const struct header *header,
                  const struct buffer *blocks);

static inline uint64_t segment_size(const struct segment_writer *segment)
{
    return segment->tail_offset + segment->tail.size;
}

/* Writes what has been appended. While storage keeps failing, it tries ever less often. */
int segment_write(struct segment_writer *segment);

/* Forgets what is yet to be written to a file that is of no more use. Begin another next. */
void segment_give_up(struct segment_writer *segment);

/* Has the next segment_write try, however often it has failed. */
void segment_hurry(struct segment_writer *segment);

/* Syncs what has been written, and waits for that. */
int segment_sync(struct segment_writer *segment);

/* Starts a sync in the background if one is due, or if `ticket` has not been served. */
void segment_keep_synced(struct segment_writer *segment, uint64_t ticket, int64_t now);
