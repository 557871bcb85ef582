/*
 * A rank's state: who its writer is, its heartbeat, and its last snapshot.
 *
 * It begins the rank's slot, or before format 3 is a file, and is rewritten in place. The identity,
 * the heartbeat and the seal are parts, which grow as part.h says. The last two lie within a sector
 * each. A new snapshot never overlaps the one that the heartbeat points to, so a writer may die at
 * any moment.
 */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "store/rank_store.h"
#include "store/settings.h"

#define SNAPSHOT_SIZE_LIMIT (64 << 20)

enum spool_home {
    SPOOL_IN_SOURCE, /* only in format version 1 */
    SPOOL_ON_HOST,
    SPOOL_IN_MEMORY, /* no file could be made, so a kill loses the last few milliseconds */
};

/* The file on which the writers of a host's file take their locks. */
enum lock_home {
    LOCKS_ON_HOST_FILE,
    LOCKS_BESIDE_SPOOL,      /* on the post file that `relay` names */
    LOCKS_IN_DEFAULT_FOLDER, /* the same, where the spool itself found no room there */
    LOCKS_ON_PROCESS,        /* on a file of its own in /proc, so no other rank shares its file */
};

/* Written once. */
struct identity {
    uint64_t checksum;
    uint64_t host_id;
    int32_t pid;
    uint32_t spool_home;
    char host[72];
    char spool_folder[352]; /* for SPOOL_ON_HOST */

    /* Version 1 ends here. */
    uint32_t locked; /* 1 if SOURCE is local, and the writer holds a lock on its state */

    /* Unless `relay` is 0, the beats of that number may have a newer one, at `relay_offset`. */
    uint32_t relay_offset;
    uint64_t relay;

    uint64_t boot; /* of its host */

    /* Version 2 ends here. */
    uint32_t lock_home; /* enum lock_home */
    uint32_t unused;
};

enum writer_phase {
    WRITER_OPEN,
    WRITER_CLOSED,
    WRITER_EXITED, /* the process ended in good order, but did not close its trace */

    /* A rank that rankfs-run has attached to has no writer and no log. */
    WRITER_ATTACHED, /* nothing of it is stored yet */
    WRITER_DETACHED, /* all is: `uptime` is for how long it was watched */
};

/* Where a rank is in its life. Only under rankfs-run does a trace go beyond the first. */
enum rank_stage {
    STAGE_WORKING,
    STAGE_EARLY,    /* it has yet to start its runtime, so its trace is provisional */
    STAGE_FINISHED, /* it has finished its runtime, and the trace will close when it exits */
};

/* What the start of one segment holds, so that a reader can count events without reading them. */
struct log_summary {
    uint64_t size; /* the bytes that it covers; 0 if there is no summary */
    uint64_t events;
    uint64_t skipped; /* the events that its gaps stand for */
    uint32_t segment;
    uint32_t needs_repair; /* 1 if some text in it does, so that only reading it gives all counts */
};

struct heartbeat {
    uint64_t checksum;
    int64_t uptime; /* since the trace was opened; it rises with every beat */
    int64_t time;   /* Unix nanoseconds */
    uint32_t phase; /* enum writer_phase */
    int32_t error;  /* the errno that keeps the log from being written, or 0 */

    uint32_t segment;
    int32_t trace_level;
    uint64_t written; /* bytes of that segment */
    uint64_t synced;
    uint64_t dropped;
    uint64_t control_offset; /* how much of the control file it has applied */
    int64_t progress_timeout;

    int64_t waited; /* with no progress and the same snapshot, over at least two looks; or 0 */
    uint32_t stalled;
    uint32_t snapshot_size;
    uint64_t snapshot_offset;
    uint64_t snapshot_checksum;

    /* Version 1 ends here. */
    int64_t abort_after;
    uint32_t record;          /* enum record_mode */
    uint8_t snapshot_relayed; /* 1 if the snapshot is with the host's beats */
    uint8_t emptied;          /* 1 if someone has emptied the log, and its events are lost */
    uint8_t stage;            /* enum rank_stage */
    uint8_t orphaned;         /* 1 if its launcher had gone when it came to exit */

