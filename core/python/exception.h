/*
 * Reads the exception that a Python thread is handling, in an `except`, a `finally` or an
 * `__exit__`. That does not change while the thread is in C code, so it needs no GIL, and none of
 * the program's code is run.
 */
#pragma once

#include "python/frames.h"

/*
 * The address of the exception that `thread`, a PyThreadState, is handling; or 0. For a SystemExit
 * that a handler has raised, it is the handler's. An interrupt, or the closing of a generator, is
 * no failure of the program's, and gives 0.
 */
uint64_t python_exception_of_thread(const struct python_memory *memory,
                                    const struct python_layout *layout, uint64_t thread);

/*
 * Appends such as "ValueError: loss is NaN", from the exception's arguments. A worker's traceback
 * follows that if there is one: see traceback.h.
 */
void python_exception_put_text(const struct python_memory *memory,
                               const struct python_layout *layout, uint64_t exception,
                               struct buffer *out);

/*
 * Visits its frames, from its handler's to the one that raised it, as struct python_walk has them.
 */
void python_exception_visit_frames(
    const struct python_memory *memory, const struct python_layout *layout, uint64_t exception,
    void (*visit)(uint64_t code, uint64_t instruction, void *context), void *context);
