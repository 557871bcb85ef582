/*
 * What machine code tells of a frame that call frame information does not: how large it is, and
 * whether a return address is of a call that made it.
 *
 * Code is searched for a few patterns, and is not disassembled. So each answer is evidence that the
 * unwinder weighs, and none is proof.
 */
#pragma once

#include "inspect/process.h"

struct frame_shape {
    uint64_t size;      /* from the stack pointer up to the frame pointer, at least */
    uint64_t alignment; /* to which it has lowered the stack pointer, or 0 */
    bool grows;         /* it may be far larger, as with alloca */
};

/* Of a function that keeps a frame pointer, and has run up to `pc`. */
struct frame_shape instructions_frame_shape(const struct process *process,
                                            struct code_range function, uint64_t pc);

enum call_target {
    TARGET_NO_CALL,
    TARGET_OTHER,
    TARGET_UNKNOWN,  /* the call is by a pointer, or `function` is empty */
    TARGET_FUNCTION, /* directly, or by way of the PLT or of functions that end in a jump */
};

/* Where the call before `return_address` leads. */
enum call_target instructions_call_target(struct process *process, uint64_t return_address,
                                          struct code_range function);
