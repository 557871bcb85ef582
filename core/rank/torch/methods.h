/* The methods of PyTorch's backends that start an operation, and what their arguments mean. */
#pragma once

#include "rank/torch/tensors.h"
#include "store/snapshot.h"

enum backend_kind {
    BACKEND_GLOO,
    BACKEND_NCCL,
    BACKEND_KIND_COUNT
};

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

/* What one call of a method asks for. */
struct method_call {
    enum backend_kind backend_kind;
    enum torch_call call;
    const void *backend;
    int peer; /* or the root, numbered within the group; else SNAPSHOT_ANY or SNAPSHOT_NONE */
    int tag;
    struct tensor_size size;
    bool size_is_common; /* every member must give the same */
};

extern const unsigned method_count;

/* The C++ symbol of method `number`, after the name of its class. */
const char *method_symbol(unsigned number);

/* `arguments` are the method's, after `this`. */
struct method_call method_read(unsigned number, enum backend_kind backend_kind, const void *backend,
                               const uintptr_t *arguments);
