/* What one entry of a Flight Recorder dump says. */
#pragma once

#include "symbols/place.h"
#include "json/walk.h"

enum flight_entry_kind {
    ENTRY_COLLECTIVE,
    ENTRY_SEND,
    ENTRY_RECEIVE,
    ENTRY_BATCH, /* closes a batch of the entries before it, and alone tells whether they ended */
};

/* Its spans point into the entry, and its text has no quotes. */
struct flight_entry {
    enum flight_entry_kind kind;
    struct json_span call;  /* "nccl:send", or absent */
    struct json_span group; /* its name, which all members share */
    struct json_span group_description;
    int64_t record;      /* its number among all that this rank has recorded, from 0 */
    int64_t group_place; /* among the groups of this rank */
    int64_t sequence;    /* of the group's collectives */
    int64_t message_sequence;
    int64_t peer; /* its rank in the group, or -1 */
    bool started, completed;
    bool retired; /* the backend has let go of it, which it also does after a failure */
    int64_t created, completion, timeout; /* in nanoseconds; 0 if it does not say */
    struct json_span input_shapes, input_types, output_shapes; /* as tensors.h takes them */
    struct json_span frames;
};

/* Returns false if it is no entry that can be placed in a group. */
bool flight_entry_parse(struct flight_entry *entry, struct json_span args);

/* The user's line among its frames. It sets `site` and `is_users`. */
void flight_entry_place(const struct flight_entry *entry, struct place *place);
