#include "rank/preload/signal_stacks.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/preload/next.h"
#include "rank/preload/origin.h"

/* The program's handlers for other signals run here too, if they ask for such a stack. */
#define STACK_SIZE (64 << 10)

/* The kernel accepts a smaller one, and kills the process if a signal's frame does not fit it. */
#define SMALL_STACK_SIZE (8 << 10)

/* Past so many threads at once, the address space and the kernel's mappings are left alone. */
#define STACK_LIMIT 1024

/* Lets a handler that runs on the stack take it out of use. Only the kernel's headers have it. */
#define SS_AUTODISARM ((int)(1U << 31))

/* No function reaches further below the stack pointer than this. */
#define REACH_BELOW 4096

/* What a new thread is to run. It lies at the bottom of the thread's signal stack. */
struct thread_start {
    void *(*run)(void *);
    void *argument;
};

static atomic_bool started, has_small_stack;
static pthread_key_t stack_key; /* for its destructor */
static _Atomic int stack_count;
static __thread char *own_stack __attribute__((tls_model("initial-exec")));

DEFINE_NEXT(sigaltstack)
DEFINE_NEXT(pthread_create)

static void stack_destroy(char *stack)
{
    size_t guard = (size_t)getpagesize();
    if (stack)
        munmap(stack - guard, guard + STACK_SIZE);
    stack_count--;
}

static char *stack_create(void)
{
    size_t guard = (size_t)getpagesize();
    char *memory = ++stack_count > STACK_LIMIT
                       ? MAP_FAILED
                       : mmap(NULL, guard + STACK_SIZE, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    char *stack = memory == MAP_FAILED ? NULL : memory + guard;
    if (stack && !mprotect(stack, STACK_SIZE, PROT_READ | PROT_WRITE))
        return stack;
    stack_destroy(stack);
    return NULL;
}

static bool is_own(const stack_t *stack)
{
    return own_stack && stack->ss_sp == own_stack;
}

static void use_own_if_none(void)
{
    stack_t current, own = {.ss_sp = own_stack, .ss_flags = SS_AUTODISARM, .ss_size = STACK_SIZE};
    if (own_stack && !next_sigaltstack()(NULL, &current) && current.ss_flags & SS_DISABLE)
        next_sigaltstack()(&own, NULL);
}

static void adopt(char *stack)
{
    own_stack = stack;
    pthread_setspecific(stack_key, stack);
    use_own_if_none();
}

static void release_at_thread_exit(void *stack)
{
    stack_t current;
    if (!next_sigaltstack()(NULL, &current) && is_own(&current))
        next_sigaltstack()(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    own_stack = NULL;
    stack_destroy(stack);
}

static void *start_thread(void *stack)
{
    struct thread_start start = *(struct thread_start *)stack;
    int saved_errno = errno;
    adopt(stack);
    errno = saved_errno;
    return start.run(start.argument);
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*run)(void *), void *argument)
{
    int saved_errno = errno;
    char *stack = started ? stack_create() : NULL;
    errno = saved_errno;
    if (stack) {
        *(struct thread_start *)(void *)stack = (struct thread_start){run, argument};
        if (!next_pthread_create()(thread, attributes, start_thread, stack))
            return 0;
        stack_destroy(stack); /* it may have taken the very room that the thread lacked */
    }
    return next_pthread_create()(thread, attributes, run, argument);
}

EXPORTED int sigaltstack(const stack_t *stack, stack_t *old)
{
    int result = next_sigaltstack()(stack, old);
    if (!result && stack && !(stack->ss_flags & SS_DISABLE) && stack->ss_size < SMALL_STACK_SIZE)
        has_small_stack = true;
    if (!result && old && is_own(old))
        *old = (stack_t){.ss_flags = SS_DISABLE};
    return result;
}

void signal_stacks_start(void)
{
    next_sigaltstack();
    if (pthread_key_create(&stack_key, release_at_thread_exit))
        return;
    adopt(stack_create());
    started = true;
}

/* The kernel reads the set before it looks at what to do with it, and this asks nothing valid. */
static bool is_readable(uintptr_t address)
{
    const size_t set_size = 8;
    return syscall(SYS_rt_sigprocmask, -1, address, NULL, set_size) == 0 || errno != EFAULT;
}

bool signal_stacks_may_be_too_small(void)
{
    return has_small_stack;
}

uintptr_t signal_stacks_pointer(const mcontext_t *registers)
{
#if defined(__x86_64__)
    return (uintptr_t)registers->gregs[REG_RSP];
#else
    return registers->sp;
#endif
}

bool signal_stacks_is_overflow(const void *address, const mcontext_t *registers)
{
    uintptr_t pointer = signal_stacks_pointer(registers);
    /* A large frame moves the pointer past the stack's end, and may first be touched anywhere. */
    uintptr_t failed = (uintptr_t)address;
    return pointer > REACH_BELOW && failed >= pointer - REACH_BELOW &&
           (failed < pointer || !is_readable(pointer));
}

void signal_stacks_give_up(ucontext_t *interrupted)
{
    if (is_own(&interrupted->uc_stack))
        interrupted->uc_stack = (stack_t){.ss_flags = SS_DISABLE};
}
