/*
 * Finds the frame pointer of a sleeping thread, which /proc does not give and -O0 code needs.
 *
 * It points at a saved frame pointer and a return address. The function's prologue mostly says
 * where, but not after alloca, and the memory that alloca gives is full of such pairs that earlier
 * calls have left. So a pair counts only if its call can have made the frame and the frames that
 * follow from it make sense. If two count alike, neither is taken.
 *
 * A call by name is believed before one by pointer. So the callers can be wrong for an optimised
 * function that uses alloca, sleeps in the C library, and is called in both ways.
 */
#pragma once

#include "inspect/unwind.h"

/* Goes on where unwind has ended with UNWIND_NEEDS_REGISTERS, from what that has left. */
enum unwind_end frame_search_continue(struct process *process, const struct registers *registers,
                                      struct buffer *frames);
