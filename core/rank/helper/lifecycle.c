/* Opening and closing the one trace of a process, and what fork and exit do to it. */
#include <unistd.h>

#include "rank/api/recorder.h"
#include "rank/api/requests.h"
#include "rank/guest/guest.h"
#include "rank/guest/last_thread.h"
#include "rank/helper/helper.h"
#include "rank/log/rings.h"
#include "rank/log/types.h"
#include "rank/watch/runtimes.h"
#include "rank/watch/watch.h"

/* The trace stays open until all who opened it have closed it. */
enum owner {
    OWNER_PROGRAM = 1 << 0,
    OWNER_RUNTIME = 1 << 1,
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
    helper_forget_after_fork();
    guest_forget_after_fork();
    last_thread_forget_after_fork();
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
    last_thread_watch();
    runtimes_clear();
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

/* A runtime gives its `observer`. */
static int open_for(enum owner owner, const struct observer *observer, const char *dir, int rank,
                    int size)
{
    AS_GUEST;
    pthread_mutex_lock(&mutex);
    int error = owners & owner & OWNER_PROGRAM ? -EALREADY
                : owners                       ? 0
                                               : start_trace(dir, rank, size);
    if (!error)
        owners |= owner;
    if (!error && observer) {
        runtimes_add(observer);
        runtime_count++;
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
        error = helper_stop(WRITER_CLOSED);
        recorder_release();
        requests_clear();
    } else if (owners & owner) {
        helper_publish();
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
        helper_stop(WRITER_EXITED);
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

int rankfs_runtime_close(void)
{
    return close_for(OWNER_RUNTIME);
}

void rankfs_runtime_publish(void)
{
    if (!recorder_is_open())
        return;
    AS_GUEST;
    helper_publish();
}
