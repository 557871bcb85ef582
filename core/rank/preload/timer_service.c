#include "rank/preload/timer_service.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/proc.h"
#include "protocol/timer_sample.h"
#include "rank/preload/origin.h"
#include "rank/preload/signal_stacks.h"

/* glibc's sigaction refuses the signal, so this is the kernel's own structure. */
struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

struct timer_slot {
    _Atomic uint64_t request; /* the latest; a timer of an earlier one may still fire */
    atomic_flag writing;
    pid_t process; /* in which `timer` exists, or 0; a child of a fork has no timers */
    int timer;
};

EXPORTED struct timer_service rankfs_timer_service;

static struct timer_slot slots[TIMER_SAMPLE_SLOTS];
static struct kernel_action glibc_action;

/* MPI libraries hook mmap, and that is not safe in a handler. */
static bool make_answers(void)
{
    if (rankfs_timer_service.answers)
        return true;
    long memory = syscall(SYS_mmap, NULL, TIMER_SAMPLE_SLOTS * sizeof(struct timer_answer),
                          PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    if (memory != -1)
        rankfs_timer_service.answers = (void *)memory;
    return memory != -1;
}

/*
 * The kernel checks a timer at the thread's ticks. One that was due at the first could be missed by
 * a tick that comes while it is being set, and then fire at a tick inside a call. So it takes two.
 */
static void set_timer(struct timer_slot *slot, struct timer_request request, union sigval value)
{
    if (slot->process == getpid())
        syscall(SYS_timer_delete, slot->timer);
    slot->process = 0;
    slot->request = (uintptr_t)value.sival_ptr;

    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID,
        .sigev_signo = TIMER_SAMPLE_SIGNAL,
        .sigev_value = value,
        ._sigev_un._tid = request.tid,
    };
    clockid_t clock =
        request.with_kernel_time ? PROC_WHOLE_CLOCK(request.tid) : PROC_USER_CLOCK(request.tid);
    struct itimerspec once = {0};
    if (signal_stacks_may_be_too_small() || !make_answers() ||
        clock_getres(CLOCK_MONOTONIC_COARSE, &once.it_value) ||
        syscall(SYS_timer_create, clock, &event, &slot->timer))
        return;
    slot->process = getpid();
    once.it_value.tv_nsec++;
    syscall(SYS_timer_settime, slot->timer, 0, &once, NULL);
}

/* The kernel does the copying, since only it knows where the stack ends. */
static void answer(struct timer_slot *slot, uint64_t request, const mcontext_t *registers)
{
    if (slot->request != request || atomic_flag_test_and_set(&slot->writing))
        return;
    struct timer_answer *answer = &rankfs_timer_service.answers[slot - slots];
    struct iovec to = {answer->stack, sizeof(answer->stack)};
    struct iovec from = {(void *)signal_stacks_pointer(registers), sizeof(answer->stack)};
    answer->answered = 0;
    atomic_thread_fence(memory_order_release); /* pairs with the reader's second look at it */
    answer->time = time_now(CLOCK_MONOTONIC);
    answer->registers = *registers;
    long size = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &to, 1L, &from, 1L, 0L);
    answer->stack_size = (uint64_t)MAX(size, 0);
    answer->answered = request;
    atomic_flag_clear(&slot->writing);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    if (info->si_code != SI_QUEUE && info->si_code != SI_TIMER) {
        glibc_action.handler(number, info, context);
        return;
    }
    int saved_errno = errno;
    struct timer_request request;
    memcpy(&request, &info->si_value, sizeof(request));
    struct timer_slot *slot = &slots[request.slot % TIMER_SAMPLE_SLOTS];
    if (info->si_code == SI_TIMER)
        answer(slot, (uintptr_t)info->si_ptr, &((ucontext_t *)context)->uc_mcontext);
    else if (syscall(SYS_gettid) == rankfs_timer_service.tid)
        set_timer(slot, request, info->si_value);
    errno = saved_errno;
}

/* glibc has set its handler by the time that a process has a second thread. */
void timer_service_start(void)
{
    struct kernel_action action;
    if (syscall(SYS_rt_sigaction, TIMER_SAMPLE_SIGNAL, NULL, &action, sizeof(action.mask)) ||
        !(action.flags & SA_SIGINFO))
        return;
    if (action.handler != on_signal)
        glibc_action = action;
    action.handler = on_signal;
    action.flags |= SA_ONSTACK;
    action.mask = UINT64_MAX; /* a handler of the program's would find itself on our stack */
    if (!syscall(SYS_rt_sigaction, TIMER_SAMPLE_SIGNAL, &action, NULL, sizeof(action.mask)))
        rankfs_timer_service.tid = (pid_t)syscall(SYS_gettid);
}
