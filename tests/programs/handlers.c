/* handlers CASE: deals with faults in one way, and prints all that it can see of how they go. */
#include <pthread.h>
#include <rankfs.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define BAD_ADDRESS ((volatile char *)16)

static volatile char *volatile target = BAD_ADDRESS;
static sigjmp_buf recovery;

static void fault(void)
{
    *target = 1;
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), unsigned flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = (int)(SA_SIGINFO | flags)};
    sigaddset(&action.sa_mask, SIGUSR1);
    sigaction(number, &action, NULL);
}

static void describe(int number, siginfo_t *info, void *context)
{
    sigset_t mask;
    (void)context;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("signal %d, code %d, at the address: %d, blocked: %d %d %d\n", number, info->si_code,
           info->si_addr == BAD_ADDRESS, sigismember(&mask, number), sigismember(&mask, SIGUSR1),
           sigismember(&mask, SIGUSR2));
}

static void describe_and_exit(int number, siginfo_t *info, void *context)
{
    describe(number, info, context);
    _exit(7);
}

static void describe_and_raise(int number, siginfo_t *info, void *context)
{
    describe(number, info, context);
    signal(number, SIG_DFL);
    raise(number);
}

static void use_much_stack(int number, siginfo_t *info, void *context)
{
    volatile char room[1 << 20];
    for (size_t i = sizeof(room); i--;)
        room[i] = 0;
    describe_and_exit(number, info, context);
}

static void jump_back(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    siglongjmp(recovery, 1);
}

static void unprotect(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE);
}

static void print_action(int number)
{
    struct sigaction action;
    sigaction(number, NULL, &action);
    const char *name = action.sa_handler == SIG_DFL      ? "default"
                       : action.sa_handler == SIG_IGN    ? "ignored"
                       : action.sa_sigaction == describe ? "own"
                                                         : "other";
    int flags = action.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER);
    printf("%d: %s %x %d\n", number, name, flags, sigismember(&action.sa_mask, SIGUSR2));
}

static void *print_signal_stack(void *unused)
{
    stack_t stack;
    sigaltstack(NULL, &stack);
    printf("signal stack: %d %zu\n", stack.ss_flags, stack.ss_size);
    return unused;
}

static void looks(void)
{
    pthread_t thread;
    print_action(SIGSEGV);
    handle(SIGBUS, describe, SA_NODEFER);
    print_action(SIGBUS);
    printf("%d\n", signal(SIGFPE, SIG_IGN) == SIG_DFL);
    print_action(SIGFPE);
    print_signal_stack(NULL);
    pthread_create(&thread, NULL, print_signal_stack, NULL);
    pthread_join(thread, NULL);
    execlp("grep", "grep", "SigIgn", "/proc/self/status", NULL);
}

static void exits(void)
{
    handle(SIGSEGV, describe_and_exit, 0);
    fault();
}

static void raises(void)
{
    handle(SIGSEGV, describe_and_raise, 0);
    fault();
}

static void handles_once(void)
{
    handle(SIGSEGV, describe, SA_RESETHAND);
    fault();
}

static void returns_from_abort(void)
{
    handle(SIGABRT, describe, 0);
    abort();
}

static void needs_stack(void)
{
    handle(SIGSEGV, use_much_stack, SA_ONSTACK);
    fault();
}

static void probes(void)
{
    for (volatile int i = 0; i < 1000; i++) {
        handle(SIGSEGV, jump_back, 0);
        if (!sigsetjmp(recovery, 1))
            fault();
        signal(SIGSEGV, SIG_DFL);
    }
}

static void collects_garbage(void)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    target = page;
    handle(SIGSEGV, unprotect, 0);
    for (int i = 0; i < 1000; i++) {
        fault();
        mprotect(page, 1, PROT_NONE);
    }
}

static void waits(void)
{
    pause();
}

static void recovers_and_waits(void)
{
    collects_garbage();
    puts("recovered");
    pause();
}

/* As Python's subprocess does. */
static void resets_in_vfork(void)
{
    handle(SIGSEGV, describe_and_exit, 0);
    /* NOLINTBEGIN(clang-analyzer-*) */
    if (!vfork()) {
        signal(SIGSEGV, SIG_DFL);
        _exit(0);
    }
    /* NOLINTEND(clang-analyzer-*) */
    fault();
}

static void child_faults(void)
{
    int status;
    if (!fork())
        fault();
    wait(&status);
    printf("%d\n", WTERMSIG(status));
}

static void *fault_in_thread(void *unused)
{
    fault();
    return unused;
}

static void all_threads_fault(void)
{
    pthread_t thread;
    for (int i = 0; i < 8; i++)
        pthread_create(&thread, NULL, fault_in_thread, NULL);
    fault();
}

static void *end_early(void *unused)
{
    pthread_exit(unused);
}

static int count_mappings(void)
{
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = getc(maps)) != EOF;)
        count += byte == '\n';
    fclose(maps);
    return count;
}

static void starts_many_threads(void)
{
    int before = count_mappings();
    for (int i = 0; i < 500; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, end_early, NULL);
        pthread_join(thread, NULL);
    }
    printf("leaks: %d\n", count_mappings() > before + 100);
}

static void admits_everyone(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    fault();
}

static void faults_when_told(void)
{
    puts("ready");
    getchar();
    fault();
}

#define CASE(name)  \
    {               \
#name, name \
    }

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(fault),
    CASE(looks),
    CASE(exits),
    CASE(raises),
    CASE(handles_once),
    CASE(returns_from_abort),
    CASE(needs_stack),
    CASE(probes),
    CASE(collects_garbage),
    CASE(recovers_and_waits),
    CASE(resets_in_vfork),
    CASE(child_faults),
    CASE(all_threads_fault),
    CASE(starts_many_threads),
    CASE(admits_everyone),
    CASE(faults_when_told),
    CASE(waits),
};

/* With a second argument it opens no trace. */
int main(int argc, char **argv)
{
    setbuf(stdout, NULL);
    if (argc == 2)
        rankfs_open(NULL, -1, -1);
    for (size_t i = 0; argc > 1 && i < sizeof(cases) / sizeof(*cases); i++) {
        if (!strcmp(argv[1], cases[i].name)) {
            cases[i].run();
            return rankfs_close() != 0;
        }
    }
    return 2;
}
