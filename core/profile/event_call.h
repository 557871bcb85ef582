/*
 * What one event of another tool's file counts as in a profile. This is all that differs by format.
 */
#pragma once

#include "formats/line.h"
#include "formats/run.h"
#include "profile/profile.h"
#include "symbols/place.h"

#define NO_DESTINATION (-1)

enum event_role {
    EVENT_IGNORED,
    EVENT_CALL,
    EVENT_WAIT,     /* a call whose time is spent waiting for other ranks */
    EVENT_PROFILED, /* no call: it spans a time for which the profiler was on */
};

/* Zero it once, use it for event after event, and free it. */
struct event_call {
    enum event_role role;
    struct buffer name, site;
    int64_t bytes;   /* or PROFILE_UNKNOWN */
    int destination; /* of a send: a rank or PROFILE_OTHER_PEERS; else NO_DESTINATION */
};

int event_call_read(struct event_call *call, enum format format, const struct line *line);
void event_call_free(struct event_call *call);

/* The user's line among the `frames` of a Flight Recorder entry. It sets `site` and `is_users`. */
void flight_recorder_place(struct json_span frames, struct place *place);
