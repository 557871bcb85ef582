/* Tells from a stack alone, with no trace, whether its thread is in a call of MPI or PyTorch. */
#pragma once

#include "symbols/owner.h"

/* The system calls in which a thread sleeps between two polls, as its `doing` names them. */
#define NAPS "nanosleep* select*"

enum call_kind {
    CALL_NONE,   /* it is in none, or in one that needs no other rank, such as MPI_Wtime */
    CALL_DEVICE, /* it is in a GPU's driver, perhaps waiting for a collective and perhaps not */
    CALL_POLLS,  /* in one that returns at once, and is repeated by a rank that waits */
    CALL_WAITS,
};

struct stack_call {
    enum call_kind kind;
    char name[64]; /* "MPI_Recv", "all_reduce"; only "MPI" if the library has no name for it */
};

/* Of `count` frames, innermost first, whose text is in `names`. */
struct stack_call call_of_frames(const struct snapshot *names, const struct stack_frame *frames,
                                 size_t count);
