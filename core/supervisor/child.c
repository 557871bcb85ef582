#include "supervisor/child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "supervisor/stuck_exit.h"

/* Slurm signals a task's processes one after another. */
#define WITNESS_PATIENCE (50 * MILLISECOND)

#define LOOK_INTERVAL (5 * SECOND)

/* What the program inherits, and this process has to change for itself. */
struct inheritance {
    sigset_t mask;
    struct sigaction on_child;
};

struct family {
    pid_t program;
    pid_t witness;
    int line; /* to the witness */
    bool asked_to_stop;
    bool program_stopped;
    int looks_held_up;
};

static pid_t fork_dependant(void)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
        raise(SIGKILL);
    return child;
}

/*
 * Terminals and launchers signal a whole process group, so the program has the signal already and
 * must not get it twice. Nothing in a signal says so. But then the witness, an idle process in the
 * same group, has it too.
 */
static _Noreturn void be_witness(int line)
{
    /* Whoever signals rankfs-run by name is not to find it. */
    prctl(PR_SET_NAME, "rankfs-witness");
    memset(program_invocation_name, 0, strlen(program_invocation_name));

    const struct timespec patience = time_to_timespec(WITNESS_PATIENCE);
    for (int number; read(line, &number, sizeof(number)) == sizeof(number);) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, number);
        bool seen = sigtimedwait(&set, NULL, &patience) == number;
        send(line, &seen, sizeof(seen), MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}

static void start_witness(struct family *family)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return;
    family->witness = fork_dependant();
    if (family->witness == 0) {
        close(ends[0]);
        be_witness(ends[1]);
    }
    close(ends[1]);
    family->line = ends[0];
    /* The witness can be stopped with the rest of the group, and left so. */
    setsockopt(family->line, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));
}

static bool program_has_it(struct family *family, int number)
{
    bool seen = false;
    if (send(family->line, &number, sizeof(number), MSG_NOSIGNAL) < 0 ||
        recv(family->line, &seen, sizeof(seen), 0) <= 0)
        file_close(&family->line);
    return seen && getpgid(family->program) == getpgrp();
}

static int start_program(struct family *family, char *const *command,
                         const struct inheritance *inheritance)
{
    int report[2], error = 0;
    if (pipe2(report, O_CLOEXEC))
        return -errno;
    family->program = fork_dependant();
    if (family->program == 0) {
        sigaction(SIGCHLD, &inheritance->on_child, NULL);
        sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
        execvp(command[0], command);
        (void)!write(report[1], &errno, sizeof(errno));
        _exit(EXIT_FAILURE);
    }
    if (family->program < 0)
        error = errno;
    close(report[1]);
    (void)!read(report[0], &error, sizeof(error));
    close(report[0]);
    return -error;
}

/* Copies would keep a pipe open after the program has closed it. */
static void let_go_of_input_and_output(void)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    if (null > STDERR_FILENO)
        close(null);
}

static void pass_on(struct family *family, const siginfo_t *signal, struct death *death)
{
    int number = signal->si_signo;
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU || number == SIGCONT)
        family->asked_to_stop = number != SIGCONT;
    if (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM)
        death->forwarded = number;
    /* The program signals its parent only by way of their group, or by mistake. */
    if (program_has_it(family, number) || signal->si_pid == family->program)
        return;
    if (signal->si_code == SI_QUEUE)
        sigqueue(family->program, number, signal->si_value);
    else
        kill(family->program, number);
}

static void note_end(struct death *death, int status)
{
    death->time = time_now(CLOCK_REALTIME);
    death->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    death->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

static bool has_ended(struct family *family, struct death *death)
{
    int status;
    while (waitpid(family->program, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0) {
        family->program_stopped = WIFSTOPPED(status);
        if (WIFEXITED(status) || WIFSIGNALED(status)) {
            note_end(death, status);
            return true;
        }
    }
    return false;
}

static bool is_held_up_by_trace(struct family *family, struct death *death)
{
    int status;
    family->looks_held_up =
        stuck_exit_detect(family->program, &status) ? family->looks_held_up + 1 : 0;
    if (family->looks_held_up < 2)
        return false;
    note_end(death, status);
    return true;
}

static int watch(struct family *family, const sigset_t *all, struct death *death)
{
    const struct timespec interval = time_to_timespec(LOOK_INTERVAL);
    for (siginfo_t signal;;) {
        int number = sigtimedwait(all, &signal, &interval);
        if (number == SIGCHLD && has_ended(family, death))
            return 0;
        if (number < 0 && is_held_up_by_trace(family, death))
            return CHILD_HELD_UP;
        if (number > 0 && number != SIGCHLD)
            pass_on(family, &signal, death);
        /* A shell waits for this process to stop. If only the program was stopped, none would wake
         * it. */
        if (family->asked_to_stop && family->program_stopped) {
            family->asked_to_stop = false;
            raise(SIGSTOP);
        }
    }
}

int child_run(char *const *command, struct death *death)
{
    struct inheritance inheritance;
    struct family family = {.line = -1};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inheritance.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance.on_child);

    *death = (struct death){0};
    int error = start_program(&family, command, &inheritance);
    if (error)
        return error;
    let_go_of_input_and_output();
    start_witness(&family);
    int result = watch(&family, &all, death);
    if (family.witness > 0 && !kill(family.witness, SIGKILL))
        waitpid(family.witness, NULL, 0);
    file_close(&family.line);
    return result;
}

void child_imitate(const struct death *death)
{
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
