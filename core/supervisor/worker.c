#include "supervisor/worker.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t worker_fork(void)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
        raise(SIGKILL);
    return child;
}

static void limit_time(unsigned seconds)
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
        limit_time(seconds);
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
