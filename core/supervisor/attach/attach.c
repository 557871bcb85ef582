#include "supervisor/attach/attach.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/log.h"
#include "base/text.h"
#include "diagnosis/diagnosis.h"
#include "formats/source.h"
#include "host/host.h"
#include "store/run_folder.h"
#include "supervisor/attach/refusal.h"
#include "supervisor/attach/watch.h"
#include "supervisor/hang/lease.h"
#include "symbols/owner.h"

#define SAY(...) log_write(LOG_LEVEL_WARNING, "rankfs-run: " __VA_ARGS__)

#define EXIT_JOB_FAILED 3

/* After its own watch, the host that prints waits so long for those that have not even begun. */
#define LATE_HOST_PATIENCE (5 * SECOND)
#define HOST_INTERVAL_MILLISECONDS 200

#define LAUNCHERS "srun mpirun* mpiexec* orterun prterun"

struct attachment {
    const char *source;
    uint64_t id;        /* of this command, on all the hosts where it runs */
    bool has_partners;  /* a launcher runs it on other hosts too */
    struct buffer jobs; /* of struct found_job */
};

static struct found_job *job_at(const struct attachment *attachment, size_t index)
{
    return index < BUFFER_COUNT(&attachment->jobs, struct found_job)
               ? &BUFFER_ITEMS(&attachment->jobs, struct found_job)[index]
               : NULL;
}

/* Returns whether it is refused. */
static bool say_if_refused(pid_t pid)
{
    struct buffer why = {0};
    bool is_refused = refusal_explain(&why, pid);
    if (is_refused)
        SAY("cannot look into process %d: %s", pid, buffer_string(&why));
    buffer_free(&why);
    return is_refused;
}

/* The variables of a process that may not be read cannot show that it is a rank. */
static bool explain_idle_launcher(const struct buffer *processes, pid_t pid)
{
    const struct host_process *process;
    struct proc_stat stat;
    if (proc_stat(pid, 0, &stat) || !owner_matches(LAUNCHERS, stat.name))
        return false;
    for (size_t i = 0; (process = processes_at(processes, i)); i++)
        if (process->is_chosen && say_if_refused(process->pid))
            return true;
    SAY("%s has no ranks on this host. Run rankfs-run --attach all on theirs; under Slurm, with "
        "srun --overlap --jobid JOB",
        stat.name);
    return true;
}

static void drop_idle_steps(struct buffer *jobs)
{
    struct found_job *all = BUFFER_ITEMS(jobs, struct found_job);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(jobs, struct found_job); i++)
        if (all[i].is_parallel)
            all[kept++] = all[i];
        else
            buffer_free(&all[i].ranks);
    jobs->size = kept * sizeof(*all);
}

/* Returns false if it has said why it cannot go on. */
static bool find_jobs(struct attachment *attachment, pid_t pid)
{
    struct buffer processes = {0}, *jobs = &attachment->jobs;
    int error = processes_list(&processes);
    if (!error && pid == ATTACH_ALL)
        processes_choose_own(&processes, attachment->has_partners ? getenv("SLURM_JOB_ID") : NULL);
    else if (!error)
        processes_choose_below(&processes, pid);
    error = error ?: find_ranks(jobs, &processes);

    bool is_explained = false;
    if (pid == ATTACH_ALL)
        drop_idle_steps(jobs);
    else if (!error && !jobs->size && !(is_explained = explain_idle_launcher(&processes, pid)))
        error = find_ranks_add_lone(jobs, pid);
    buffer_free(&processes);
    if (error)
        SAY("cannot look for ranks in /proc: %s", strerror(-error));
    return !error && !is_explained;
}

/* A rank that may not be read is stored with that reason, if there are others that may. */
static bool may_read_some_rank(const struct attachment *attachment)
{
    const struct found_job *job;
    struct buffer why = {0};
    pid_t refused = 0;
    bool may_read = false;
    for (size_t i = 0; (job = job_at(attachment, i)); i++) {
        const struct found_rank *ranks = BUFFER_ITEMS(&job->ranks, struct found_rank);
        for (size_t n = 0; n < BUFFER_COUNT(&job->ranks, struct found_rank); n++) {
            bool is_refused = refusal_explain(&why, ranks[n].pid);
            refused = refused ?: is_refused ? ranks[n].pid : 0;
            may_read |= !is_refused;
        }
    }
    buffer_free(&why);
    if (refused)
        say_if_refused(refused);
    return may_read;
}

struct done_search {
    int run;
    struct ranks *done;
};

static int is_under_way(struct rank_slot slot, void *context)
{
    const struct done_search *search = context;
    struct state state;
    if (ranks_contain(search->done, slot.rank))
        return false;
    if (state_load(search->run, slot, &state) || state.file.heartbeat.phase != WRITER_DETACHED)
        return true;
    ranks_add(search->done, slot.rank);
    return false;
}

/* Adds to `done` the ranks that are stored whole. Returns false at the first that is not. */
static bool all_begun_are_done(int run, struct ranks *done)
{
    return !run_folder_each_slot(run, is_under_way, &(struct done_search){run, done});
}

