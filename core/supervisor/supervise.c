#include "supervisor/supervise.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/log.h"
#include "base/proc.h"
#include "supervisor/crash/early_crash.h"
#include "supervisor/hang/late_starts.h"
#include "supervisor/hang/watchdog.h"
#include "supervisor/job_log.h"
#include "supervisor/supervised.h"

/* For what no notice or signal announces. */
#define LOOK_INTERVAL (2 * SECOND)
#define HELD_UP_LOOKS 4

/* How long, after the program's end, ranks beneath it have to end too, and workers to finish. */
#define ORPHAN_PATIENCE (500 * MILLISECOND)
#define NAMING_PATIENCE (5 * SECOND)
#define SEALING_PATIENCE (15 * SECOND)
#define SPEAKING_PATIENCE (2 * SECOND)

/* A launcher needs a few seconds to end its ranks on other hosts. */
#define KILL_DELAY (5 * SECOND)

/* A failure so soon after the job was told to end is taken for the answer to that. */
#define AFTERMATH (30 * SECOND)

/* A program that aborts when it is told to end may do so before this process is told. */
#define ABORT_PATIENCE (150 * MILLISECOND)

/* The rank that starts a stand-in connects within this long. */
#define FIRST_CONNECTION_PATIENCE (5 * SECOND)

struct connection {
    int fd; /* -1 once it has ended */
    pid_t pid;
    struct supervised *rank; /* if it has said that it is one */
};

/* How far the ending of a job that hangs has got here. Zeroed, it has not begun. */
struct job_ending {
    bool begun;
    int signal; /* the next to send, or 0 */
    int64_t signal_at;
    struct buffer descendants; /* of pid_t: the processes below the ranks at the first signal */
    int64_t listed_at;         /* on CLOCK_BOOTTIME; a process that is younger only shares a pid */
};

/* Times are on the monotonic clock. */
struct supervisor {
    struct child child;
    int listener;
    bool was_needed;           /* by a trace or a crash: any process may say that it has started */
    struct buffer connections; /* of struct connection */
    struct supervised_list ranks;
    struct binaries binaries;
    struct known_ranks known;
    struct buffer early_crashes; /* of struct worker: each for a process with no trace */
    bool heard;                  /* of a trace, or that the user knows why there is none */

    struct late_starts late_starts;
    struct watchdogs watchdogs;
    struct job_ending ending;
    bool has_seen_abort;

    int64_t woke_at; /* in Unix time; the ends that one wake-up shows are in no order */
    int64_t look_at;
    int held_up_looks;
};

/* `delay` gives the job's other ranks time to hear of the end before they lose a peer. */
static void ending_begin(struct job_ending *ending, int64_t delay)
{
    if (!ending->begun)
        *ending =
            (struct job_ending){true, SIGTERM, .signal_at = time_now(CLOCK_MONOTONIC) + delay};
}

static void send_signal(pid_t pid, int signal)
{
    if (pid > 0 && !kill(pid, signal))
        kill(pid, SIGCONT);
}

static void list_descendants(struct job_ending *ending, struct supervised_list *ranks)
{
    for (struct supervised *rank = LIST_FIRST(ranks); rank; rank = LIST_NEXT(rank, link))
        if (!rank->disconnected_at)
            proc_list_descendants(&ending->descendants, rank->pid);
    ending->listed_at = time_now(CLOCK_BOOTTIME);
}

/* Kills what the ranks have left running, which would keep their launcher waiting on its pipes. */
static void kill_descendants(struct job_ending *ending)
{
    for (size_t i = 0; i < BUFFER_COUNT(&ending->descendants, pid_t); i++) {
        pid_t pid = BUFFER_ITEMS(&ending->descendants, pid_t)[i];
        struct proc_stat stat;
        if (!proc_stat(pid, 0, &stat) && stat.started <= ending->listed_at)
            kill(pid, SIGKILL);
    }
    buffer_free(&ending->descendants);
}

