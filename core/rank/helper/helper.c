/*
 * Opens and closes the one trace of a process, and sees it through fork and exit. That starts and
 * stops the helper: the thread that does all of a rank's writing, as loop.h describes. It takes no
 * signals and never calls MPI.
 *
 * These calls come from the program's threads. Each gives up with -ETIMEDOUT if storage hangs.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "host/seal.h"
#include "protocol/channel.h"
#include "rank/api/recorder.h"
#include "rank/api/requests.h"
#include "rank/guest/guest.h"
#include "rank/guest/heap.h"
#include "rank/guest/wakeup.h"
#include "rank/helper/loop.h"
#include "rank/log/rings.h"
#include "rank/log/types.h"
#include "rank/watch/lifetime.h"
#include "rank/watch/runtimes.h"
#include "rank/watch/watch.h"

#define START_PATIENCE (15 * SECOND)
#define STOP_PATIENCE (20 * SECOND)
#define SYNC_PATIENCE (30 * SECOND)
#define PUBLISH_PATIENCE (2 * SECOND)

enum helper_stage {
    ABSENT,
    STARTING,
    RUNNING,
    ENDED, /* but not yet joined */
};

/* What the helper and the program's threads share. */
static struct helper_shared {
    pthread_t thread;
    struct launch launch; /* fixed while the helper runs */
    _Atomic enum helper_stage stage;
    _Atomic int result;
    _Atomic enum writer_phase phase; /* the one that is wanted */
    struct ticket_queue syncs, publications;
} shared;

static void *seal_orphans_on_host(void *path)
{
    guest_separate_descriptors();
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        seal_orphans(folder);
    file_close(&folder);
    free(path);
    return NULL;
}

/* On a thread of its own, because their runs may be on a filesystem that hangs. */
static void start_sealing_orphans(void)
{
    pthread_t thread;
    char *path = heap_allocate(sizeof(shared.launch.spool_folder));
    if (path)
        memcpy(path, shared.launch.spool_folder, sizeof(shared.launch.spool_folder));
    if (path &&
        !guest_start_thread(&thread, "rankfs-seal", GUEST_STACK_SIZE, seal_orphans_on_host, path))
        pthread_detach(thread);
    else
        free(path);
}

static void *run_helper(void *unused)
{
    (void)unused;
    guest_separate_descriptors();
    struct helper_loop loop = {
        .launch = &shared.launch,
        .syncs = &shared.syncs,
        .publications = &shared.publications,
    };
    int error = helper_loop_open(&loop);
    if (!error) {
        if (shared.phase == WRITER_OPEN)
            recorder_set_level(loop.trace.state.heartbeat.trace_level);
        shared.stage = RUNNING;
        wakeup_program();
        for (uint32_t wakeups = wakeup_count(); shared.phase == WRITER_OPEN;
             wakeups = wakeup_count())
            wakeup_sleep(wakeups, helper_loop_step(&loop));
        error = helper_loop_close(&loop, shared.phase);
    }
    shared.result = error;
    shared.stage = ENDED;
    wakeup_program();
    return NULL;
}

static int join_helper(void)
{
    pthread_join(shared.thread, NULL);
    shared.stage = ABSENT;
    return shared.result;
}

/* It must not overlap with helper_stop. */
static int helper_start(const struct launch *launch)
{
    if (shared.stage == ENDED)
        join_helper();
    if (shared.stage != ABSENT)
        return -EBUSY;
    clock_choose();
    shared.launch = *launch;
    shared.phase = WRITER_OPEN;
    shared.syncs.abandoned = shared.publications.abandoned = 0;
    shared.stage = STARTING;
    struct patience patience = patience_start(START_PATIENCE);
    int error = guest_prepare_threads();
    if (!error)
        error = guest_start_thread(&shared.thread, "rankfs", GUEST_STACK_SIZE, run_helper, NULL);
    if (error) {
        shared.stage = ABSENT;
        channel_tell(launch->notify, NOTICE_NO_TRACE);
        return error;
    }
    while (shared.stage == STARTING) {
        if (!patience_wait(&patience)) {
            shared.phase = WRITER_EXITED;
            wakeup_helper();
            return -ETIMEDOUT;
        }
    }
    if (shared.stage != RUNNING)
        return join_helper();
    start_sealing_orphans();
    return 0;
}

static int helper_stop(enum writer_phase phase)
{
    struct patience patience = patience_start(STOP_PATIENCE);
    recorder_set_level(RECORDER_CLOSED);
    shared.phase = phase;
    wakeup_helper();
    while (shared.stage == RUNNING) {
        if (!patience_wait(&patience)) {
            trace_warn(-ETIMEDOUT);
            return -ETIMEDOUT;
        }
    }
    return join_helper();
}

static int wait_in(struct ticket_queue *queue, int64_t duration)
{
    struct patience patience = patience_start(duration);
    if (queue->abandoned > queue->served)
        return -ETIMEDOUT; /* or a program that asks in a loop would crawl */
    uint64_t ticket = ++queue->asked;
    wakeup_helper();
    while (queue->served < ticket) {
        if (shared.stage != RUNNING)
            return shared.result;
        if (!patience_wait(&patience)) {
            queue->abandoned = ticket;
            return -ETIMEDOUT;
        }
    }
    return queue->error;
}

static int helper_sync(void)
{
    int error = wait_in(&shared.syncs, SYNC_PATIENCE);
    if (error == -ETIMEDOUT)
        trace_warn(error);
    return error;
}

static void helper_publish(void)
{
    wait_in(&shared.publications, PUBLISH_PATIENCE);
}

