/*
 * Catches the signals by which a process crashes, reports them, and then lets them take their
 * course.
 *
 * The handler never calls the program's own. It puts the program's action back in force and sends
 * the signal again, so the kernel delivers it just as it would have: to the same handler on the
 * same stack, or as the same core file and status. A program that recovers meets the handler no
 * more, until it sets an action anew.
 *
 * The calls that set and read actions are intercepted, so that the program sees only its own. Open
 * MPI, for one, installs its handlers only where it finds none.
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/preload/connect.h"
#include "rank/preload/next.h"
#include "rank/preload/report.h"
#include "rank/preload/signal_stacks.h"
#include "rank/preload/start.h"

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

/* The process that `actions` belong to, or 0. A child of vfork shares its parent's memory. */
static _Atomic pid_t owner;

static _Atomic pid_t holder; /* the thread that may use `actions` */
static struct sigaction
    actions[COUNT_OF(fault_signals)]; /* the program's, where ours is in force */

DEFINE_NEXT(sigaction)
DEFINE_NEXT(signal)
DEFINE_NEXT(__sysv_signal)

static void on_fault(int number, siginfo_t *info, void *context);

/* NULL for a signal that is none of those. */
static struct sigaction *action_of(int number)
{
    for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
        if (fault_signals[i] == number)
            return &actions[i];
    return NULL;
}

/* Puts the program's action in force. Returns whether it was not. */
static bool step_aside(int number)
{
    struct sigaction current;
    return !next_sigaction()(number, NULL, &current) && current.sa_sigaction == on_fault &&
           !next_sigaction()(number, action_of(number), NULL);
}

/* Puts the handler in front of the action in force. An ignored signal must stay so across exec. */
static void step_in(int number)
{
    struct sigaction current, own = {.sa_sigaction = on_fault};
    if (next_sigaction()(number, NULL, &current) || current.sa_handler == SIG_IGN)
        return;
    if (current.sa_sigaction != on_fault)
        *action_of(number) = current;
    own.sa_flags = SA_SIGINFO | SA_ONSTACK | (action_of(number)->sa_flags & SA_RESTART);
    sigfillset(&own.sa_mask);
    next_sigaction()(number, &own, NULL);
}

/* A span in which one thread deals with the program's action for one signal. */
struct action_edit {
    int number; /* 0 if there is nothing to do */
    bool holds;
    bool was_in_front;
    sigset_t mask;
};

static void action_edit_begin(struct action_edit *edit, int number)
{
    *edit = (struct action_edit){0};
    if (!owner || !action_of(number))
        return;
    /* Another library that intercepts signal may call sigaction in turn. */
    pid_t thread = (pid_t)syscall(SYS_gettid);
    if (holder == thread)
        return;

    int saved_errno = errno;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &edit->mask);
    edit->number = number;
    edit->holds = owner == getpid();
    for (pid_t none = 0; edit->holds && !atomic_compare_exchange_weak(&holder, &none, thread);
         none = 0)
        sched_yield();
    edit->was_in_front = step_aside(number);
    errno = saved_errno;
}

static void action_edit_end(struct action_edit *edit, bool step_in_front)
{
    if (!edit->number)
        return;
    int saved_errno = errno;
    if (edit->holds && step_in_front)
        step_in(edit->number);
    if (edit->holds)
        holder = 0;
    pthread_sigmask(SIG_SETMASK, &edit->mask, NULL);
    errno = saved_errno;
}

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    struct action_edit edit;
    action_edit_begin(&edit, number);
    int result = next_sigaction()(number, action, old);
    action_edit_end(&edit, action || edit.was_in_front);
    return result;
}

static sighandler_t set_handler(__typeof__(signal) *set, int number, sighandler_t handler)
{
    struct action_edit edit;
    action_edit_begin(&edit, number);
    sighandler_t old = set(number, handler);
    action_edit_end(&edit, true);
    return old;
}

EXPORTED sighandler_t signal(int number, sighandler_t handler)
{
    return set_handler(next_signal(), number, handler);
}

/* A program that is compiled as strict ISO C calls signal by this name. */
EXPORTED sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return set_handler(next___sysv_signal(), number, handler);
}

/* The thread blocks every signal until its handler returns, so this one is delivered then. */
static void send_again(int number, siginfo_t *info)
{
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info))
        raise(number);
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    ucontext_t *interrupted = context;
    bool is_handled = action_of(number)->sa_handler != SIG_DFL;
    bool from_outside = info->si_code <= 0 && info->si_pid != getpid();
    unsigned flags = is_handled ? CRASH_MAY_RECOVER : 0;
    if (number == SIGSEGV && info->si_code > 0 &&
        signal_stacks_is_overflow(info->si_addr, &interrupted->uc_mcontext))
        flags |= CRASH_STACK_OVERFLOW;
    if (!from_outside)
        report_signal(number, flags, &interrupted->uc_mcontext);

    struct action_edit edit;
    action_edit_begin(&edit, number);
    /*
     * A handler that was installed past this library may have called this one as its predecessor.
     */
    if (!edit.was_in_front)
        next_sigaction()(number, action_of(number), NULL);
    action_edit_end(&edit, false);
    signal_stacks_give_up(interrupted);
    send_again(number, info);
    errno = saved_errno;
}

static void take_over_after_fork(void)
{
    holder = 0;
    owner = getpid();
}

__attribute__((constructor)) static void catch_faults(void)
{
    int saved_errno = errno;
    next_sigaction();
    next_signal();
    next___sysv_signal();
    if (connect_prepare() && !pthread_atfork(NULL, NULL, take_over_after_fork)) {
        signal_stacks_start();
        owner = getpid();
        for (size_t i = 0; i < COUNT_OF(fault_signals); i++) {
            struct action_edit edit;
            action_edit_begin(&edit, fault_signals[i]);
            action_edit_end(&edit, true);
        }
        start_announce();
    }
    errno = saved_errno;
}
