#include "rank/torch/methods.h"

#include <limits.h>
#include <stdlib.h>

#include "rank/torch/entries.h"

/* Parameter lists, as the C++ ABI spells them. */
#define LIST "ERSt6vectorIN2at6TensorESaIS3_EE"
#define LIST_LIST LIST "S6_"
#define LIST_LISTS LIST "RS1_IS5_SaIS5_EE"
#define LISTS_LIST "ERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_"
#define TENSOR_TENSOR "ERN2at6TensorES3_"
#define SPLITS "RSt6vectorIlSaIlEES7_"
#define OPTIONS(name) "RKNS_" name "OptionsE"

/* ReduceOptions has a ReduceOp before its root. The other options begin with theirs. */
#define REDUCE_OP_SIZE 32

enum peer_place {
    NO_PEER,
    ROOT_IN_OPTIONS, /* which follow the data */
    PEER_AND_TAG,    /* likewise */
    TAG_ONLY,
};

struct method_form {
    const char *symbol;
    enum torch_call call;
    unsigned data;         /* the argument that is measured: what the rank gives, or else gets */
    enum tensor_form form; /* of that argument */
    bool size_is_common;
    enum peer_place peer;
    unsigned peer_argument;
};

/* PyTorch 2.14 has the names with "single" in place of those with "base" and "tensor". */
static const struct method_form methods[] = {
    {"4send" LIST "ii", TORCH_SEND, 0, TENSOR_LIST, false, PEER_AND_TAG, 1},
    {"4recv" LIST "ii", TORCH_RECV, 0, TENSOR_LIST, false, PEER_AND_TAG, 1},
    {"13recvAnysource" LIST "i", TORCH_RECV, 0, TENSOR_LIST, false, TAG_ONLY, 1},
    {"7barrierE" OPTIONS("14Barrier"), TORCH_BARRIER, 0, NO_TENSOR, false, NO_PEER, 0},
    {"9broadcast" LIST OPTIONS("16Broadcast"), TORCH_BROADCAST, 0, TENSOR_LIST, true,
     ROOT_IN_OPTIONS, 1},
    {"6reduce" LIST OPTIONS("13Reduce"), TORCH_REDUCE, 0, TENSOR_LIST, true, ROOT_IN_OPTIONS, 1},
    {"9allreduce" LIST OPTIONS("16Allreduce"), TORCH_ALL_REDUCE, 0, TENSOR_LIST, true, NO_PEER, 0},
    {"16allreduce_sparse" LIST OPTIONS("16Allreduce"), TORCH_ALL_REDUCE, 0, TENSOR_LIST, true,
     NO_PEER, 0},
    {"19allreduce_coalesced" LIST OPTIONS("25AllreduceCoalesced"), TORCH_ALL_REDUCE, 0, TENSOR_LIST,
     true, NO_PEER, 0},
    {"6gather" LISTS_LIST OPTIONS("13Gather"), TORCH_GATHER, 1, TENSOR_LIST, false, ROOT_IN_OPTIONS,
     2},
    {"13gather_single" TENSOR_TENSOR OPTIONS("13Gather"), TORCH_GATHER, 1, ONE_TENSOR, false,
     ROOT_IN_OPTIONS, 2},
    {"9allgather" LISTS_LIST OPTIONS("16Allgather"), TORCH_ALL_GATHER, 1, TENSOR_LIST, false,
     NO_PEER, 0},
    {"19allgather_coalesced" LISTS_LIST OPTIONS("16Allgather"), TORCH_ALL_GATHER, 1, TENSOR_LIST,
     false, NO_PEER, 0},
    {"15_allgather_base" TENSOR_TENSOR OPTIONS("16Allgather"), TORCH_ALL_GATHER, 1, ONE_TENSOR,
     true, NO_PEER, 0},
    {"17all_gather_single" TENSOR_TENSOR OPTIONS("16Allgather"), TORCH_ALL_GATHER, 1, ONE_TENSOR,
     true, NO_PEER, 0},
    {"31allgather_into_tensor_coalesced" LIST_LIST OPTIONS("16Allgather"), TORCH_ALL_GATHER, 1,
     TENSOR_LIST, true, NO_PEER, 0},
    {"27all_gather_single_coalesced" LIST_LIST OPTIONS("16Allgather"), TORCH_ALL_GATHER, 1,
     TENSOR_LIST, true, NO_PEER, 0},
    {"7scatter" LIST_LISTS OPTIONS("14Scatter"), TORCH_SCATTER, 0, TENSOR_LIST, false,
     ROOT_IN_OPTIONS, 2},
    {"14reduce_scatter" LIST_LISTS OPTIONS("20ReduceScatter"), TORCH_REDUCE_SCATTER, 1,
     TENSOR_LISTS, true, NO_PEER, 0},
    {"20_reduce_scatter_base" TENSOR_TENSOR OPTIONS("20ReduceScatter"), TORCH_REDUCE_SCATTER, 1,
     ONE_TENSOR, true, NO_PEER, 0},
    {"21reduce_scatter_single" TENSOR_TENSOR OPTIONS("20ReduceScatter"), TORCH_REDUCE_SCATTER, 1,
     ONE_TENSOR, true, NO_PEER, 0},
    {"31reduce_scatter_tensor_coalesced" LIST_LIST OPTIONS("20ReduceScatter"), TORCH_REDUCE_SCATTER,
     1, TENSOR_LIST, true, NO_PEER, 0},
    {"31reduce_scatter_single_coalesced" LIST_LIST OPTIONS("20ReduceScatter"), TORCH_REDUCE_SCATTER,
     1, TENSOR_LIST, true, NO_PEER, 0},
    {"8alltoall" LIST_LIST OPTIONS("15AllToAll"), TORCH_ALL_TO_ALL, 1, TENSOR_LIST, false, NO_PEER,
     0},
    {"13alltoall_base" TENSOR_TENSOR SPLITS OPTIONS("15AllToAll"), TORCH_ALL_TO_ALL, 1, ONE_TENSOR,
     false, NO_PEER, 0},
    {"17all_to_all_single" TENSOR_TENSOR SPLITS OPTIONS("15AllToAll"), TORCH_ALL_TO_ALL, 1,
     ONE_TENSOR, false, NO_PEER, 0},
};

