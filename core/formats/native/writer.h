/* What a rank's state file, and this host, say about the process that writes its trace. */
#pragma once

#include "formats/native/files.h"
#include "host/spools.h"

struct writer {
    int error; /* as from state_read; then only `version` is known */
    uint32_t version;
    uint64_t trace;
    struct heartbeat heartbeat;
    struct seal seal;
    uint64_t dropped;
    bool sealed;
    bool settled; /* its log holds all that it ever will */
    enum liveness liveness;
    char process_state; /* as from proc_state; '?' on another host */
    int pid;
    char host[72];
    uid_t owner;
    gid_t group;
    struct last_look look; /* at the state file */
};

/* Appends the snapshot that goes with the heartbeat to `snapshot`, unless that is NULL. */
void writer_look(const struct rank_files *files, struct writer *writer, struct buffer *snapshot);

static inline bool writer_has_ended(const struct writer *writer)
{
    return !writer->error && writer->liveness == LIVENESS_ENDED;
}

/*
 * Fills zeroed `leftovers` with what an ended writer left in its spool, which is nothing if it has
 * been sealed since. Returns -ENOENT if the spool cannot be had from here.
 */
int writer_recover(const struct rank_files *files, int log, const struct header *log_header,
                   struct leftovers *leftovers);