static void await_other_hosts(const struct job_watch *watch)
{
    struct ranks done = {0};
    for (int64_t began = time_now(CLOCK_MONOTONIC);; poll(NULL, 0, HOST_INTERVAL_MILLISECONDS)) {
        int64_t patience = all_begun_are_done(watch->run.run, &done) ? LATE_HOST_PATIENCE
                                                                     : WATCH_LIMIT_SECONDS * SECOND;
        if ((watch->job->size && ranks_count(&done) >= (size_t)watch->job->size) ||
            time_now(CLOCK_MONOTONIC) - began > patience)
            break;
    }
    ranks_free(&done);
}

/* The host that prints takes the run's lease, and never gives it up. */
static bool is_first_to_finish(const struct job_watch *watch)
{
    struct lease lease;
    lease_init(&lease, watch->run.run, 0);
    return lease_hold(&lease, time_now(CLOCK_MONOTONIC)) != 0;
}

/* Returns the exit status. */
static int print_diagnosis(const char *path)
{
    struct source *source = NULL;
    struct run *run = NULL;
    struct diagnosis diagnosis = {0};
    struct buffer text = {0};
    int error = source_open(path, &(struct source_options){.format = FORMAT_RANKFS}, &source)
                    ?: source_find_run(source, NULL, &run)
                    ?: diagnosis_make(run, &diagnosis) ?: diagnosis_put_text(&text, &diagnosis);
    if (!error && (fputs(buffer_string(&text), stdout) == EOF || fflush(stdout)))
        error = -errno;
    if (error)
        SAY("cannot print the diagnosis of %s: %s", path, strerror(-error));
    else
        SAY("for more: rankfs-cat %s stacks hotspots resources", path);
    bool has_failed = verdict_is_failure(diagnosis.verdict);
    buffer_free(&text);
    diagnosis_free(&diagnosis);
    run_release(run);
    if (source)
        source_close(source);
    return error ? EXIT_FAILURE : has_failed ? EXIT_JOB_FAILED : EXIT_SUCCESS;
}

static int report_job(const struct attachment *attachment, const struct job_watch *watch)
{
    if (attachment->has_partners && !is_first_to_finish(watch))
        return EXIT_SUCCESS;
    if (attachment->has_partners)
        await_other_hosts(watch);
    if (job_at(attachment, 1)) {
        struct buffer heading = {0};
        text_put_printable(&heading, watch->run.manifest.command);
        printf("# %s\n", buffer_string(&heading));
        buffer_free(&heading);
    }
    return print_diagnosis(watch->run.path);
}

/* All are watched in the same seconds. A failure to store outweighs any verdict. */
static int watch_jobs(const struct attachment *attachment)
{
    size_t count = BUFFER_COUNT(&attachment->jobs, struct found_job), started = 0;
    struct job_watch *watches = calloc(count, sizeof(*watches));
    int error = watches ? 0 : -ENOMEM, status = EXIT_SUCCESS;
    for (; started < count && !error; started++) {
        const struct found_job *job = job_at(attachment, started);
        error = watch_start(&watches[started], job, attachment->source,
                            table_key(&job->id, sizeof(job->id), attachment->id));
    }
    for (size_t i = 0; i < count && !error; i++)
        error = watch_finish(&watches[i]);
    for (size_t i = 0; i < count && !error && status != EXIT_FAILURE; i++)
        status = report_job(attachment, &watches[i]) ?: status;
    if (error)
        SAY("cannot store a run in %s: %s; -d chooses another folder", attachment->source,
            strerror(-error));
    for (size_t i = 0; i < started; i++)
        watch_close(&watches[i]);
    free(watches);
    return error ? EXIT_FAILURE : status;
}

int attach_to(pid_t pid, const char *source)
{
    struct attachment attachment = {.source = source};
    struct launch_place own;
    attachment.has_partners = pid == ATTACH_ALL && rankfs_runtime_place(&own) && own.size != 1 &&
                              own.launcher != SLURM_JOB && own.launcher != SCRIPT;
    if (attachment.has_partners)
        attachment.id = own.identity.id;
    else if (getrandom(&attachment.id, sizeof(attachment.id), 0) < 0)
        attachment.id = (uint64_t)time_now(CLOCK_REALTIME);
    /* Unless it is told otherwise, srun starts as many tasks on a host as the job has there. */
    if (attachment.has_partners && strcmp(getenv("SLURM_LOCALID") ?: "0", "0"))
        return EXIT_SUCCESS;

    int status = EXIT_FAILURE;
    if (!find_jobs(&attachment, pid)) {
        /* It has said why. */
    } else if (!attachment.jobs.size) {
        SAY("none of your processes on %s is a rank; --attach PID takes any process",
            host_describe().name);
        status = attachment.has_partners ? EXIT_SUCCESS : EXIT_FAILURE;
    } else if (may_read_some_rank(&attachment)) {
        status = watch_jobs(&attachment);
    }
    found_jobs_free(&attachment.jobs);
    return status;
}