/* Sends the signals that are due. Returns the time at which to call it again. */
static int64_t ending_work(struct job_ending *ending, struct child *child,
                           struct supervised_list *ranks)
{
    /* Whatever a rank dies of from now on, it is not at fault. */
    if (ending->begun)
        child->death.forwarded = SIGTERM;
    if (!ending->signal)
        return INT64_MAX;
    int64_t now = time_now(CLOCK_MONOTONIC);
    if (now < ending->signal_at)
        return ending->signal_at;

    if (ending->signal == SIGTERM)
        list_descendants(ending, ranks);
    else
        kill_descendants(ending);
    if (!child->ended)
        send_signal(child->pid, ending->signal);
    for (struct supervised *rank = LIST_FIRST(ranks); rank; rank = LIST_NEXT(rank, link))
        if (!rank->disconnected_at && rank->pid != child->pid)
            send_signal(rank->pid, ending->signal);
    ending->signal = ending->signal == SIGTERM ? SIGKILL : 0;
    ending->signal_at = now + KILL_DELAY;
    return ending->signal_at;
}

/*
 * The rank's own trace has taken the place of any provisional one, whichever process that is for.
 */
static void note_own_trace(struct supervisor *supervisor, pid_t pid, const struct received *opened)
{
    supervisor->heard = true;
    ranks_add(&supervisor->known.numbers, opened->notice.opened.slot.rank);
    known_ranks_rule_out(&supervisor->known, pid);
    for (struct supervised *rank = LIST_FIRST(&supervisor->ranks); rank;
         rank = LIST_NEXT(rank, link))
        if (rank->slot.is_provisional && rank->slot.rank == opened->notice.opened.slot.rank &&
            !strcmp(rank->path, opened->text))
            late_starts_drop(&supervisor->late_starts, rank->pid);
}

static void add_rank(struct supervisor *supervisor, struct connection *connection,
                     struct received *opened)
{
    pid_t late_process = opened->notice.opened.late_process;
    if (connection->rank || opened->passed < 0 || opened->notice.opened.slot.rank < 0)
        return;
    if (!late_process)
        note_own_trace(supervisor, connection->pid, opened);
    connection->rank =
        supervised_create(late_process ?: connection->pid, opened, &supervisor->binaries);
    if (!connection->rank)
        return;
    LIST_INSERT_HEAD(&supervisor->ranks, connection->rank, link);
    if (supervisor->child.pid) /* a stand-in is itself outside the job's process groups */
        supervised_start_backup(connection->rank);
    if (!late_process)
        supervised_start_sampler(connection->rank);
}

static void note_no_trace(struct supervisor *supervisor, pid_t pid)
{
    supervisor->heard = true;
    known_ranks_rule_out(&supervisor->known, pid);
}

/* The process waits until the connection is closed, here and in the worker that inherits it. */
static void take_crash(struct supervisor *supervisor, struct connection *connection,
                       const struct received *notice)
{
    struct supervised *rank = LIST_FIRST(&supervisor->ranks);
    while (rank && (rank->pid != connection->pid || rank->gone || rank->is_withdrawn))
        rank = LIST_NEXT(rank, link);
    send(connection->fd, "", 1, MSG_NOSIGNAL);
    if (notice->notice.crash.record.cause == CRASH_ABORT_CALL && !supervisor->has_seen_abort) {
        supervisor->has_seen_abort = true;
        child_await_end_of_job(&supervisor->child, ABORT_PATIENCE);
    }

    struct worker early = {0};
    bool is_exit = notice->notice.crash.record.cause == CRASH_EXIT;
    int64_t told_to_end = supervisor->child.told_to_end;
    bool is_aftermath = supervisor->ending.begun ||
                        (told_to_end && time_now(CLOCK_MONOTONIC) < told_to_end + AFTERMATH);
    if (is_aftermath && rank && !rank->crash.record.cause)
        rank->death.flags |= DEATH_FAILED_LATER;
    if (is_aftermath)
        ; /* it has only lost its peers, or does as it was told */
    else if (rank && (rank->slot.is_provisional || !is_exit))
        supervised_note_crash(rank, notice);
    else if (!rank)
        early_crash_take(&early, connection->pid, notice, &supervisor->known,
                         supervisor->child.pid);
    if (!rank && !is_aftermath)
        supervised_note_childs_crash(&supervisor->ranks, connection->pid, notice);
    if (early.pid)
        buffer_append(&supervisor->early_crashes, &early, sizeof(early));
    if (early.pid && is_exit) /* which the process above it may well outlive */
        late_starts_drop(&supervisor->late_starts, connection->pid);
    else if (early.pid)
        known_ranks_rule_out(&supervisor->known, connection->pid);
    file_close(&connection->fd);
}

