#include "supervisor/crash/early_crash.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/proc.h"
#include "host/seal.h"
#include "rank/guest/runtime.h"
#include "supervisor/crash/rank_crash.h"
#include "supervisor/job_log.h"

#define ANCESTORS_NOTED 8

void early_crash_rule_out(struct known_ranks *known, pid_t pid)
{
    for (int depth = 0;
         depth < ANCESTORS_NOTED && pid > 1 && pid != getpid() && !ranks_contain(&known->pids, pid);
         depth++) {
        ranks_add(&known->pids, pid);
        pid = proc_parent(pid);
    }
}

struct place_in_job {
    int rank;
    int size; /* 0 if no launcher gives one */
};

/* Has librankfs take this process for `pid`. */
static struct place_in_job take_place_of(pid_t pid)
{
    rankfs_runtime_describe_another(pid);
    struct place_in_job place;
    return rankfs_runtime_launcher(&place.rank, &place.size) ? place : (struct place_in_job){0};
}

static bool has_loaded(pid_t pid, const char *library)
{
    struct buffer maps = {0};
    proc_read(&maps, pid, 0, "maps");
    bool found = strstr(buffer_string(&maps), library);
    buffer_free(&maps);
    return found;
}

static bool is_quiet(void)
{
    return !strcmp(getenv(QUIET_VARIABLE) ?: "", "1");
}

/* The trace is opened by a child, which then ends as a killed rank does. */
static int open_and_abandon_trace(void)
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
    file_close(&channel);
    file_close(&listener);
    return run;
}

/* If `pid` is a rank, leaves an empty trace that is ready to be sealed, and returns its run. */
static int make_trace(struct known_ranks *known, pid_t pid, pid_t program, int *number)
{
    if (ranks_contain(&known->pids, pid))
        return -1;
    struct place_in_job above = take_place_of(proc_parent(pid)), own = take_place_of(pid);
    bool launched = pid == program || above.rank != own.rank || above.size != own.size;
    bool is_rank =
        has_loaded(pid, "/libmpi")
            ? launched || !ranks_contain(&known->numbers, own.rank)
            : launched && (!is_quiet() || (own.size > 1 && has_loaded(pid, "/libtorch")));
    if (!own.size || !is_rank)
        return -1;
    *number = own.rank;
    return open_and_abandon_trace();
}

struct early_report {
    pid_t pid;
    const struct received *notice;
    struct known_ranks *known;
    pid_t program;
};

static int store_early(void *context)
{
    const struct early_report *report = context;
    struct capture_request request = {.pid = report->pid};
    request.run = make_trace(report->known, report->pid, report->program, &request.rank);
    if (request.run < 0)
        return 1;
    struct crash crash = report->notice->notice.crash.record;
    crash.flags |= CRASH_BEFORE_START;
    crash_write(request.run, request.rank, crash);
    struct death death = {
        .time = crash.time,
        .signal = crash.signal,
        .exit_code = crash.signal ? 0 : DEATH_STATUS_UNKNOWN,
    };
    seal_rank(request.run, request.rank, &death);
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
