/* What one event of a Kineto trace says, by the names and args that PyTorch gives it. */
#pragma once

#include "formats/line.h"

enum kineto_kind {
    KINETO_OTHER,
    KINETO_CYCLE,          /* it spans all that one cycle of the profiler recorded */
    KINETO_GPU_ANNOTATION, /* the GPU's copy of a span of the same name */
    KINETO_GPU_COPY,
    KINETO_GLOO,         /* gloo waits in an event of its own name */
    KINETO_NCCL_LAUNCH,  /* NCCL's only queues the work, */
    KINETO_NCCL_KERNEL,  /* and the wait is in a kernel */
    KINETO_COMMS_RECORD, /* it describes the operation that it launches */
};

/* Its spans point into the line. */
struct kineto_event {
    enum kineto_kind kind;
    struct json_span name, args;
    struct json_span call; /* its name, with no quotes, step number, peers or parameters */
};

/* The process group of a collective, where the event names one. */
struct kineto_group {
    struct json_span identity; /* the same on every member; or absent */
    int64_t sequence;          /* the backend's own number for the collective, or 0 */
};

/* Whether a line can be a cycle or a communication. It is much quicker than parsing the line. */
bool kineto_line_may_matter(const char *text);

struct kineto_event kineto_event_parse(const struct line *line);
int64_t kineto_event_bytes(const struct kineto_event *event); /* or BYTES_UNKNOWN */
struct kineto_group kineto_event_group(const struct kineto_event *event);

/*
 * Whether it sends a message. `*rank` is the receiver's, or absent where only its group has that.
 */
bool kineto_event_sends(const struct kineto_event *event, struct json_span *rank);

/*
 * "allreduce" and so on, if it is a collective that no rank leaves before all have come; or NULL.
 */
const char *kineto_event_collective(const struct kineto_event *event);

/* Whether it is NCCL's kernel for messages, in a trace too old to say which operation ran in it. */
bool kineto_event_is_unlabelled_exchange(const struct kineto_event *event);

/* Whether it launches an operation other than all-to-all that runs in that kernel. */
bool kineto_event_launches_messages(const struct kineto_event *event);
