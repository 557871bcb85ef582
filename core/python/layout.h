/*
 * Where each version of CPython keeps what a stack is read from. rankfs-run reads stacks from
 * outside a rank, and a rank reads its own to find the line that makes a call.
 */
#pragma once

#include "base/common.h"

#define PYTHON_PUBLISHED_WORDS 64

/* Offsets in CPython's structures. They are the same on x86-64 and aarch64. */
struct python_layout {
    int minor;        /* of the version: 9 to 15 */
    uint64_t runtime; /* the address of _PyRuntime */

    uint64_t runtime_interpreters;
    uint64_t gil; /* in the runtime; in the interpreter from 3.12, where 3.12 has a pointer to it */
    uint64_t interpreter_next, interpreter_threads;
    uint64_t thread_next, thread_id; /* the id is a pthread_t before 3.11 */
    uint64_t thread_frame;           /* in the thread's C frame for 3.11 and 3.12 */
    uint64_t thread_exceptions;      /* exc_info */
    uint64_t thread_c_frame, c_frame_previous;
    uint64_t frame_previous, frame_code, frame_instruction, frame_locals;
    uint64_t frame_entry; /* is_entry in 3.11, and owner from 3.12 */
    uint64_t code_file, code_name, code_first_line, code_lines, code_instructions;
    uint64_t ascii_data, unicode_data;

    /* These are 0 unless it is a free-threaded build. */
    uint64_t code_copies;        /* from 3.14, each thread runs its own copy of the instructions */
    uint64_t object_shift;       /* how many bytes longer the head of a string or of bytes is */
    unsigned string_state_shift; /* how many bits higher a string's flags lie */
};

/* `words` are the start of _PyRuntime, which is at `runtime`. False for an unknown version. */
bool python_layout_fill(struct python_layout *layout, int minor, uint64_t runtime,
                        const uint64_t words[PYTHON_PUBLISHED_WORDS]);
