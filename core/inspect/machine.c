#include "inspect/machine.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/file.h"

/* The releases of Linux that turned on POSIX_CPU_TIMERS_TASK_WORK, which cannot be turned off. */
#if defined(__x86_64__)
#define DEFERRING_RELEASE 509
#else
#define DEFERRING_RELEASE 516
#endif

bool machine_defers_timers(void)
{
    struct utsname names = {0};
    char *minor;
    uname(&names);
    long major = strtol(names.release, &minor, 10);
    return major * 100 + strtol(minor + (*minor == '.'), NULL, 10) >= DEFERRING_RELEASE;
}

/* Processors that run without ticks count user time between them, so it may be due at any. */
bool machine_has_harmless_timers(void)
{
    if (machine_defers_timers())
        return true;
    char first = '\0';
    int fd = open("/sys/devices/system/cpu/nohz_full", O_RDONLY | O_CLOEXEC);
    file_read(fd, &first, 1, 0);
    file_close(&fd);
    return first < '0' || first > '9';
}

/* The arguments are of use since vfork keeps its return address in the first one's register. */
void machine_from_call(struct registers *registers, const struct proc_call *call)
{
#if defined(__x86_64__)
    static const uint8_t arguments[] = {5, 4, 1, 10, 8, 9};
#else
    static const uint8_t arguments[] = {0, 1, 2, 3, 4, 5};
#endif
    *registers = (struct registers){.pc = call->pc};
    registers_set(registers, REGISTER_STACK, call->stack_pointer);
    for (size_t i = 0; i < COUNT_OF(arguments) && call->number >= 0; i++)
        registers_set(registers, arguments[i], call->arguments[i]);
}

#if defined(__x86_64__)

void machine_from_signal(struct registers *registers, const mcontext_t *context)
{
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
    *registers = (struct registers){.pc = (uint64_t)context->gregs[REG_RIP]};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        registers_set(registers, i, (uint64_t)context->gregs[order[i]]);
}

void machine_from_event(struct registers *registers,
                        const uint64_t values[MACHINE_EVENT_REGISTER_COUNT])
{
    /* perf's order is rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, and r8 to r15. */
    static const int order[] = {0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16};
    *registers = (struct registers){.pc = values[8]};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        registers_set(registers, i, values[order[i]]);
}

void machine_from_stop(struct registers *registers, const struct user_regs_struct *saved)
{
    const uint64_t values[] = {saved->rax, saved->rbx, saved->rcx, saved->rdx, saved->rsi,
                               saved->rdi, saved->rbp, saved->rsp, saved->rip, saved->r8,
                               saved->r9,  saved->r10, saved->r11, saved->r12, saved->r13,
                               saved->r14, saved->r15};
    machine_from_event(registers, values);
}

/* glibc mostly has "mov $NUMBER, %eax" just before "syscall". */
int64_t machine_resumed_call(const struct process *process, const struct proc_call *call)
{
    unsigned char code[7];
    if (!process_read(process, call->pc - sizeof(code), code, sizeof(code)) || code[0] != 0xb8 ||
        code[3] || code[4])
        return -1;
    return code[1] | code[2] << 8;
}

void machine_undo_call(const struct process *process, struct registers *registers)
{
    registers->pc = process_read_word(process, registers->values[REGISTER_STACK]);
    registers->values[REGISTER_STACK] += sizeof(uint64_t);
}

uint64_t machine_plain_address(uint64_t address)
{
    return address;
}

#elif defined(__aarch64__)

#define INSTRUCTION_SIZE 4
#define ADDRESS_BITS 48

void machine_from_signal(struct registers *registers, const mcontext_t *context)
{
    *registers = (struct registers){.pc = context->pc};
    for (size_t i = 0; i < REGISTER_STACK; i++)
        registers_set(registers, i, context->regs[i]);
    registers_set(registers, REGISTER_STACK, context->sp);
}

void machine_from_event(struct registers *registers,
                        const uint64_t values[MACHINE_EVENT_REGISTER_COUNT])
{
    *registers = (struct registers){.pc = values[REGISTER_COUNT]};
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        registers_set(registers, i, values[i]);
}

void machine_from_stop(struct registers *registers, const struct user_regs_struct *saved)
{
    uint64_t values[MACHINE_EVENT_REGISTER_COUNT]; /* ptrace has perf's order */
    memcpy(values, saved, sizeof(values));
    machine_from_event(registers, values);
}

/* glibc mostly has "mov x8, #NUMBER" just before "svc". */
int64_t machine_resumed_call(const struct process *process, const struct proc_call *call)
{
    uint32_t move;
    if (!process_read(process, call->pc - 2 * INSTRUCTION_SIZE, &move, sizeof(move)) ||
        (move & 0xffe0001f) != 0xd2800008)
        return -1;
    return move >> 5 & 0xffff;
}

void machine_undo_call(const struct process *process, struct registers *registers)
{
    (void)process;
    registers->pc = registers->values[REGISTER_RETURN];
}

uint64_t machine_plain_address(uint64_t address)
{
    return address & ((UINT64_C(1) << ADDRESS_BITS) - 1);
}

#endif
