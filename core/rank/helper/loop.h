/*
 * What the helper thread does for one trace. It opens the trace; then, round after round, it drains
 * the rings, takes settings, watches for stalls and publishes heartbeats; and it closes the trace.
 */
#pragma once

#include "rank/log/clock.h"
#include "rank/log/log_writer.h"
#include "rank/relay/relay.h"
#include "rank/watch/watch.h"

/* Something that threads ask for by taking a number, and have once `served` has reached it. */
struct ticket_queue {
    _Atomic uint64_t asked;
    _Atomic uint64_t served;
    _Atomic int error;
    _Atomic uint64_t abandoned; /* the last number that a thread gave up waiting for */
};

/* Only the helper uses it. Set the first group of fields, and zero the rest. */
struct helper_loop {
    const struct launch *launch;
    struct ticket_queue *syncs, *publications;

    struct clock clock;
    struct tick_scale scale;
    struct trace trace;
    struct log_writer log;
    struct relay relay;
    struct watch watch;
    struct settings controlled; /* what the control file has set */
    bool wrote_events;          /* the last drain took all that the rings held */

    /* Times are the trace's uptime. */
    int64_t working_at; /* when writing last worked, or began to fail */
    int64_t control_at;
    int64_t checked_at;      /* when the rank's files were last seen not to have been emptied */
    uint64_t checked_events; /* how many the log had then */
};

/* Events are still off after it. If it fails, nothing is left to close. */
int helper_loop_open(struct helper_loop *loop);

/* Returns how long to sleep before the next round. */
int64_t helper_loop_step(struct helper_loop *loop);

int helper_loop_close(struct helper_loop *loop, enum writer_phase phase);