const unsigned method_count = COUNT_OF(methods);

_Static_assert(BACKEND_KIND_COUNT *COUNT_OF(methods) < ENTRY_LIMIT, "too few entry points");

const char *method_symbol(unsigned number)
{
    return methods[number].symbol;
}

enum torch_call method_call_of(unsigned number)
{
    return methods[number].call;
}

static bool begins(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

/*
 * Every operation but the barriers first takes tensors that it may change. So do some of NCCL's
 * private methods, which only operations call.
 */
bool method_is_known(const char *symbol)
{
    char *name;
    size_t length = strtoul(symbol, &name, 10);
    const char *parameters = name + strnlen(name, length);
    bool is_known = !strstr(parameters, "2at6Tensor") || strstr(name, "_oopE") ||
                    strstr(name, "_implE") ||
                    !(begins(parameters, "ERSt6vector") || begins(parameters, "ERN2at6Tensor"));
    for (size_t i = 0; i < COUNT_OF(methods) && !is_known; i++)
        is_known = !strcmp(symbol, methods[i].symbol);
    return is_known;
}

static int valid_rank(int64_t rank)
{
    return rank >= 0 && rank <= INT_MAX ? (int)rank : SNAPSHOT_UNKNOWN;
}

struct method_call method_read(unsigned number, struct backend_type *backend_type,
                               const void *backend, const uintptr_t *arguments)
{
    const struct method_form *method = &methods[number];
    const uintptr_t *rest = arguments + method->peer_argument;
    struct method_call asked = {
        .backend_type = backend_type,
        .call = method->call,
        .backend = backend,
        .peer = SNAPSHOT_NONE,
        .tag = SNAPSHOT_NONE,
        .size = tensors_measure((const void *)arguments[method->data], method->form),
        .size_is_common = method->size_is_common,
    };
    switch (method->peer) {
    case NO_PEER:
        break;
    case ROOT_IN_OPTIONS:
        asked.peer = valid_rank(
            *(const int64_t *)(rest[0] + (method->call == TORCH_REDUCE ? REDUCE_OP_SIZE : 0)));
        break;
    case PEER_AND_TAG:
        asked.peer = valid_rank((int)rest[0]);
        /* NCCL matches messages by their order alone. */
        asked.tag = backend_type->manner == RUNS_ON_GPU ? 0 : (int)rest[1];
        break;
    case TAG_ONLY:
        asked.peer = SNAPSHOT_ANY;
        asked.tag = (int)rest[0];
        break;
    }
    return asked;
}
