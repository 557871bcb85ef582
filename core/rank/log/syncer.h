/* Syncs files on a thread of its own, so that a slow disk keeps no event from being seen. */
#pragma once

#include <pthread.h>

#include "base/common.h"

#define SYNCER_FILES 3

/* All calls come from the helper. */
struct syncer {
    pthread_t thread;
    _Atomic uint32_t stage; /* says which thread owns the rest */
    int fds[SYNCER_FILES];
    size_t count;
    int error;
};

int syncer_start(struct syncer *syncer);

/* Both wait for a sync that is under way. */
void syncer_wait(struct syncer *syncer);
void syncer_stop(struct syncer *syncer);

bool syncer_is_idle(const struct syncer *syncer);

/* Starts a sync on an idle syncer, which wakes the helper after. The files may close meanwhile. */
void syncer_ask(struct syncer *syncer, const int *fds, size_t count);

/* Returns true, once for each sync, when it has ended. The syncer is then idle. */
bool syncer_collect(struct syncer *syncer, int *error);
