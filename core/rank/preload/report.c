#include "rank/preload/report.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "python/traceback.h"
#include "rank/preload/connect.h"

#define ANSWER_SECONDS 5

/* A program that handles faults as a matter of course is not held up for each. */
#define RECOVERABLE_REPORTS 3

/* The process in which a thread is reporting. A child of a fork finds another's here, or 0. */
static _Atomic pid_t reporter;

/* Only that thread uses these. */
static struct notice notice; /* too large for a small stack */
static pid_t failed;         /* the process that has reported a fatal failure */
static int recoverable_reports;

/* Returns whether it came in time, or the connection has ended. */
static bool await_answer(int channel, int seconds)
{
    struct pollfd answer = {.fd = channel, .events = POLLIN};
    int64_t deadline = time_now(CLOCK_MONOTONIC) + seconds * SECOND;
    for (int64_t left; (left = deadline - time_now(CLOCK_MONOTONIC)) > 0;)
        if (poll(&answer, 1, (int)(left / MILLISECOND) + 1) > 0)
            return true;
    return false;
}

static void send_and_wait(const char *frames)
{
    int channel = connect_to_supervisor();
    if (channel < 0)
        return;
    char answer;
    if (!channel_send(channel, &notice, frames, -1) && await_answer(channel, ANSWER_SECONDS) &&
        read(channel, &answer, 1) == 1)
        await_answer(channel, CRASH_SECONDS);
    close(channel);
}

/* A second thread that fails waits here, or it would end the process before the first is taken. */
static void take_turn(pid_t process)
{
    while (atomic_exchange(&reporter, process) == process)
        poll(NULL, 0, 10);
}

struct failure {
    enum crash_cause cause;
    unsigned flags;
    int signal;
    int code;
    const char *text;
    const char *frames;
    const mcontext_t *registers;
};

static void fill_notice(const struct failure *failure)
{
    struct crash *record = &notice.crash.record;
    memset(&notice, 0, sizeof(notice));
    notice.kind = NOTICE_CRASH;
    record->time = time_now(CLOCK_REALTIME);
    record->cause = failure->cause;
    record->flags = failure->flags;
    record->signal = failure->signal;
    record->code = failure->code;
    record->tid = (int32_t)syscall(SYS_gettid);
    if (failure->text)
        memcpy(record->text, failure->text, strnlen(failure->text, sizeof(record->text) - 1));
    if ((notice.crash.has_registers = failure->registers))
        notice.crash.registers = *failure->registers;
}

static void report(const struct failure *failure)
{
    int saved_errno = errno, cancel_state;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

    pid_t process = getpid();
    bool fatal = !(failure->flags & CRASH_MAY_RECOVER);
    take_turn(process);
    if (failed != process && (fatal || recoverable_reports < RECOVERABLE_REPORTS)) {
        if (fatal)
            failed = process;
        else
            recoverable_reports++;
        fill_notice(failure);
        send_and_wait(failure->frames);
    }
    reporter = 0;

    pthread_setcancelstate(cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = saved_errno;
}

void report_signal(int number, unsigned flags, const mcontext_t *registers)
{
    report(&(struct failure){
        .cause = CRASH_SIGNAL, .flags = flags, .signal = number, .registers = registers});
}

void rankfs_report_crash(enum crash_cause cause, int code, const char *text)
{
    report(&(struct failure){.cause = cause, .code = code, .text = text});
}

/* Of a traceback that is too long, the innermost frames say most. */
static const char *last_frames(const char *frames)
{
    size_t length = frames ? strlen(frames) : 0;
    if (length < NOTICE_TEXT_LIMIT)
        return frames;
    const char *line_end = strchr(frames + length - NOTICE_TEXT_LIMIT + 1, '\n');
    return line_end ? line_end + 1 : NULL;
}

void report_early_exit(int status, const char *frames)
{
    report(&(struct failure){.cause = CRASH_EXIT, .code = status, .frames = last_frames(frames)});
}

static void add_frame(const char *file, uint32_t line, const char *function, void *frames)
{
    buffer_printf(frames, "%u\t%s\t%s\n", line, file, function);
}

void rankfs_report_exception(const char *text, const char *frames)
{
    struct buffer workers_text = {0}, all_frames = {0};
    buffer_puts(&all_frames, frames);
    if (python_traceback_of_worker(text, &workers_text, add_frame, &all_frames))
        text = buffer_string(&workers_text);
    frames = buffer_string(&all_frames);
    report(
        &(struct failure){.cause = CRASH_EXCEPTION, .text = text, .frames = last_frames(frames)});
    buffer_free(&workers_text);
    buffer_free(&all_frames);
}
