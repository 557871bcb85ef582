#include "inspect/machine.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

static int transfer(enum __ptrace_request request, pid_t tid, struct user_regs_struct *user)
{
    struct iovec all = {user, sizeof(*user)};
    if (ptrace(request, tid, (void *)NT_PRSTATUS, &all))
        return -errno;
    return all.iov_len == sizeof(*user) ? 0 : -ENOEXEC; /* a 32-bit program */
}

#if defined(__x86_64__)

/* The kernel's own code for "start again, unless a signal handler runs". */
#define ERESTARTNOHAND 514

void machine_from_signal(struct registers *registers, const mcontext_t *context)
{
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
    *registers = (struct registers){.pc = (uint64_t)context->gregs[REG_RIP]};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        registers_set(registers, i, (uint64_t)context->gregs[order[i]]);
}

int machine_from_tracee(struct registers *registers, pid_t tid)
{
    struct user_regs_struct user = {0};
    int error = transfer(PTRACE_GETREGSET, tid, &user);
    if (error)
        return error;
    const uint64_t values[] = {user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi,
                               user.rbp, user.rsp, user.r8,  user.r9,  user.r10, user.r11,
                               user.r12, user.r13, user.r14, user.r15};
    *registers = (struct registers){.pc = user.rip};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        registers_set(registers, i, values[i]);
    return 0;
}

void machine_restart_call(pid_t tid, const struct proc_call *seen)
{
    (void)seen;
    struct user_regs_struct user = {0};
    /* close has let go of its descriptor whatever it returns. */
    if (transfer(PTRACE_GETREGSET, tid, &user) || (int64_t)user.orig_rax < 0 ||
        (int64_t)user.rax != -EINTR || user.orig_rax == SYS_close)
        return;
    user.rax = (uint64_t)-ERESTARTNOHAND;
    transfer(PTRACE_SETREGSET, tid, &user);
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

static void set_all(struct registers *registers, const unsigned long long values[31], uint64_t sp,
                    uint64_t pc)
{
    *registers = (struct registers){.pc = pc};
    for (size_t i = 0; i < REGISTER_STACK; i++)
        registers_set(registers, i, values[i]);
    registers_set(registers, REGISTER_STACK, sp);
}

void machine_from_signal(struct registers *registers, const mcontext_t *context)
{
    set_all(registers, context->regs, context->sp, context->pc);
}

int machine_from_tracee(struct registers *registers, pid_t tid)
{
    struct user_regs_struct user = {0};
    int error = transfer(PTRACE_GETREGSET, tid, &user);
    if (!error)
        set_all(registers, user.regs, user.sp, user.pc);
    return error;
}

/*
 * Here the kernel has decided against a restart before the stop, and the result has replaced the
 * first argument. So the call can be made again only if it is the one that was seen.
 */
void machine_restart_call(pid_t tid, const struct proc_call *seen)
{
    struct user_regs_struct user = {0};
    if (transfer(PTRACE_GETREGSET, tid, &user) || (int64_t)user.regs[0] != -EINTR ||
        seen->number < 0 || seen->number == SYS_close || user.regs[8] != (uint64_t)seen->number ||
        user.pc != seen->pc || user.sp != seen->stack_pointer ||
        memcmp(&user.regs[1], &seen->arguments[1], 5 * sizeof(uint64_t)))
        return;
    user.regs[0] = seen->arguments[0];
    user.pc -= INSTRUCTION_SIZE;
    transfer(PTRACE_SETREGSET, tid, &user);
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
