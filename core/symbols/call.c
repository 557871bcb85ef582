#include "symbols/call.h"

#include <stdio.h>

#define MPI_LOCAL_CALLS "MPI_Wti* MPI_Comm_rank MPI_Comm_size MPI_Type_* MPI_Pack* MPI_Unpack*"
#define MPI_POLLING_CALLS \
    "MPI_Test* MPI_I*probe MPI_Request_get_status MPI_Fetch_and_op MPI_Win_flush* MPI_Win_sync"

/* Other libraries count as MPI's, such as libevent, but are also used without it. */
#define MPI_LIBRARIES "libmpi*"
#define DEVICE_LIBRARIES "libcuda.* libcudart* libamdhip* libhsa-*"

/* The rest of torch.distributed also runs models, as FSDP does. */
#define TORCH_FILES "*/torch/distributed/distributed_c10d.py */torch/distributed/rendezvous.py"

/* How well a frame names its call. Of equals, the outermost is the one that the program made. */
enum clue {
    CLUE_NONE,
    CLUE_DEVICE,
    CLUE_LIBRARY,
    CLUE_NATIVE_CALL,
    CLUE_PYTHON_CALL,
};

static enum clue find_clue(const struct snapshot *names, const struct stack_frame *frame,
                           const char **name)
{
    const char *object = basename(snapshot_text(names, frame->object));
    const char *function = *name = snapshot_text(names, frame->function);
    if (frame->flags & FRAME_PYTHON)
        return owner_matches(TORCH_FILES, snapshot_text(names, frame->file)) ? CLUE_PYTHON_CALL
                                                                             : CLUE_NONE;
    if (owner_matches("MPI_[A-Z][a-z]* PMPI_[A-Z][a-z]* c10d::*", function)) {
        *name += *function == 'P';
        return CLUE_NATIVE_CALL;
    }
    if (owner_matches(MPI_LIBRARIES, object)) {
        *name = "MPI";
        return CLUE_LIBRARY;
    }
    return owner_matches(DEVICE_LIBRARIES, object) ? CLUE_DEVICE : CLUE_NONE;
}

struct stack_call call_of_frames(const struct snapshot *names, const struct stack_frame *frames,
                                 size_t count)
{
    enum clue best = CLUE_NONE;
    const char *chosen = "";
    for (size_t i = 0; i < count; i++) {
        const char *name;
        enum clue clue = find_clue(names, &frames[i], &name);
        if (clue && clue >= best) {
            best = clue;
            chosen = name;
        } else if (!clue && line_fit_of_frame(names, frames + i, count - i) == FIT_USER) {
            break; /* a call further out has called the user's code back */
        }
    }
    if (best == CLUE_DEVICE)
        return (struct stack_call){.kind = CALL_DEVICE};
    if (!best || owner_matches(MPI_LOCAL_CALLS, chosen))
        return (struct stack_call){.kind = CALL_NONE};
    struct stack_call call = {
        .kind = owner_matches(MPI_POLLING_CALLS, chosen) ? CALL_POLLS : CALL_WAITS,
    };
    snprintf(call.name, sizeof(call.name), "%s", chosen);
    return call;
}
