/* A rank's place in SOURCE: its run's folder and its slot there. Only the helper uses it. */
#pragma once

#include "rank/launch/launch.h"
#include "store/manifest.h"

struct trace {
    char path[PATH_MAX]; /* of the run's folder, absolute */
    int run;
    struct rank_store store;
    bool shared; /* on a network filesystem */
    bool on_fuse;
    int64_t write_interval; /* for how long events may wait for their write; 0 in a small job */
    struct manifest manifest;
    struct state_file state;     /* as it is, or is about to be, on disk */
    bool has_unwritten_snapshot; /* one that is newer than the stored one */
    struct buffer unwritten_snapshot;

    /* What keeps the lock on a local state: a mapping, or where none would, a descriptor. */
    void *lock_mapping;
    int lock_holder;
};

/* Claims the rank, which readers do not see until trace_announce. */
int trace_claim(struct trace *trace, const struct launch *launch);

/* Takes back a trace that could not be started. */
void trace_abandon(struct trace *trace);
void trace_close(struct trace *trace);

/* Makes the rank visible. */
int trace_announce(struct trace *trace);

/* Takes over an encoded snapshot, to go with the next heartbeat. */
void trace_set_snapshot(struct trace *trace, struct buffer *snapshot);

/* Writes the heartbeat as it stands, after its snapshot. */
int trace_beat(struct trace *trace);

/* The size of the control file, past every cache; or -1. */
int64_t trace_control_size(const struct trace *trace);

/* Whether its host's file is still in the folder. If not, warns once. */
bool trace_exists(const struct trace *trace);

/* Whether someone has emptied or deleted that file. */
bool trace_is_gone(const struct trace *trace);

/* Writes a state that someone has emptied anew, with no snapshot. */
int trace_restore(struct trace *trace);

/* Starts what was written to `fd` on its way to other hosts, which cannot see this one's cache. */
void trace_push(const struct trace *trace, int fd);

/* strerror for a negative errno from storage. */
const char *trace_strerror(int error);

/* Warns, once in a trace's life, that storage has failed. `error` is a negative errno. */
void trace_warn(int error);

/* Warns, once too, that the rank's files have been emptied. */
void trace_warn_emptied(void);
