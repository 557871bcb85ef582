/*
 * How a rank tells whoever samples it how its latest steps ended.
 *
 * Whether a sample was taken in a step for which the rank was late is known only once that step's
 * wait is over. So the rank keeps the outcomes in a ring, which is read from outside. Both ends are
 * from one build, so nothing here is a stable format.
 */
#pragma once

#include "store/snapshot.h"

#define STEP_LOG_LENGTH 1024

/* It began where the one before it ended. */
struct logged_step {
    int64_t end;      /* on the monotonic clock; later than that of the one before */
    uint64_t outcome; /* enum step_outcome */
};

/* librankfs exports one of these under the name below. Step N is at N % STEP_LOG_LENGTH. */
struct step_log {
    /* What else a sampler must know of the trace that is open. */
    struct step_log_trace {
        int64_t began;  /* its first period, on the monotonic clock; or 0 */
        int32_t opener; /* the thread that opened it, as the process numbers it */
        int32_t is_at_level_0;

        /* Addresses of words that are 0 unless the opener is in a call, or in a loop of polls. */
        uint64_t call_word, polling_word;
    } trace;

    _Atomic uint64_t count;
    _Atomic bool is_being_written;
    struct logged_step steps[STEP_LOG_LENGTH];
};

#define STEP_LOG_LIBRARY "/librankfs.so"
#define STEP_LOG_SYMBOL "rankfs_runtime_steps"
