#include "supervisor/hang/ending.h"

#include <signal.h>

#include "base/proc.h"

/* A launcher needs a few seconds to end its ranks on other hosts. */
#define KILL_DELAY (5 * SECOND)

void ending_begin(struct ending *ending, int64_t delay)
{
    if (!ending->begun)
        *ending = (struct ending){true, SIGTERM, .signal_at = time_now(CLOCK_MONOTONIC) + delay};
}

static void send_signal(pid_t pid, int signal)
{
    if (pid > 0 && !kill(pid, signal))
        kill(pid, SIGCONT);
}

static void list_descendants(struct ending *ending, struct supervised_list *ranks)
{
    for (struct supervised *rank = LIST_FIRST(ranks); rank; rank = LIST_NEXT(rank, link))
        if (!rank->disconnected_at)
            proc_list_descendants(&ending->descendants, rank->pid);
    ending->listed_at = time_now(CLOCK_BOOTTIME);
}

void ending_finish(struct ending *ending)
{
    for (size_t i = 0; i < BUFFER_COUNT(&ending->descendants, pid_t); i++) {
        pid_t pid = BUFFER_ITEMS(&ending->descendants, pid_t)[i];
        struct proc_stat stat;
        if (!proc_stat(pid, 0, &stat) && stat.started <= ending->listed_at)
            kill(pid, SIGKILL);
    }
    buffer_free(&ending->descendants);
}

int64_t ending_work(struct ending *ending, struct child *child, struct supervised_list *ranks)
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
        ending_finish(ending);
    if (!child->ended)
        send_signal(child->pid, ending->signal);
    for (struct supervised *rank = LIST_FIRST(ranks); rank; rank = LIST_NEXT(rank, link))
        if (!rank->disconnected_at && rank->pid != child->pid)
            send_signal(rank->pid, ending->signal);
    ending->signal = ending->signal == SIGTERM ? SIGKILL : 0;
    ending->signal_at = now + KILL_DELAY;
    return ending->signal_at;
}
