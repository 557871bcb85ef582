#include "rank/writer/guest.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"

struct thread_start {
    void *(*run)(void *);
    void *argument;
};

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
    struct thread_start start = *(struct thread_start *)context;
    free(context);
    started++;
    start.run(start.argument);
    ended++;
    return NULL;
}

int guest_start_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    struct thread_start *start = malloc(sizeof(*start));
    if (!start)
        return -ENOMEM;
    *start = (struct thread_start){run, argument};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run_counted, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        free(start);
    else
        pthread_setname_np(*thread, name);
    return -error;
}

struct thread_counts guest_count_threads(void)
{
    return (struct thread_counts){.ended = ended, .started = started};
}

void guest_forget_after_fork(void)
{
    started = ended = 0;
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
