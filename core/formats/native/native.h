/* What a run of FORMAT_RANKFS offers beyond struct run: ranks' snapshots, dumps and settings. */
#pragma once

#include "formats/source.h"
#include "store/crash.h"
#include "store/dumps.h"
#include "store/settings.h"
#include "store/state.h"

/* A rank's last published state. Reading it takes the same time however long the trace is. */
struct observation {
    enum rank_state state; /* RANK_ERROR only if the state file itself cannot be read */

    /* It is another host's, and has not been watched long enough to tell running from silent. */
    bool unproven;

    char host[72];
    int pid;
    uid_t owner; /* of its files: look up call sites with no more than this user's rights */
    gid_t group;
    int64_t progress_timeout; /* the one in force; 0 is off */

    /*
     * How long it had been waiting with no progress and the same snapshot, at its last heartbeat;
     * or 0. Above 0, the snapshot held still over at least two looks.
     */
    int64_t waited;
    bool stalled; /* at its last heartbeat */

    int64_t since_progress, since_call, since_processor; /* as in struct heartbeat */
    int64_t since_computing;

    int64_t uptime;         /* of its trace at that heartbeat */
    int64_t heartbeat_time; /* Unix nanoseconds on its own host's clock */
    bool exited;            /* dead: it called exit without closing its trace */
    struct death death;     /* dead: what rankfs-run saw, or zeros */
    struct snapshot snapshot;
};

/* Why the rank failed. Fills `crash` with zeros and returns false if nothing says that it did. */
bool native_crash(struct run *run, int rank, struct crash *crash);

/* Fills `observation`, whose snapshot the caller then frees. */
void native_observe(struct run *run, int rank, struct observation *observation);

/* The same, and fills a zeroed `profile` with its totals. The caller frees that too, either way. */
int native_observe_profile(struct run *run, int rank, struct observation *observation,
                           struct snapshot *profile);

/* How long an unproven rank takes to settle. A tool that looks only once waits this long. */
#define NATIVE_SETTLE_TIME (6 * SECOND)

/* Changes whenever the rank's FILE_DUMPS or FILE_STACKS does, and is 0 while it has none. */
uint64_t native_version(struct run *run, int rank, enum file_kind kind);
#define native_dumps_version(run, rank) native_version(run, rank, FILE_DUMPS)

/* As stacks_visit. */
int native_stacks(struct run *run, int rank, int (*visit)(struct snapshot *stacks, void *context),
                  void *context);

/* Opens, to read, the names that the ranks of `host` have stored. */
int native_open_names(struct run *run, const char *host);

/* As dumps_visit, with the host and the pid filled in. */
int native_dumps(struct run *run, int rank, dump_visitor *visit, void *context);

/*
 * Settings go to `run` while any of its ranks is live, and else are kept for the next run to start.
 * `run` is NULL where the source has no run yet.
 */

/* Returns -EINVAL for a bad value, and -EROFS where the source may not be written. */
int native_setting_write(struct source *source, struct run *run, enum setting setting,
                         const char *value);

/* Appends the value in force, without a newline. A dump has none. */
int native_setting_read(struct source *source, struct run *run, enum setting setting,
                        struct buffer *value);

/* What the run's control file sets, whether or not a rank still lives. The rest is unset. */
struct settings native_run_settings(struct run *run);

/* Appends the path, below the source's folder, that a write would change or create now. */
void native_setting_path(struct run *run, struct buffer *path);

/* Counts the live ranks, and those of them that have taken the last write. */
int native_settings_applied(struct run *run, int *applied, int *live);
