/*
 * Gives each thread a second stack for signal handlers, without which a thread that has overflowed
 * its own could report nothing. The program does not see these stacks, and may set its own.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

/* Gives one to the calling thread, and to each that is started from now on. */
void signal_stacks_start(void);

/* Whether the program has set a stack of its own on which even a small handler may not fit. */
bool signal_stacks_may_be_too_small(void);

/* The stack pointer of a thread that a signal has interrupted. */
uintptr_t signal_stacks_pointer(const mcontext_t *registers);

/* Whether a thread with these registers failed to reach `address` because its stack is used up. */
bool signal_stacks_is_overflow(const void *address, const mcontext_t *registers);

/*
 * From a handler: the thread is without its stack once that returns, so that a handler of the
 * program's which comes next has as much room as it would have had.
 */
void signal_stacks_give_up(ucontext_t *interrupted);
