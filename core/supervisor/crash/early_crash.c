#include "supervisor/crash/early_crash.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "host/seal.h"
#include "rank/guest/runtime.h"
#include "supervisor/crash/rank_crash.h"
#include "supervisor/job_log.h"

/* The trace is opened by a child, which then ends as a killed rank does. */
static int open_and_abandon_trace(struct rank_slot *slot)
{
    static struct received opened;
    struct channel_name name = channel_new_name();
    int listener = channel_listen(name.text);
    pid_t opener = listener < 0 || setenv(CHANNEL_VARIABLE, name.text, true) ? -1 : worker_fork();
    if (opener == 0)
        _exit(rankfs_open(NULL, -1, -1) != 0);
    if (opener > 0)
        waitpid(opener, NULL, 0);
    int channel = channel_accept(listener, &opener);
    int run = channel_receive(channel, &opened) ? -1 : opened.passed;
    *slot = opened.notice.opened.slot;
    file_close(&channel);
    file_close(&listener);
    return run;
}

struct early_report {
    pid_t pid;
    const struct received *notice;
    struct known_ranks *known;
    pid_t program;
};

/* Any tool may exit with an error, and its script may well go on. */
static bool is_rank(const struct early_report *report, const struct untraced_process *process)
{
    if (report->notice->notice.crash.record.cause == CRASH_EXIT)
        return process->is_surely_rank;
    if (process->has_mpi)
        return process->is_launched || !ranks_contain(&report->known->numbers, process->place.rank);
    return process->is_launched &&
           (!untraced_is_quiet() || (process->place.size > 1 && process->has_torch));
}

static int store_early(void *context)
{
    const struct early_report *report = context;
    struct untraced_process process;
    if (ranks_contain(&report->known->pids, report->pid) ||
        !untraced_describe(&process, report->pid, report->program) || !is_rank(report, &process))
        return 1;
    struct capture_request request = {.pid = report->pid};
    request.run = open_and_abandon_trace(&request.slot);
    if (request.run < 0)
        return 1;
    struct crash crash = report->notice->notice.crash.record;
    crash.flags |= CRASH_BEFORE_START;
    rank_crash_store(request.run, request.slot, &crash);
    struct death death = {
        .time = crash.time,
        .signal = crash.signal,
        .exit_code = crash.cause == CRASH_EXIT ? crash.code
                     : crash.signal            ? 0
                                               : DEATH_STATUS_UNKNOWN,
    };
    seal_rank(request.run, request.slot, &death);
    rank_crash_take_stacks(request, report->notice);
    job_log_tell_end(request.run, RANK_END_CRASH);
    return 0;
}

void early_crash_take(struct worker *worker, pid_t pid, const struct received *notice,
                      struct known_ranks *known, pid_t program)
{
    /* A process that recovers must still find its rank free. */
    if (crash_is_fatal(&notice->notice.crash.record))
        worker_start(worker, store_early, &(struct early_report){pid, notice, known, program},
                     CRASH_SECONDS);
}
