/* The registers of x86-64 and aarch64, and what else differs between the two. */
#pragma once

#include <sys/ucontext.h>
#include <sys/user.h>

#include "inspect/process.h"

/* Registers have their DWARF numbers. */
#if defined(__x86_64__)
enum {
    REGISTER_FRAME = 6,
    REGISTER_STACK = 7,
    REGISTER_RETURN = 16,
    REGISTER_COUNT = 17
};
#define MACHINE_KEPT_REGISTERS 0xf048    /* those that a call preserves: rbx, rbp, r12 to r15 */
#define MACHINE_EVENT_REGISTERS 0xff01ff /* perf's bits for rax to rip, and r8 to r15 */
#define MACHINE_EVENT_REGISTER_COUNT 17
#elif defined(__aarch64__)
enum {
    REGISTER_FRAME = 29,
    REGISTER_RETURN = 30,
    REGISTER_STACK = 31,
    REGISTER_COUNT = 32
};
#define MACHINE_KEPT_REGISTERS 0x3ff80000   /* x19 to x29 */
#define MACHINE_EVENT_REGISTERS 0x1ffffffff /* perf's bits for x0 to x30, sp and pc */
#define MACHINE_EVENT_REGISTER_COUNT 33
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
void machine_from_stop(struct registers *registers, const struct user_regs_struct *saved);
void machine_from_call(struct registers *registers, const struct proc_call *call);
void machine_from_event(struct registers *registers,
                        const uint64_t values[MACHINE_EVENT_REGISTER_COUNT]);

/*
 * Whether the kernel puts off a timer on a thread's processor time until the thread leaves the
 * kernel. A timer that counts kernel time too is then as harmless as one on user time.
 */
bool machine_defers_timers(void);

/* Whether a timer on a thread's user time fires only outside system calls. */
bool machine_has_harmless_timers(void);

/* The call that restart_syscall carries on after an earlier stop, or -1. */
int64_t machine_resumed_call(const struct process *process, const struct proc_call *call);

/* Undoes a call to an address that has no code, such as that of a null function pointer. */
void machine_undo_call(const struct process *process, struct registers *registers);

/* Removes a pointer authentication code from a return address. */
uint64_t machine_plain_address(uint64_t address);
