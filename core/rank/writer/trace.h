/*
 * A rank's place in SOURCE: its run's folder and its state file. Only the helper uses it.
 *
 * Ranks agree on a run without talking to each other. Each joins the latest run of its name and
 * launch in which its rank is still free, and else makes the next one: NAME, NAME~2, NAME~3.
 */
#pragma once

#include "rank/writer/launch.h"
#include "store/manifest.h"

struct trace {
    char path[PATH_MAX]; /* of the run's folder, absolute */
    int run;
    int fd;      /* the state file */
    bool shared; /* on a network filesystem */
    bool on_fuse;
    struct manifest manifest;
    struct state_file state; /* as it is, or is about to be, on disk */
};

/* Claims the rank, which readers do not see until trace_announce. */
int trace_claim(struct trace *trace, const struct launch *launch);

/* Removes the files of a trace that could not be started. */
void trace_abandon(struct trace *trace);
void trace_close(struct trace *trace);

/* Makes the rank visible. */
int trace_announce(struct trace *trace);

/* Writes the heartbeat as it stands. */
int trace_beat(struct trace *trace);

/* True only if it is sure. It costs a file server less than opening the control file does. */
bool trace_control_is_unchanged(const struct trace *trace);

/* Starts what was written to `fd` on its way to other hosts, which cannot see this one's cache. */
void trace_push(const struct trace *trace, int fd);

/* strerror for a negative errno from storage. */
const char *trace_strerror(int error);

/* Warns, once in a trace's life, that storage has failed. `error` is a negative errno. */
void trace_warn(int error);
