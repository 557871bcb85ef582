/* The B and E events of MPI calls, whose args rankfs-events(7) describes. */
#pragma once

#include "rank/mpi/function.h"

/* The args that an event can have, in the order that they are shown. */
enum event_field {
    FIELD_PEER,
    FIELD_TAG,
    FIELD_BYTES,
    FIELD_COMM,
    FIELD_SOURCE,
    FIELD_RECV_TAG,
    FIELD_RECV_BYTES,
    FIELD_ROOT,
    FIELD_SEQUENCE,
    FIELD_FILENAME,
    FIELD_REQUEST,
    FIELD_CANCELLED,
    FIELD_COMPLETED,
    FIELD_REQUESTS,
    FIELD_NEWCOMM,
    FIELD_CODE,
    FIELD_ERROR,
    FIELD_COUNT
};

/* B events. The lone value's field says whether it is a number or text. */
void event_begin(struct call *call);
void event_begin_with(struct call *call, enum event_field field, rankfs_value value);
void event_begin_operation(struct call *call, const struct operation *operation);
void event_begin_message(struct call *call, const struct operation *message); /* a blocking one */
void event_begin_open(struct call *call, const struct operation *operation, const char *filename);
void event_begin_exchange(struct call *call, const struct operation *send,
                          const struct operation *receive);

/* E events, which are left out if the B event was. event_end shows a `result` that is an error. */
void event_end(struct call *call, int result);
void event_end_with(struct call *call, enum event_field field, rankfs_value value);
void event_end_arrival(struct call *call, const struct message_arrival *arrival);

/* How a request ended. A `number` of 0 stands for one that is unknown or was not active. */
struct event_request_end {
    int64_t number;
    bool cancelled;
    bool received;
    struct message_arrival arrival;
};

void event_end_request(struct call *call, const struct event_request_end *ending);

/* A list of requests is built in `list`, and is cut at a whole item if it grows too long. */
void event_list_add(struct buffer *list, const struct event_request_end *ending);
void event_end_list(struct call *call, int64_t completed, struct buffer *list);
