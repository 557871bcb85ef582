#include "supervisor/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/proc.h"

pid_t worker_fork(void)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
        raise(SIGKILL);
    return child;
}

void worker_rename(const char *name)
{
    struct buffer arguments = {0};
    prctl(PR_SET_NAME, name);
    proc_read(&arguments, PROC_SELF, 0, "cmdline");
    /* Under an explicit ld.so, its own arguments come first. */
    if (!strcmp(buffer_string(&arguments), program_invocation_name))
        memset(program_invocation_name, 0, arguments.size);
    buffer_free(&arguments);
}

static int list_descriptor(const char *name, void *list)
{
    buffer_append(list, &(int){(int)strtol(name, NULL, 10)}, sizeof(int));
    return 0;
}

void worker_close_all_but(int kept)
{
    struct buffer list = {0};
    file_list(open("/proc/self/fd", O_RDONLY | O_DIRECTORY), list_descriptor, &list);
    for (size_t i = 0; i < BUFFER_COUNT(&list, int); i++)
        if (BUFFER_ITEMS(&list, int)[i] != kept)
            close(BUFFER_ITEMS(&list, int)[i]);
    buffer_free(&list);
}

void worker_limit_time(unsigned seconds)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    alarm(seconds);
}

void worker_start(struct worker *worker, worker_task *task, void *context, unsigned seconds)
{
    pid_t pid = worker_fork();
    worker->pid = MAX(pid, 0);
    if (pid)
        return;
    prctl(PR_SET_NAME, "rankfs-worker");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* its core would replace the program's */
    if (seconds)
        worker_limit_time(seconds);
    _exit(task(context));
}

/* Returns true in the new worker, in which every signal is blocked. */
static bool fork_apart(struct worker *worker, const char *name, int kept)
{
    pid_t parent = getpid(), pid = fork();
    worker->pid = MAX(pid, 0);
    if (pid)
        return false;
    setsid();
    worker_rename(name);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    worker_close_all_but(kept);
    (void)!chdir("/");
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    if (getppid() != parent)
        raise(SIGHUP);
    return true;
}

void worker_start_apart(struct worker *worker, const char *name, worker_task *task, void *context,
                        int kept)
{
    if (fork_apart(worker, name, kept))
        _exit(task(context));
}

void worker_start_backup(struct worker *worker, worker_task *task, void *context, int kept)
{
    pid_t parent = getpid();
    if (!fork_apart(worker, "rankfs-backup", kept))
        return;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    while (getppid() == parent)
        sigwaitinfo(&set, NULL);
    _exit(task(context));
}

int worker_reap(struct worker *worker)
{
    int status;
    if (!worker->pid || waitpid(worker->pid, &status, WNOHANG) <= 0)
        return -1;
    worker->pid = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* It is not waited for, since a filesystem may hold it. That leaves a zombie, and is rare. */
void worker_cancel(struct worker *worker)
{
    if (worker->pid)
        kill(worker->pid, SIGKILL);
    worker->pid = 0;
}
