/* The calls of each backend, such as "gloo:all_reduce", as the tracker and the events know them. */
#pragma once

#include "rank/torch/events.h"

/* Several methods may make the same call, which is named as in PyTorch's profiler. */
enum torch_call {
    TORCH_SEND,
    TORCH_RECV,
    TORCH_BARRIER,
    TORCH_MONITORED_BARRIER,
    TORCH_BROADCAST,
    TORCH_REDUCE,
    TORCH_ALL_REDUCE,
    TORCH_GATHER,
    TORCH_ALL_GATHER,
    TORCH_SCATTER,
    TORCH_REDUCE_SCATTER,
    TORCH_ALL_TO_ALL,
    TORCH_CALL_COUNT
};

struct torch_type {
    struct call_type call;
    struct call_type wait; /* of the same name, so that the profile adds a wait's time to it */
    struct event_type event;
};

/* Where a backend's operations run, once its method has been called. */
enum backend_manner {
    RUNS_ON_THREADS,
    RUNS_ON_GPU,
    RUNS_ANYHOW, /* on processors, and for all that is known within the method itself */
};

/* What all backends of one name share. It lasts as long as the process. */
struct backend_type {
    char name[32];
    enum backend_manner manner;
    bool sends_when_received; /* it sends nothing until the receiver is ready */
    struct torch_type calls[TORCH_CALL_COUNT];
    char call_names[TORCH_CALL_COUNT][56];
    struct backend_type *next;
};

/* Between state_begin and state_end. It is made if it is new. NULL if memory has run out. */
struct backend_type *backend_type_find(const char *name, enum backend_manner manner);

/* For a name such as "all_reduce". TORCH_CALL_COUNT if there is no such call. */
enum torch_call torch_call_find(const char *name);

/* For a name such as "new_group", of a call that makes a group. */
struct torch_type *new_group_type_find(const char *name);
