/* The lines that PyTorch's calls make in a rank's file. rankfs-events(7) lists their keys. */
#pragma once

#include "rank/tracker/call.h"

/* The keys of an event. */
enum event_form {
    FORM_NEW_GROUP,
    FORM_BARRIER,
    FORM_COLLECTIVE,
    FORM_ROOTED,
    FORM_MESSAGE,
    FORM_WAIT,
};

struct event_type {
    const char *name;
    enum event_form form;
    rankfs_type begin, end, failed; /* defined when they are first needed */
};

/* `sequence` is the operation's place among this rank's collectives or messages in its group. */
void event_begin_operation(struct event_type *type, struct call *call,
                           const struct operation *operation, uint64_t sequence, int64_t request);
void event_end_operation(struct event_type *type, const struct call *call, bool failed);

/* A wait for `count` requests, of which `first` is the oldest. It is NULL for a GPU's. */
void event_begin_wait(struct call *call, const struct request *first, size_t count);

/* `source` is the rank that a receive from any rank has heard from, or negative. */
void event_end_wait(const struct call *call, bool failed, int source);

/* An operation of a backend that is not traced. `count` includes it. */
void event_unseen(const char *name, uint64_t count);