static void reap_early_crashes(struct supervisor *supervisor)
{
    struct worker *workers = BUFFER_ITEMS(&supervisor->early_crashes, struct worker);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&supervisor->early_crashes, struct worker); i++) {
        supervisor->heard |= worker_reap(&workers[i]) == 0;
        if (workers[i].pid)
            workers[kept++] = workers[i];
    }
    supervisor->early_crashes.size = kept * sizeof(struct worker);
}

static void take_notice(struct supervisor *supervisor, struct connection *connection,
                        struct received *received)
{
    const struct notice *notice = &received->notice;
    struct supervised *rank = connection->rank;
    supervisor->was_needed |= notice->kind == NOTICE_OPENED || notice->kind == NOTICE_CRASH;
    if (notice->kind == NOTICE_OPENED)
        add_rank(supervisor, connection, received);
    else if (notice->kind == NOTICE_NO_TRACE)
        note_no_trace(supervisor, connection->pid);
    else if (notice->kind == NOTICE_CRASH)
        take_crash(supervisor, connection, received);
    else if (notice->kind == NOTICE_BINARY)
        binaries_hold(&supervisor->binaries, &received->passed, notice->inode, received->text);
    else if (notice->kind == NOTICE_STARTED)
        late_starts_add(&supervisor->late_starts, connection->pid);
    else if (notice->kind == NOTICE_NO_RANK)
        late_starts_drop(&supervisor->late_starts, connection->pid);
    else if (!rank || rank->is_withdrawn)
        return;
    else if (notice->kind == NOTICE_CLOSED)
        supervised_note_closed(rank, notice);
    else if (notice->kind == NOTICE_OVERDUE)
        watchdogs_note_overdue(&supervisor->watchdogs,
                               (struct overdue_rank){rank->slot.rank, rank->run, rank->path},
                               notice->limits);
    else if (notice->kind == NOTICE_ENDED)
        ending_begin(&supervisor->ending, notice->delay);
    else
        supervised_want_stacks(rank, notice);
}

static void read_connection(struct supervisor *supervisor, struct connection *connection)
{
    static struct received received;
    int error = 0;
    while (connection->fd >= 0 && !(error = channel_receive(connection->fd, &received))) {
        take_notice(supervisor, connection, &received);
        file_close(&received.passed);
    }
    if (error == -EAGAIN)
        return;
    file_close(&connection->fd);
    if (connection->rank)
        supervised_note_disconnected(connection->rank, &supervisor->child, &supervisor->ranks,
                                     supervisor->woke_at);
}

/* `polled` has an entry for each connection that there was before the wait. */
static void read_channel(struct supervisor *supervisor, const struct pollfd *polled)
{
    struct buffer *list = &supervisor->connections;
    size_t old = BUFFER_COUNT(list, struct connection), kept = 0;
    for (struct connection new = {0};
         (new.fd = channel_accept(supervisor->listener, &new.pid)) >= 0;)
        buffer_append(list, &new, sizeof(new));

    struct connection *connections = BUFFER_ITEMS(list, struct connection);
    for (size_t i = 0; i < BUFFER_COUNT(list, struct connection); i++) {
        if (i >= old || polled[i].revents)
            read_connection(supervisor, &connections[i]);
        if (connections[i].fd >= 0)
            connections[kept++] = connections[i];
    }
    list->size = kept * sizeof(struct connection);
}

