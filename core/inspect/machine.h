/* All that taking stacks knows of the processor: x86-64 or aarch64. */
#pragma once

#include <sys/ucontext.h>

#include "inspect/process.h"

/* Registers have their DWARF numbers. */
#if defined(__x86_64__)
enum {
    REGISTER_FRAME = 6,
    REGISTER_STACK = 7,
    REGISTER_RETURN = 16,
    REGISTER_COUNT = 17
};
#elif defined(__aarch64__)
enum {
    REGISTER_FRAME = 29,
    REGISTER_RETURN = 30,
    REGISTER_STACK = 31,
    REGISTER_COUNT = 32
};
#else
#error "rankfs takes stacks on x86-64 and aarch64 only"
#endif

struct registers {
    uint64_t pc;
    uint64_t values[REGISTER_COUNT];
    uint64_t known; /* a bit for each of the values */
};

static inline bool registers_have(const struct registers *registers, uint64_t number)
{
    return number < REGISTER_COUNT && registers->known >> number & 1;
}

static inline void registers_set(struct registers *registers, size_t number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

void machine_from_signal(struct registers *registers, const mcontext_t *context);

/* Reads the registers of a thread that the calling thread has stopped with ptrace. */
int machine_from_tracee(struct registers *registers, pid_t tid);

/*
 * A few system calls, such as epoll_wait, fail with EINTR after any stop. This has the kernel start
 * such a call again, as it does the others. `seen` is what the thread was in before the stop.
 */
void machine_restart_call(pid_t tid, const struct proc_call *seen);

/* The call that restart_syscall carries on after an earlier stop, or -1. */
int64_t machine_resumed_call(const struct process *process, const struct proc_call *call);

/* Undoes a call to an address that has no code, such as that of a null function pointer. */
void machine_undo_call(const struct process *process, struct registers *registers);

/* Removes a pointer authentication code from a return address. */
uint64_t machine_plain_address(uint64_t address);