    /* Each of these leaves out the time for which the rank was suspended. */
    int64_t since_progress;  /* no call has completed */
    int64_t since_call;      /* nor has the rank made one, or been in one */
    int64_t since_processor; /* nor has it computed */

    struct log_summary summaries[2]; /* of the last two segments, by their number modulo 2 */

    int64_t abort_busy_after; /* one more than its value, and so 0 if it is not set */

    /*
     * No call has completed, nor has the rank computed, though it may be in a call all the while.
     */
    int64_t since_computing;

    uint64_t unwritten; /* while there is an `error`, the events that only its rings have */

    int32_t exit_status; /* one more than the status that it is exiting with, or 0 */
    uint32_t unused;
};

/* The settings that the rank has in force. */
struct settings heartbeat_settings(const struct heartbeat *heartbeat);
void heartbeat_set_settings(struct heartbeat *heartbeat, struct settings settings);

/* How long the rank may go without progress before its job might be ended, or 0 for ever. */
int64_t heartbeat_abort_limit(const struct heartbeat *heartbeat);

/* Its progress timeout, or that limit if it is sooner: a job that is ended needs a verdict. */
int64_t heartbeat_timeout(const struct heartbeat *heartbeat);

/* The exit code of a rank that was seen to end, but not by its parent, which alone learns how. */
#define DEATH_STATUS_UNKNOWN (-1)

enum death_flag {
    DEATH_BY_SLURM = 1 << 0,     /* it was Slurm that sent the signal `forwarded` */
    DEATH_FAILED_LATER = 1 << 1, /* the rank failed only after the job was sent that signal */
};

/* How a writer that did not close its trace ended. */
struct death {
    int64_t time;      /* Unix nanoseconds when its parent saw it end, or 0 if nobody did */
    int32_t signal;    /* that killed it, or 0 */
    int32_t exit_code; /* if `time` is set and `signal` is not */
    int32_t forwarded; /* a signal that rankfs-run had passed on to it from outside, or 0 */
    uint32_t flags;    /* enum death_flag */
};

/* Written by whoever seals the rank; zeros until then. */
struct seal {
    uint64_t checksum;
    struct death death;
    uint64_t written; /* the final size of the last segment, all synced */
    uint64_t dropped;
    uint32_t lost; /* 1 if the spool was gone or damaged */
    uint32_t unused;

    /* Version 1 ends here. Add fields below, and not to struct death. */
};

/* The header and the parts, as they are in memory. */
struct state_file {
    struct header header;
    struct identity identity;
    struct heartbeat heartbeat;
    struct seal seal;
};

/* A state as read. */
struct state {
    struct state_file file;
    bool sealed;
    bool lacks_crash; /* its slot shows that there is none to look for */
    struct rank_slot slot;
    struct stat status; /* of the file that it is in */
};

/* Both fail as header_check does, or with -ENOTUNIQ for a slot that is contested. */
int state_read(struct rank_store *store, struct state *state);
int state_load(int run, struct rank_slot slot, struct state *state);

/*
 * On a network filesystem, the latest heartbeat of a live rank is in its host's beats. This takes
 * it from there, if it is newer than the one in `state`.
 */
void state_read_relayed(struct rank_store *store, struct state *state);

/* Does the same, and reads the snapshot that goes with `state`, renewing that if need be. */
int state_read_snapshot(struct rank_store *store, struct state *state, struct buffer *snapshot);

/* Writes all but the seal, and announces the slot. */
int state_create(struct rank_store *store, struct state_file *file);

int state_write_heartbeat(struct rank_store *store, struct state_file *file);
int state_write_seal(struct rank_store *store, struct state_file *file);

/* After the last heartbeat or a seal: syncs the file. */
int state_finish(struct rank_store *store);

/* Writes the snapshot and points the heartbeat at it. The caller writes the heartbeat next. */
int state_write_snapshot(struct rank_store *store, struct state_file *file,
                         const struct buffer *snapshot);

/* Whether the log holds all that it ever will, so that the spool has nothing to add. */
static inline bool state_is_settled(const struct state *state)
{
    const struct heartbeat *heartbeat = &state->file.heartbeat;
    return state->sealed || (heartbeat->phase != WRITER_OPEN && !heartbeat->error);
}