/* The trace stays open until all who opened it have closed it. */
enum owner {
    OWNER_PROGRAM = 1 << 0,
    OWNER_RUNTIME = 1 << 1,
    OWNER_PROCESS = 1 << 2, /* under rankfs-run, it joins a runtime, and stays until its exit */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next three */
static unsigned owners;
static unsigned runtime_count; /* how many OWNER_RUNTIME stands for */
static pid_t opener;

static void forget_after_fork(void)
{
    pthread_mutex_init(&mutex, NULL);
    owners = runtime_count = 0;
    runtimes_forget_after_fork();
    recorder_forget_after_fork();
    rings_forget_after_fork();
    requests_forget_after_fork();
    types_unlock_after_fork();
    shared.stage = ABSENT;
    guest_forget_after_fork();
    watch_resume();
}

static void prepare_process(void)
{
    pthread_atfork(watch_pause, watch_resume, forget_after_fork);
}

static int start_trace(const char *dir, int rank, int size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static struct launch launch; /* too large for a small stack */
    pthread_once(&once, prepare_process);
    int error = launch_read(&launch, dir, rank, size);
    if (error)
        return error;
    opener = getpid();
    guest_watch_for_last_thread();
    runtimes_clear();
    lifetime_begin(STAGE_WORKING, launch.launcher);
    error = helper_start(&launch);
    if (error == -ENOMEM)
        guest_warn("rank %d runs without a trace: too little memory or address space is left (see "
                   "ulimit -v)",
                   launch.rank);
    else if (error == -EAGAIN)
        guest_warn("rank %d runs without a trace: cannot start a thread (see ulimit -u and -v)",
                   launch.rank);
    else if (error)
        guest_warn("rank %d runs without a trace: cannot write in %s: %s", launch.rank,
                   launch.source, trace_strerror(error));
    return error;
}

static int stop_trace(void)
{
    int error = helper_stop(WRITER_CLOSED);
    recorder_release();
    requests_clear();
    owners = 0;
    return error;
}

/* After _exit nothing closes the trace, so rankfs-run seals it as it stands. */
static void note_exit(const struct exit_call *call)
{
    AS_GUEST;
    runtimes_note_exit();
    lifetime_note_exit(call);
    if (call->is_immediate && shared.stage == RUNNING)
        helper_publish();
}

/* A runtime gives its `observer`. */
static int open_for(enum owner owner, const struct observer *observer, const char *dir, int rank,
                    int size)
{
    AS_GUEST;
    pthread_mutex_lock(&mutex);
    if (owners == OWNER_PROCESS)
        stop_trace();
    int error = owners & owner & OWNER_PROGRAM ? -EALREADY
                : owners                       ? 0
                                               : start_trace(dir, rank, size);
    if (!error)
        owners |= owner;
    if (!error && observer) {
        runtimes_add(observer);
        runtime_count++;
        owners |= lifetime_follow_exit(note_exit) ? OWNER_PROCESS : 0;
    }
    pthread_mutex_unlock(&mutex);
    return error;
}

static int close_for(enum owner owner)
{
    AS_GUEST;
    int error = 0;
    pthread_mutex_lock(&mutex);
    bool is_last = owner == OWNER_PROGRAM || !runtime_count || !--runtime_count;
    if (owners == owner && is_last) {
        error = stop_trace();
    } else if (owners & owner) {
        bool has_finished = is_last && owners == (owner | OWNER_PROCESS);
        if (has_finished) {
            recorder_set_level(RECORDER_CLOSED);
            lifetime_finish();
        }
        helper_publish();
        if (!has_finished || owner == OWNER_PROGRAM)
            error = helper_sync();
    }
    if (is_last)
        owners &= ~(unsigned)owner;
    pthread_mutex_unlock(&mutex);
    return error;
}

/* exit may come from a signal handler that has interrupted an open or a close. */
__attribute__((destructor)) static void finish_at_exit(void)
{
    AS_GUEST;
    if (pthread_mutex_trylock(&mutex))
        return;
    if (owners && opener == getpid()) {
        runtimes_note_exit();
        helper_stop(owners == OWNER_PROCESS ? WRITER_CLOSED : WRITER_EXITED);
        owners = runtime_count = 0;
    }
    pthread_mutex_unlock(&mutex);
}

int rankfs_open(const char *dir, int rank, int size)
{
    return open_for(OWNER_PROGRAM, NULL, dir, rank, size);
}

int rankfs_close(void)
{
    return close_for(OWNER_PROGRAM);
}

int rankfs_sync(void)
{
    if (!recorder_is_open())
        return 0;
    AS_GUEST;
    return helper_sync();
}

int rankfs_runtime_open(int rank, int size, const struct observer *observer)
{
    return open_for(OWNER_RUNTIME, observer, NULL, rank, size);
}

int rankfs_runtime_open_early(const struct early_claim *claim)
{
    struct launch launch;
    int error = launch_read(&launch, NULL, -1, -1);
    if (error || !launch.identity.id)
        return error ?: -ENOENT;
    launch.early = *claim;
    lifetime_begin(STAGE_EARLY, 0);
    return helper_start(&launch);
}

int rankfs_runtime_close(void)
{
    return close_for(OWNER_RUNTIME);
}

void rankfs_runtime_end_run(void)
{
    AS_GUEST;
    pthread_mutex_lock(&mutex);
    if (owners == OWNER_PROCESS)
        stop_trace();
    pthread_mutex_unlock(&mutex);
}

void rankfs_runtime_publish(void)
{
    if (!recorder_is_open())
        return;
    AS_GUEST;
    helper_publish();
}
