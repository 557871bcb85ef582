#include "rank/helper/helper.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/file.h"
#include "protocol/channel.h"
#include "rank/api/recorder.h"
#include "rank/guest/guest.h"
#include "rank/guest/heap.h"
#include "rank/guest/wakeup.h"
#include "rank/helper/duties.h"
#include "store/seal.h"

#define START_PATIENCE (15 * SECOND)
#define STOP_PATIENCE (20 * SECOND)
#define SYNC_PATIENCE (30 * SECOND)
#define PUBLISH_PATIENCE (2 * SECOND)

enum stage {
    ABSENT,
    STARTING,
    RUNNING,
    ENDED, /* but not yet joined */
};

/* What the helper and the program's threads share. */
static struct shared {
    pthread_t thread;
    struct launch launch; /* fixed while the helper runs */
    _Atomic enum stage stage;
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
    struct duties duties = {
        .launch = &shared.launch,
        .syncs = &shared.syncs,
        .publications = &shared.publications,
    };
    int error = duties_open(&duties);
    if (!error) {
        if (shared.phase == WRITER_OPEN)
            recorder_set_level(duties.trace.state.heartbeat.trace_level);
        shared.stage = RUNNING;
        wakeup_program();
        for (uint32_t wakeups = wakeup_count(); shared.phase == WRITER_OPEN;
             wakeups = wakeup_count())
            wakeup_sleep(wakeups, duties_do_round(&duties));
        error = duties_close(&duties, shared.phase);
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

int helper_start(const struct launch *launch)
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

int helper_stop(enum writer_phase phase)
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

int helper_sync(void)
{
    int error = wait_in(&shared.syncs, SYNC_PATIENCE);
    if (error == -ETIMEDOUT)
        trace_warn(error);
    return error;
}

void helper_publish(void)
{
    wait_in(&shared.publications, PUBLISH_PATIENCE);
}

void helper_forget_after_fork(void)
{
    shared.stage = ABSENT;
}
