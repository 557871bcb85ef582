#include "rank/guest/guest.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"
#include "rank/guest/heap.h"

/* More than a trace adds to a process with a few threads. */
#define ADDRESS_SPACE_NEEDED (16 << 20)

#define LOOK_INTERVAL (200 * MILLISECOND)
#define EXIT_STACK_SIZE (4 << 20) /* the program's exit handlers run on it */

struct guest_thread {
    const char *name;
    void *(*run)(void *);
    void *argument;
};

/* The library's own threads. Each exists for all the time that it is counted as running. */
static _Atomic uint32_t started, ended;

struct guest guest_enter(void)
{
    struct guest guest = {.error = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guest.cancel_state);
    return guest;
}

void guest_leave(const struct guest *guest)
{
    pthread_setcancelstate(guest->cancel_state, NULL);
    errno = guest->error;
}

static void write_without_signals(const struct buffer *line)
{
    sigset_t all, before, raised;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (write(STDERR_FILENO, line->data, line->size) < 0 && (errno == EPIPE || errno == EFBIG)) {
        sigemptyset(&raised);
        sigaddset(&raised, errno == EPIPE ? SIGPIPE : SIGXFSZ);
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void guest_warn(const char *format, ...)
{
    char message[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    struct buffer line = {0};
    buffer_puts(&line, "rankfs: ");
    text_put_printable(&line, message);
    buffer_putc(&line, '\n');
    write_without_signals(&line);
    buffer_free(&line);
}

static void *run_counted(void *context)
{
    struct guest_thread start = *(struct guest_thread *)context;
    heap_adopt_thread();
    free(context);
    pthread_setname_np(pthread_self(), start.name);
    started++;
    start.run(start.argument);
    ended++;
    return NULL;
}

/* glibc has no public call for the size of the static thread-local data. Runtimes use this one. */
static size_t least_stack_size(const pthread_attr_t *attributes)
{
    static size_t (*_Atomic get_minstack)(const pthread_attr_t *);
    if (!get_minstack)
        get_minstack = dlsym(RTLD_DEFAULT, "__pthread_get_minstack");
    return get_minstack ? get_minstack(attributes) : 0;
}

int guest_start_thread(pthread_t *thread, const char *name, size_t stack_size, void *(*run)(void *),
                       void *argument)
{
    struct guest_thread *start = heap_allocate(sizeof(*start));
    if (!start)
        return -ENOMEM;
    *start = (struct guest_thread){name, run, argument};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, least_stack_size(&attributes) + stack_size);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, &attributes, run_counted, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        free(start);
    return -error;
}

static void *do_nothing(void *unused)
{
    return unused;
}

/*
 * pthread_create calls malloc, which the helper must not, unless it can reuse the stack of a thread
 * that has ended. So two are left behind: one for the helper, and one for the thread that it
 * starts.
 */
int guest_prepare_threads(void)
{
    void *space = mmap(NULL, ADDRESS_SPACE_NEEDED, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (space == MAP_FAILED)
        return -ENOMEM;
    munmap(space, ADDRESS_SPACE_NEEDED);

    pthread_t threads[2];
    size_t count = 0;
    int error = 0;
    while (count < COUNT_OF(threads) &&
           !(error =
                 guest_start_thread(&threads[count], "rankfs", GUEST_STACK_SIZE, do_nothing, NULL)))
        count++;
    while (count)
        pthread_join(threads[--count], NULL);
    return error;
}

/* The headers of a kernel before 5.9 lack these, and the program may yet run on a later one. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE 2U
#endif

void guest_separate_descriptors(void)
{
#ifndef __SANITIZE_THREAD__ /* which takes equal numbers for the same file */
    if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE))
        return;
    /* Copies of input and output would keep pipes open after the program has closed them. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    for (int fd = 0; fd >= 0 && fd < STDERR_FILENO;)
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
#endif
}

static pthread_key_t exit_key;
static atomic_bool watching;

static bool program_has_ended(void)
{
    /* The folder has a link for each thread, as well as the two that every folder has. */
    const nlink_t folder = 2, ended_main = 1;
    struct stat tasks;
    uint32_t own_ended = ended, own_started = started;
    return proc_state(getpid()) == 'Z' && !stat("/proc/self/task", &tasks) && ended == own_ended &&
           tasks.st_nlink == folder + ended_main + own_started - own_ended;
}

static void *exit_after_program(void *unused)
{
    (void)unused;
    while (!program_has_ended())
        nanosleep(&(struct timespec){.tv_nsec = LOOK_INTERVAL}, NULL);
    exit(EXIT_SUCCESS);
}

static void start_watching(void *unused)
{
    (void)unused;
    pthread_t thread;
    uint32_t own_ended = ended;
    if (started != own_ended && !atomic_exchange(&watching, true) &&
        !guest_start_thread(&thread, "rankfs-exit", EXIT_STACK_SIZE, exit_after_program, NULL))
        pthread_detach(thread);
}

static void create_exit_key(void)
{
    pthread_key_create(&exit_key, start_watching);
}

void guest_watch_for_last_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_exit_key);
    pthread_setspecific(exit_key, &exit_key);
}

void guest_forget_after_fork(void)
{
    started = ended = 0;
    watching = false;
    heap_forget_after_fork();
}