/* Sleeps until something happens or the time `until` comes, and takes in what has happened. */
static void take_events(struct supervisor *supervisor, int64_t until)
{
    static struct buffer polled;
    const int own[] = {supervisor->child.signals, supervisor->listener};
    const struct connection *connections =
        BUFFER_ITEMS(&supervisor->connections, struct connection);
    size_t count = COUNT_OF(own) + BUFFER_COUNT(&supervisor->connections, struct connection);
    struct pollfd *entries = (void *)buffer_reserve(&polled, count * sizeof(*entries));
    if (!entries) {
        log_warning("rankfs-run: out of memory");
        exit(EXIT_FAILURE);
    }
    for (size_t i = 0; i < count; i++) {
        int fd = i < COUNT_OF(own) ? own[i] : connections[i - COUNT_OF(own)].fd;
        entries[i] = (struct pollfd){.fd = fd, .events = POLLIN};
    }
    struct timespec patience = time_to_timespec(MAX(until - time_now(CLOCK_MONOTONIC), 0));
    ppoll(entries, count, &patience, NULL);
    supervisor->woke_at = time_now(CLOCK_REALTIME);
    child_take_signals(&supervisor->child);
    read_channel(supervisor, entries + COUNT_OF(own));
}

static _Noreturn void finish(struct supervisor *supervisor)
{
    const struct death ended = {.exit_code = STATUS_ENDED_HANG};
    kill_descendants(&supervisor->ending);
    child_imitate(&supervisor->child, supervisor->ending.begun ? &ended : &supervisor->child.death);
}

/* Standard error may be a full pipe, or a file on a filesystem that hangs. So a worker speaks. */
static _Noreturn void finish_after_saying(struct supervisor *supervisor, worker_task *say,
                                          void *context)
{
    struct worker speaker;
    worker_start(&speaker, say, context, 0);
    int64_t deadline = time_now(CLOCK_MONOTONIC) + SPEAKING_PATIENCE;
    while (speaker.pid && time_now(CLOCK_MONOTONIC) < deadline) {
        take_events(supervisor, deadline);
        worker_reap(&speaker);
    }
    finish(supervisor);
}

static int say_not_sealed(void *unused)
{
    (void)unused;
    log_warning(
        "rankfs-run: the trace is not sealed, as its filesystem does not answer; try rankfs --seal "
        "later");
    return 0;
}

static int say_why_no_trace(void *program)
{
    child_explain_no_trace(program);
    return 0;
}

static _Noreturn void give_up_sealing(struct supervisor *supervisor)
{
    finish_after_saying(supervisor, say_not_sealed, NULL);
}

static void look(struct supervisor *supervisor)
{
    int status;
    struct child *child = &supervisor->child;
    bool held_up = !child->ended && child_is_held_up(child, &status);
    supervisor->held_up_looks = held_up ? supervisor->held_up_looks + 1 : 0;
    if (supervisor->held_up_looks == HELD_UP_LOOKS) {
        child_note_end(child, status);
        give_up_sealing(supervisor);
    }
    for (struct supervised *rank = LIST_FIRST(&supervisor->ranks); rank;
         rank = LIST_NEXT(rank, link))
        supervised_look(rank, LOOK_INTERVAL);
}

/* Starts the work that is due, and returns the time at which more will be. */
static int64_t work(struct supervisor *supervisor)
{
    int64_t now = time_now(CLOCK_MONOTONIC);
    if (now >= supervisor->look_at) {
        look(supervisor);
        supervisor->look_at = now + LOOK_INTERVAL;
    }
    int64_t next = ending_work(&supervisor->ending, &supervisor->child, &supervisor->ranks);
    next = MIN(next, supervisor->look_at);
    int64_t late =
        late_starts_work(&supervisor->late_starts, &supervisor->known, supervisor->child.pid);
    next = MIN(next, late);
    reap_early_crashes(supervisor);
    watchdogs_reap(&supervisor->watchdogs);
    for (struct supervised *rank = LIST_FIRST(&supervisor->ranks), *later; rank; rank = later) {
        later = LIST_NEXT(rank, link);
        if (rank->slot.is_provisional && !rank->gone &&
            late_starts_has_dropped(&supervisor->late_starts, rank->pid))
            supervised_withdraw(rank);
        int64_t due = supervised_work(rank, &supervisor->child, &supervisor->ranks);
        supervisor->heard |= rank->gone && !rank->is_withdrawn;
        next = MIN(next, due);
        if (rank->job_ended && !supervisor->ending.begun) {
            ending_begin(&supervisor->ending, LOOK_INTERVAL);
            next = now;
        }
        if (rank->gone && !supervised_is_busy(rank)) {
            LIST_REMOVE(rank, link);
            supervised_destroy(rank);
        }
    }
    return next;
}

