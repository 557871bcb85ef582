/*
 * Follows a native stack outwards by its binaries' call frame information, which libdw decodes.
 *
 * libdw's own unwinder reports success when it stops for want of a register. This one tells that
 * from the true end, since of a sleeping thread only a few registers are known.
 */
#pragma once

#include "inspect/machine.h"
#include "symbols/names.h"

struct native_frame {
    struct module *module; /* NULL for code that is in no binary */
    uint64_t pc;
    uint64_t stack_pointer;
    bool exact; /* see FRAME_EXACT */

    /* Which of MACHINE_KEPT_REGISTERS are known in this frame, and a checksum of those. */
    uint32_t kept_known;
    uint64_t kept_sum;
};

/* Its text lasts as long as the frame's module. */
struct code_address native_frame_address(const struct native_frame *frame);

enum unwind_end {
    UNWIND_WHOLE,
    UNWIND_NEEDS_REGISTERS,
    UNWIND_NO_INFORMATION,
    UNWIND_CORRUPT,
    UNWIND_TOO_DEEP,
};

/*
 * Appends to a buffer of struct native_frame, innermost first, and leaves in `registers` those of
 * the last frame. `exact` is as for the first.
 */
enum unwind_end unwind(struct process *process, struct registers *registers, bool exact,
                       struct buffer *frames);

/* How far above the frame pointer a frame keeps its return address: one word, but not in libffi. */
uint64_t unwind_return_offset(const struct native_frame *frame);
