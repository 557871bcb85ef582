/* Reads the file, function and line of a Python frame out of its code object. */
#pragma once

#include "base/buffer.h"
#include "python/layout.h"

/* The memory of the process that runs Python. `read` returns false if it cannot be read. */
struct python_memory {
    bool (*read)(const void *process, uint64_t address, void *data, size_t size);
    const void *process;
};

struct python_position {
    struct buffer file, function; /* UTF-8 */
    uint32_t line;                /* 0 if the instruction has none */
};

/*
 * `instruction` is as the frame has it. It reuses the buffers, which the caller frees. Returns
 * false if the code cannot be read, or is a helper of the interpreter's that has no source.
 */
bool python_code_position(const struct python_memory *memory, const struct python_layout *layout,
                          uint64_t code, uint64_t instruction, struct python_position *position);
