/*
 * A segment is the stream of lines that one of a rank's log files holds.
 *
 * It shows the longest prefix of valid blocks, and after them what a dead writer left in its spool.
 * Once the file no longer has what was shown, the segment is retired: it stops growing, and its
 * rank makes another.
 */
#pragma once

#include "formats/native/index.h"
#include "formats/native/observation.h"

enum segment_fault {
    SEGMENT_SOUND,
    SEGMENT_BEHIND,   /* its writer has written more than this host can see yet */
    SEGMENT_UNSEALED, /* its dead writer's spool is out of reach */
    SEGMENT_LOST_END, /* the last events of its dead writer, which were not synced, are gone */
    SEGMENT_DAMAGED,
    SEGMENT_UNREADABLE,
};

struct segment_summary {
    uint64_t first_event;
    uint64_t events;
    uint64_t skipped; /* the events that its gaps stand for */
    uint64_t repaired;
    uint64_t dropped; /* as the spool tells */
    enum segment_fault fault;
    int error;        /* if unreadable */
    uint32_t version; /* if unreadable */
    uint64_t log_size;
};

struct segment {
    struct stream stream;
    struct rank_files files;
    uint32_t number;
    uint64_t trace; /* 0 if the state did not tell */
    atomic_bool retired;
    atomic_bool was_read; /* it has shown something, and so might need retiring */

    pthread_mutex_t mutex; /* guards the rest */
    struct header header;  /* fixed once `index` has a block */
    struct index index;
    struct log_summary counts;  /* as of the last update; they may reach past the index */
    struct leftovers leftovers; /* fixed once `recovered` */
    bool recovered;
    bool final;
    bool seen_live;
    bool lacks_writer; /* its rank's state cannot be read, so nothing says where it should end */
    int64_t behind_since;
    struct stamp stamp;    /* of the log when last read; zeros until then */
    struct last_look look; /* once final */
    enum segment_fault fault;
    int error;
    unsigned pins;
    struct stored_file *pinned_log; /* while there are pins */
    char run[];                     /* what `files` points to */
};

/* Reads nothing. Returns NULL if memory ran out. */
struct segment *segment_create(const struct rank_files *files, uint32_t number, uint64_t trace);

/*
 * Catches up with the log, and fills `summary`. `seen` is a look that has just been taken, or
 * NULL. With no `summary` it only finds out whether the segment is retired, and is always quick.
 * A long log that nobody has read is counted from its writer's summary, and so is not checked.
 */
void segment_update(struct segment *segment, const struct observation *seen,
                    struct segment_summary *summary);

/* How far an update goes. */
enum segment_depth {
    DEPTH_CHECK,   /* whether what has been shown is still there */
    DEPTH_COUNT,   /* how many events there are */
    DEPTH_MEASURE, /* how long their text is */
};

/* For the segment's stream, which holds the mutex. */
void segment_update_locked(struct segment *segment, const struct observation *seen,
                           enum segment_depth depth);
bool segment_renew_look(struct segment *segment);
