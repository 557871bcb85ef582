/*
 * What state a rank is in. An observation is one look at what the rank has published and at what
 * this host knows of its process, with the state that follows from those. It reads no events, so
 * it takes the same time however long the trace is.
 */
#pragma once

#include "formats/native/files.h"
#include "formats/run.h"
#include "host/spools.h"

struct observation {
    enum rank_state state; /* RANK_ERROR only if its state itself cannot be read */
    bool unproven;   /* another host's, and not watched long enough to tell running from silent */
    int64_t silence; /* at least this long has passed since its last heartbeat */

    int error; /* as from state_read; then only `version` and the last segment are known */
    uint32_t version;
    uint64_t trace;
    struct heartbeat heartbeat;
    struct seal seal; /* zeros unless `sealed` */
    uint64_t dropped;
    bool sealed;
    bool lacks_crash;   /* as in struct state */
    bool settled;       /* its log holds all that it ever will */
    char process_state; /* as from proc_state; '?' on another host */
    enum liveness liveness;
    int pid;
    char host[72];
    uid_t owner; /* of its files: look up call sites with no more than this user's rights */
    gid_t group;
    struct last_look look; /* at the file that has its state */
};

#define OBSERVATION_OF_NOTHING ((struct observation){.state = RANK_MISSING, .error = -ENOENT})

#define SILENCE_LIMIT (5 * SECOND)

/*
 * Judges whether a heartbeat has stopped, from how it changes between looks. Hosts' clocks are
 * never compared: only how far each has moved. Zeroed, it has seen nothing. Times but `uptime` are
 * on the reader's monotonic clock.
 */
struct silence {
    uint64_t trace;
    int64_t uptime;    /* the writer's, at its last beat */
    int64_t beat_by;   /* that beat was no later than this */
    int64_t looked_at; /* 0 before the first look */
    bool has_beaten;
};

static inline void silence_note_look(struct silence *silence, int64_t uptime, int64_t now)
{
    if (!silence->looked_at) {
        silence->beat_by = now;
    } else if (uptime > silence->uptime) {
        /* After a long time with no look, a new beat may itself be old. Clocks drift a little. */
        int64_t elapsed = MIN(uptime - silence->uptime, now);
        int64_t latest = silence->beat_by + elapsed + elapsed / 1000;
        silence->beat_by = MIN(MAX(latest, silence->looked_at), now);
        silence->has_beaten = true;
    }
    silence->uptime = MAX(silence->uptime, uptime);
    silence->looked_at = now;
}

/* For how long, at least, there had been no beat at the last look. */
static inline int64_t silence_length(const struct silence *silence)
{
    return silence->looked_at - silence->beat_by;
}

/*
 * `silence` is what earlier looks at the rank have left. Appends the snapshot that goes with the
 * heartbeat to `snapshot`, unless that is NULL.
 */
void observation_take(struct observation *seen, const struct rank_files *files,
                      struct silence *silence, struct buffer *snapshot);

static inline bool observation_has_ended(const struct observation *seen)
{
    return !seen->error && seen->liveness == LIVENESS_ENDED;
}

/*
 * Fills zeroed `leftovers` with what an ended writer left in its spool, which is nothing if it has
 * been sealed since. Returns -ENOENT if the spool cannot be had from here.
 */
int observation_recover(const struct rank_files *files, const struct stored_file *log,
                        const struct header *log_header, struct leftovers *leftovers);