/* How long after the program's end it is worth waiting for what is left to do. */
static int64_t patience_at_end(const struct supervisor *supervisor)
{
    int64_t patience = supervisor->early_crashes.size ? NAMING_PATIENCE : 0;
    for (struct supervised *rank = LIST_FIRST(&supervisor->ranks); rank;
         rank = LIST_NEXT(rank, link)) {
        bool dying = rank->disconnected_at && (rank->needs_seal || rank->sampler.pid);
        patience = MAX(patience, rank->sealer.pid            ? SEALING_PATIENCE
                                 : rank->reader.pid || dying ? NAMING_PATIENCE
                                                             : ORPHAN_PATIENCE);
        patience = MAX(patience, rank->teller.pid ? JOB_LOG_PATIENCE : 0);
    }
    return patience;
}

static void serve_until_end(struct supervisor *supervisor)
{
    while (!supervisor->child.ended)
        take_events(supervisor, work(supervisor));

    int64_t ended_at = time_now(CLOCK_MONOTONIC);
    take_events(supervisor, 0); /* the last that the program said */
    for (;;) {
        int64_t next = work(supervisor), patience = patience_at_end(supervisor);
        if (time_now(CLOCK_MONOTONIC) < ended_at + patience)
            take_events(supervisor, MIN(next, ended_at + patience));
        else if (patience == SEALING_PATIENCE)
            give_up_sealing(supervisor);
        else
            return;
    }
}

/* Before a launcher, this process holds a few descriptors for each rank of the host. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

void supervise_program(char *const *command, int listener, bool quiet)
{
    static struct supervisor supervisor;
    supervisor.listener = listener;
    supervisor.look_at = time_now(CLOCK_MONOTONIC) + LOOK_INTERVAL;
    int error = child_start(&supervisor.child, command);
    if (error) {
        log_warning("rankfs-run: cannot run %s: %s", *command, strerror(-error));
        exit(STATUS_CANNOT_RUN);
    }
    raise_descriptor_limit();
    serve_until_end(&supervisor);
    if (!supervisor.heard && !quiet && listener >= 0)
        finish_after_saying(&supervisor, say_why_no_trace, *command);
    finish(&supervisor);
}

static bool has_work(const struct supervisor *supervisor)
{
    return supervisor->connections.size || supervisor->early_crashes.size ||
           !LIST_EMPTY(&supervisor->ranks);
}

void supervise_as_stand_in(const char *name)
{
    static struct supervisor supervisor;
    child_start_none(&supervisor.child);
    setenv(CHANNEL_VARIABLE, name, true);
    supervisor.listener = channel_listen(name); /* another rank may have started one too */
    if (supervisor.listener < 0)
        exit(EXIT_SUCCESS);
    raise_descriptor_limit();
    int64_t deadline = time_now(CLOCK_MONOTONIC) + FIRST_CONNECTION_PATIENCE;
    while (!supervisor.was_needed && time_now(CLOCK_MONOTONIC) < deadline)
        take_events(&supervisor, deadline);
    for (int64_t next = work(&supervisor); has_work(&supervisor); next = work(&supervisor))
        take_events(&supervisor, next);
    kill_descendants(&supervisor.ending);
    exit(EXIT_SUCCESS);
}
