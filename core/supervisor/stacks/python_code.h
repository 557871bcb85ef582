/* Reads the file, function and line of a Python frame out of its code object. */
#pragma once

#include "supervisor/stacks/python_layout.h"

struct python_position {
    struct buffer file, function; /* UTF-8 */
    uint32_t line;                /* 0 if the instruction has none */
};

/*
 * `instruction` is as the frame has it. It reuses the buffers, which the caller frees. Returns
 * false if the code cannot be read, or is a helper of the interpreter's that has no source.
 */
bool python_code_position(const struct process *process, const struct python_layout *layout,
                          uint64_t code, uint64_t instruction, struct python_position *position);
