#include "supervisor/child.h"

#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/proc.h"
#include "protocol/channel.h"
#include "supervisor/worker.h"

/* Slurm signals a task's processes one after another. */
#define GROUP_PROBE_PATIENCE (50 * MILLISECOND)

/* What the program inherits, and this process has to change for itself. */
struct inheritance {
    sigset_t mask;
    struct sigaction on_child;
};

/*
 * Terminals and launchers signal a whole process group, so the program has the signal already and
 * must not get it twice. Nothing in a signal says so. But then the probe, an idle process in the
 * same group, has it too.
 */
static _Noreturn void be_group_probe(int socket)
{
    worker_rename("rankfs-probe");
    const struct timespec patience = time_to_timespec(GROUP_PROBE_PATIENCE);
    for (int number; read(socket, &number, sizeof(number)) == sizeof(number);) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, number);
        bool seen = sigtimedwait(&set, NULL, &patience) == number;
        send(socket, &seen, sizeof(seen), MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}

static void start_group_probe(struct child *child)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return;
    child->group_probe = worker_fork();
    if (child->group_probe == 0) {
        close(ends[0]);
        be_group_probe(ends[1]);
    }
    close(ends[1]);
    child->group_probe_socket = ends[0];
    /* The probe can be stopped with the rest of the group, and left so. */
    setsockopt(child->group_probe_socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));
}

static bool program_has_it(struct child *child, int number)
{
    bool seen = false;
    if (send(child->group_probe_socket, &number, sizeof(number), MSG_NOSIGNAL) < 0 ||
        recv(child->group_probe_socket, &seen, sizeof(seen), 0) <= 0)
        file_close(&child->group_probe_socket);
    return seen && getpgid(child->pid) == getpgrp();
}

/* Nothing waits for the exec, since the program's file may be on a filesystem that hangs. */
static _Noreturn void become_program(char *const *command, const struct inheritance *inheritance)
{
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
    execvp(command[0], command);
    int error = errno;
    channel_tell(getenv(CHANNEL_VARIABLE), NOTICE_NO_TRACE);
    log_warning("rankfs-run: cannot run %s: %s", *command, strerror(error));
    _exit(error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

/*
 * Copies of input and output would keep a pipe open after the program has closed it. A file stays:
 * nobody waits for its end, and closing it waits for its filesystem.
 */
static void let_go_of_input_and_output(void)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
        if (lseek(fd, 0, SEEK_CUR) < 0)
            dup2(null, fd);
    if (fcntl(STDERR_FILENO, F_GETFD) < 0)
        dup2(null, STDERR_FILENO);
    if (null > STDERR_FILENO)
        close(null);
}

int child_start(struct child *child, char *const *command)
{
    struct inheritance inheritance;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inheritance.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance.on_child);

    *child = (struct child){.pid = worker_fork(), .group_probe_socket = -1};
    if (child->pid == 0)
        become_program(command, &inheritance);
    if (child->pid < 0)
        return -errno;
    let_go_of_input_and_output();
    start_group_probe(child);
    child->signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    return child->signals < 0 ? -errno : 0;
}

void child_start_none(struct child *child)
{
    worker_close_all_but(STDERR_FILENO);
    let_go_of_input_and_output();

    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    *child =
        (struct child){.ended = true, .signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC)};
}

bool signal_ends_job(int number)
{
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM;
}

static void note_end_of_job(struct child *child, const struct signalfd_siginfo *signal)
{
    struct proc_stat sender;
    proc_stat((pid_t)signal->ssi_pid, 0, &sender);
    child->death.forwarded = (int)signal->ssi_signo;
    child->told_to_end = time_now(CLOCK_MONOTONIC);
    if (signal->ssi_pid && !strcmp(sender.name, "slurmstepd"))
        child->death.flags |= DEATH_BY_SLURM;
}

static void pass_on(struct child *child, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU || number == SIGCONT)
        child->asked_to_stop = number != SIGCONT;
    /* The program signals its parent only by way of their group, or by mistake. */
    if (program_has_it(child, number) || (pid_t)signal->ssi_pid == child->pid)
        return;
    union sigval value;
    memcpy(&value, &signal->ssi_ptr, sizeof(value));
    if (signal->ssi_code == SI_QUEUE)
        sigqueue(child->pid, number, value);
    else
        kill(child->pid, number);
}

