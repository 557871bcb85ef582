#include "rank/log/syncer.h"

#include <fcntl.h>

#include "base/file.h"
#include "rank/guest/guest.h"
#include "rank/guest/wakeup.h"

enum stage {
    STOPPED,
    IDLE,
    ASKED,
    DONE,
};

static void *run_syncer(void *context)
{
    struct syncer *syncer = context;
    for (uint32_t stage; (stage = syncer->stage) != STOPPED;) {
        if (stage != ASKED) {
            futex_wait(&syncer->stage, stage, -1);
            continue;
        }
        syncer->error = 0;
        for (size_t i = 0; i < syncer->count; i++) {
            int error = file_sync(syncer->fds[i]);
            /* Some filesystems cannot sync a folder, and have no need to. */
            if (error && error != -EINVAL)
                syncer->error = error;
            file_close(&syncer->fds[i]);
        }
        syncer->stage = DONE;
        futex_wake(&syncer->stage);
        wakeup_helper();
    }
    return NULL;
}

int syncer_start(struct syncer *syncer)
{
    syncer->stage = IDLE;
    int error =
        guest_start_thread(&syncer->thread, "rankfs-sync", GUEST_STACK_SIZE, run_syncer, syncer);
    if (error)
        syncer->stage = STOPPED;
    return error;
}

void syncer_wait(struct syncer *syncer)
{
    while (syncer->stage == ASKED)
        futex_wait(&syncer->stage, ASKED, -1);
}

void syncer_stop(struct syncer *syncer)
{
    if (syncer->stage == STOPPED)
        return;
    syncer_wait(syncer);
    syncer->stage = STOPPED;
    futex_wake(&syncer->stage);
    pthread_join(syncer->thread, NULL);
}

bool syncer_is_idle(const struct syncer *syncer)
{
    return syncer->stage == IDLE;
}

void syncer_ask(struct syncer *syncer, const int *fds, size_t count)
{
    syncer->count = count;
    for (size_t i = 0; i < count; i++)
        syncer->fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 0);
    syncer->stage = ASKED;
    futex_wake(&syncer->stage);
}

bool syncer_collect(struct syncer *syncer, int *error)
{
    if (syncer->stage != DONE)
        return false;
    *error = syncer->error;
    syncer->stage = IDLE;
    return true;
}
