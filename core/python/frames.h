/*
 * Walks a Python thread's frames, and reads the file, function and line of each. A rank does that
 * in its own memory at every call, and rankfs-run from outside. Neither needs the GIL.
 */
#pragma once

#include "base/buffer.h"
#include "python/layout.h"

/* The memory of the process that runs Python. `read` returns false if it cannot be read. */
struct python_memory {
    bool (*read)(const void *process, uint64_t address, void *data, size_t size);
    const void *process;
};

/* 0 if it cannot be read. */
static ALWAYS_INLINE uint64_t python_read_word(const struct python_memory *memory, uint64_t address)
{
    uint64_t word;
    return memory->read(memory->process, address, &word, sizeof(word)) ? word : 0;
}

static ALWAYS_INLINE uint64_t python_frame_code(const struct python_memory *memory,
                                                const struct python_layout *layout, uint64_t frame)
{
    /* From 3.14, the lowest bits of a reference on the stack are flags. */
    return python_read_word(memory, frame + layout->frame_code) & ~UINT64_C(3);
}

/*
 * A walk from the innermost frame outwards. It is inline, so that a rank's reads are plain loads.
 */
struct python_walk {
    uint64_t code;        /* 0 in a frame that only marks where C called the interpreter */
    uint64_t instruction; /* as the frame has it */

    /*
     * If the frame is the outermost of one entry into the interpreter: an address on the native
     * stack, in that entry's frame. Else 0, as always in 3.9.
     */
    uint64_t anchor;

    uint64_t next, c_frame;
};

/* `thread` is the address of a PyThreadState, or 0. */
static ALWAYS_INLINE struct python_walk python_walk_start(const struct python_memory *memory,
                                                          const struct python_layout *layout,
                                                          uint64_t thread)
{
    struct python_walk walk = {0};
    if (thread && layout->thread_c_frame)
        walk.c_frame = python_read_word(memory, thread + layout->thread_c_frame);
    uint64_t holder = layout->minor == 11 || layout->minor == 12 ? walk.c_frame : thread;
    walk.next = holder ? python_read_word(memory, holder + layout->thread_frame) : 0;
    return walk;
}

/*
 * Goes to the next frame, if there is one. The caller limits the steps: the list may be changing.
 */
static ALWAYS_INLINE bool python_walk_next(const struct python_memory *memory,
                                           const struct python_layout *layout,
                                           struct python_walk *walk)
{
    enum {
        OWNED_BY_C = 3 /* from 3.12: this owner, and those after it */
    };
    uint64_t frame = walk->next;
    uint8_t entry = 1;
    if (!frame || (layout->minor >= 11 &&
                   !memory->read(memory->process, frame + layout->frame_entry, &entry, 1)))
        return false;
    walk->next = python_read_word(memory, frame + layout->frame_previous);
    if (layout->minor >= 12 && entry >= OWNED_BY_C) {
        walk->code = 0;
        walk->anchor = frame;
        return true;
    }
    walk->code = python_frame_code(memory, layout, frame);
    walk->instruction = python_read_word(memory, frame + layout->frame_instruction);
    if (layout->minor < 11) /* it is an int, beside another that changes */
        walk->instruction = (uint32_t)walk->instruction;
    walk->anchor = layout->minor < 12 && entry ? walk->c_frame : 0;
    if (walk->anchor)
        walk->c_frame = python_read_word(memory, walk->c_frame + layout->c_frame_previous);
    return true;
}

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

/* The instruction so many bytes into the code, as a frame would have it. */
uint64_t python_instruction_at(const struct python_layout *layout, uint64_t code, int32_t offset);

/* Appends up to `limit` characters of a string, in UTF-8. Returns false if it cannot be read. */
bool python_put_string(const struct python_memory *memory, const struct python_layout *layout,
                       uint64_t string, size_t limit, struct buffer *out);
