/* Finds CPython in a process, and where its version keeps what a stack is read from. */
#pragma once

#include "supervisor/stacks/process.h"

/* Offsets in CPython's structures. They are the same on x86-64 and aarch64. */
struct python_layout {
    int minor;        /* of the version: 9 to 14 */
    uint64_t runtime; /* the address of _PyRuntime */

    uint64_t runtime_interpreters;
    uint64_t gil; /* in the runtime; in the interpreter from 3.12, where 3.12 has a pointer to it */
    uint64_t interpreter_next, interpreter_threads;
    uint64_t thread_next, thread_id; /* the id is a pthread_t before 3.11 */
    uint64_t thread_frame;           /* in the thread's C frame for 3.11 and 3.12 */
    uint64_t thread_c_frame, c_frame_previous;
    uint64_t frame_previous, frame_code, frame_instruction;
    uint64_t frame_entry; /* is_entry in 3.11, and owner from 3.12 */
    uint64_t code_file, code_name, code_first_line, code_lines, code_instructions;
    uint64_t ascii_data, unicode_data;
};

/* Returns 1 if it is found, 0 if the process has no Python, and -ENOTSUP for another version. */
int python_layout_find(struct process *process, struct python_layout *layout);
