/* The methods of PyTorch's backends that start an operation, and what their arguments mean. */
#pragma once

#include "rank/torch/call_types.h"
#include "rank/torch/tensors.h"

/* The classes whose methods are known. */
enum backend_kind {
    BACKEND_GLOO,
    BACKEND_NCCL,
    BACKEND_KIND_COUNT
};

/* What one call of a method asks for. */
struct method_call {
    struct backend_type *backend_type;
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

enum torch_call method_call_of(unsigned number);

/* False if that symbol is of a method that starts an operation, and is not among them. */
bool method_is_known(const char *symbol);

/* `arguments` are the method's, after `this`. */
struct method_call method_read(unsigned number, struct backend_type *backend_type,
                               const void *backend, const uintptr_t *arguments);