void child_note_end(struct child *child, int status)
{
    child->ended = true;
    child->death.time = time_now(CLOCK_REALTIME);
    child->death.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    child->death.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

static void note_changes(struct child *child)
{
    int status;
    while (!child->ended && waitpid(child->pid, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0) {
        child->stopped = WIFSTOPPED(status);
        if (WIFEXITED(status) || WIFSIGNALED(status))
            child_note_end(child, status);
    }
}

void child_take_signals(struct child *child)
{
    for (struct signalfd_siginfo signal; read(child->signals, &signal, sizeof(signal)) > 0;) {
        if (signal_ends_job((int)signal.ssi_signo))
            note_end_of_job(child, &signal);
        if (signal.ssi_signo == SIGCHLD)
            note_changes(child);
        else if (!child->ended)
            pass_on(child, &signal);
        /*
         * A shell waits for this process to stop. If only the program was stopped, none would wake
         * it.
         */
        if (child->asked_to_stop && child->stopped) {
            child->asked_to_stop = false;
            raise(SIGSTOP);
        }
    }
}

void child_await_end_of_job(struct child *child, int64_t patience)
{
    int64_t deadline = time_now(CLOCK_MONOTONIC) + patience;
    for (; !child->told_to_end && patience > 0; patience = deadline - time_now(CLOCK_MONOTONIC)) {
        struct timespec left = time_to_timespec(patience);
        ppoll(&(struct pollfd){.fd = child->signals, .events = POLLIN}, 1, &left, NULL);
        child_take_signals(child);
    }
}

/* Returns 1 for a thread that is neither the ended leader nor one of rankfs's. */
static int is_live_thread(pid_t tid, void *context)
{
    const struct child *child = context;
    struct proc_stat stat;
    if (proc_stat(child->pid, tid, &stat))
        return 1;
    return tid == child->pid ? stat.state != 'Z'
                             : strncmp(stat.name, "rankfs", strlen("rankfs")) != 0;
}

bool child_is_held_up(struct child *child, int *status)
{
    struct proc_stat leader;
    if (proc_list_threads(child->pid, is_live_thread, child) ||
        proc_stat(child->pid, child->pid, &leader))
        return false;
    *status = leader.status;
    return true;
}

void child_imitate(struct child *child, const struct death *death)
{
    if (child->group_probe > 0 && !kill(child->group_probe, SIGKILL))
        waitpid(child->group_probe, NULL, 0);
    if (death->signal) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, death->signal);
        prctl(PR_SET_DUMPABLE, 0); /* this core would replace the program's */
        signal(death->signal, SIG_DFL);
        raise(death->signal);
        sigprocmask(SIG_UNBLOCK, &set, NULL);
    }
    /* The first process of a container cannot signal itself. */
    exit(death->signal ? 128 + death->signal : death->exit_code);
}

/* Opens what execvp runs. */
static int open_program(const char *program)
{
    if (strchr(program, '/'))
        return open(program, O_RDONLY | O_CLOEXEC);
    for (const char *folder = getenv("PATH") ?: "/bin:/usr/bin", *end;; folder = end + 1) {
        char path[PATH_MAX];
        end = strchrnul(folder, ':');
        snprintf(path, sizeof(path), "%.*s%s%s", (int)(end - folder), folder,
                 end > folder ? "/" : "", program);
        if (!access(path, X_OK))
            return open(path, O_RDONLY | O_CLOEXEC);
        if (!*end)
            return -1;
    }
}

static bool is_static(int fd)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    if (file_read(fd, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) || header.e_phentsize != sizeof(segment))
        return false;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (file_read(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)) !=
                sizeof(segment) ||
            segment.p_type == PT_INTERP)
            return false;
    return true;
}

void child_explain_no_trace(const char *program)
{
    struct stat status;
    int fd = open_program(program);
    const char *why = "never called MPI_Init or init_process_group, has MPI linked in statically, "
                      "or ran Python with -I, -E or -S";
    if (fd >= 0 && is_static(fd))
        why = "is statically linked, so its MPI calls cannot be intercepted";
    else if (fd >= 0 && !fstat(fd, &status) && status.st_mode & S_ISUID &&
             status.st_uid != getuid())
        why = "is set-user-ID, so its MPI calls cannot be intercepted";
    file_close(&fd);
    log_warning("rankfs-run: no trace: %s %s", program, why);
}
