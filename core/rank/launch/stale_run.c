#include "rank/launch/stale_run.h"

#include "base/file.h"
#include "base/proc.h"
#include "host/host.h"
#include "rank/launch/process.h"
#include "store/run_folder.h"
#include "store/state.h"

/* A run in which no rank lives takes no more ranks once it has been still for this long. */
#define JOINING_TIME (60 * SECOND)

/* A live rank's heartbeat is written at least this often. */
#define SILENCE (5 * SECOND)

/* By how much the times of files and of a process's start may be off. */
#define CLOCK_STEP (20 * MILLISECOND)

#define RANKS_SAMPLED 16

/* One look at a run. All times are on its filesystem's clock. */
struct look {
    int run;
    int64_t now;
    int64_t process_start;

    int sampled, alive, dead, undecided; /* ranks */
};

/* An empty file may be the claim of another rank that is asking the same question. */
static int is_recent(const char *name, void *context)
{
    const struct look *look = context;
    struct stat status;
    return !fstatat(look->run, name, &status, AT_SYMLINK_NOFOLLOW) && status.st_size &&
           time_from_timespec(status.st_mtim) > look->now - JOINING_TIME;
}

/* A rank's heartbeats may go to its host's file, which some live rank of that host rewrites. */
static int64_t last_written(int run, const struct state *state)
{
    struct stat host = {0};
    uint64_t relay = state->file.identity.relay;
    int fd = relay ? run_file_open(run, HOST_FILE(FILE_BEATS, relay), O_RDONLY, &host) : -1;
    file_close(&fd);
    return MAX(time_from_timespec(state->status.st_mtim), time_from_timespec(host.st_mtim));
}

static void count_rank(struct look *look, const struct state *state)
{
    int64_t written = last_written(look->run, state);
    bool local = state->file.identity.host_id == host_describe().id;
    int letter = local ? proc_state(state->file.identity.pid) : '?';
    if (state->sealed || state->file.heartbeat.phase == WRITER_EXITED || !letter || letter == 'Z' ||
        written < look->now - SILENCE)
        look->dead++;
    else if (local || written > look->process_start)
        look->alive++;
    else
        look->undecided++;
}

/* Returns true once enough is known. */
static int sample_rank(int rank, void *context)
{
    struct look *look = context;
    struct state state;
    if (state_load(look->run, rank, &state))
        return false;
    if (state.file.heartbeat.phase != WRITER_CLOSED)
        count_rank(look, &state);
    return ++look->sampled == RANKS_SAMPLED || look->alive;
}

/* A launch is started again only when all of its ranks have ended, so one live rank settles it. */
static bool has_ended(struct look look, const struct launch_identity *launch)
{
    int64_t began = time_now(CLOCK_MONOTONIC);
    for (int64_t waited = 0;; waited = time_now(CLOCK_MONOTONIC) - began) {
        struct look next = look;
        next.now += waited;
        run_folder_each_rank(look.run, sample_rank, &next);
        if (next.alive)
            return false;
        if (!next.undecided || waited > SILENCE)
            return next.dead || next.undecided || (next.sampled && launch->ranks_meet) ||
                   !file_list(look.run, is_recent, &next);
        struct timespec pause = time_to_timespec(100 * MILLISECOND);
        nanosleep(&pause, NULL);
    }
}

bool stale_run_check(int run, const struct launch_identity *launch, int64_t now)
{
    struct look look = {.run = run, .now = now};
    if (!launch->id)
        return !file_list(run, is_recent, &look);
    if (!launch->id_recurs)
        return false;

    /* No earlier launch can have made its run after this process began. */
    struct stat manifest;
    look.process_start = now - process_age() + CLOCK_STEP;
    if (!fstatat(run, run_file_name(RUN_FILE(FILE_MANIFEST)).text, &manifest,
                 AT_SYMLINK_NOFOLLOW) &&
        time_from_timespec(manifest.st_mtim) > look.process_start)
        return false;
    return has_ended(look, launch);
}
