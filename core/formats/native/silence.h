/*
 * Judges whether a heartbeat has stopped, from how it changes between looks. Hosts' clocks are
 * never compared: only how far each has moved.
 */
#pragma once

#include "base/common.h"

#define SILENCE_LIMIT (5 * SECOND)

/* Zeroed, it has seen nothing. Times but `uptime` are on the reader's monotonic clock. */
struct silence {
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
