#include "supervisor/supervised.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/log.h"
#include "base/proc.h"
#include "host/seal.h"
#include "host/slots.h"
#include "store/run_folder.h"
#include "store/state.h"
#include "supervisor/sampler_worker.h"

#define READER_SECONDS 30
#define ANCESTORS_SEARCHED 8

/* For so long the backup waits for a filesystem that hangs, or a rank that is held up in one. */
#define BACKUP_SECONDS 60

/* By then most sites have been called. They are named in case rankfs-run is killed with the job. */
#define FIRST_NAMING (10 * SECOND)

/* Stacks that are taken this much later than they were asked for are not those of their dump. */
#define LATEST_FOR_DUMP (5 * SECOND)

/* A process that is ending is gone within moments, unless it has much memory to give back. */
#define GONE_INTERVAL (10 * MILLISECOND)

/*
 * A scheduler signals a job's processes one after another, so a rank may die before this one hears.
 */
#define SIGNAL_PATIENCE (50 * MILLISECOND)

/* Bits in the exit status of a reader that has acted for a stopped rank. */
enum {
    STOPPED_STACKS_TAKEN = 1 << 1,
    STOPPED_JOB_ENDED = 1 << 2,
};

/* The first group of fields of a request for its stacks. */
static struct capture_request request_for(const struct supervised *rank)
{
    return (struct capture_request){
        .pid = rank->gone ? 0 : rank->pid,
        .run = rank->run,
        .slot = rank->slot,
        .binaries = rank->binaries,
    };
}

static void pass_binary(const struct held_binary *binary)
{
    int channel = channel_connect(getenv(CHANNEL_VARIABLE) ?: "", &(pid_t){0});
    channel_send(channel, &(struct notice){.kind = NOTICE_BINARY, .inode = binary->inode},
                 binary->path, binary->fd);
    file_close(&channel);
}

/* Has the main process hold the rank's binaries, which only a worker may open. */
static int pass_binaries(void *context)
{
    const struct supervised *rank = context;
    binaries_find_unheld(rank->binaries, rank->pid, pass_binary);
    return 0;
}

struct supervised *supervised_create(pid_t pid, struct received *opened, struct binaries *binaries)
{
    struct supervised *rank = malloc(sizeof(*rank));
    char *path = strdup(opened->text);
    if (!rank || !path) {
        free(rank);
        free(path);
        return NULL;
    }
    *rank = (struct supervised){
        .pid = pid,
        .slot = opened->notice.opened.slot,
        .run = opened->passed,
        .path = path,
        .binaries = binaries,
        .name_sites_at = time_now(CLOCK_MONOTONIC) + FIRST_NAMING,
        .opened_at = time_now(CLOCK_MONOTONIC),
        .needs_seal = true,
        .death.exit_code = DEATH_STATUS_UNKNOWN,
    };
    opened->passed = -1;
    worker_start(&rank->reader, pass_binaries, rank, READER_SECONDS);
    rank_crash_init(&rank->crash, pid);
    return rank;
}

/* The rank may outlive rankfs-run, if it is beneath a script. How it ends is then not known. */
static int seal_as_backup(void *context)
{
    const struct supervised *rank = context;
    int64_t pause = GONE_INTERVAL;
    for (bool is_ending = false; !proc_is_gone(rank->pid); pause = MIN(pause * 5 / 4, SECOND)) {
        if (!is_ending && (is_ending = proc_state(rank->pid) == 'Z'))
            worker_limit_time(BACKUP_SECONDS);
        poll(NULL, 0, (int)(pause / MILLISECOND));
    }
    worker_limit_time(BACKUP_SECONDS);
    return seal_rank(rank->run, rank->slot, NULL) < 0;
}

void supervised_start_backup(struct supervised *rank)
{
    rank->needs_backup = true;
    worker_start_backup(&rank->backup, seal_as_backup, rank, rank->run);
}

void supervised_start_sampler(struct supervised *rank)
{
    sampler_worker_start(&rank->sampler,
                         &(struct sampled_rank){rank->pid, rank->slot, rank->run, rank->path});
}

static void reap_sampler(struct supervised *rank)
{
    bool was_at_work = rank->sampler.pid;
    if (worker_reap(&rank->sampler) && was_at_work && !rank->sampler.pid && !rank->lost_sampler) {
        rank->lost_sampler = true;
        sampler_worker_clear_up(&rank->sampler,
                                &(struct sampled_rank){.slot = rank->slot, .run = rank->run});
    }
}

void supervised_destroy(struct supervised *rank)
{
    rank_crash_free(&rank->crash);
    file_close(&rank->run);
    free(rank->path);
    free(rank);
}

void supervised_withdraw(struct supervised *rank)
{
    if (rank->reader.pid)
        kill(rank->reader.pid, SIGKILL);
    rank->is_withdrawn = true;
}

void supervised_want_stacks(struct supervised *rank, const struct notice *notice)
{
    /* Where a rank waits after its failure says less than where it failed. */
    if (crash_is_fatal(&rank->crash.record) && notice->kind != NOTICE_DUMP)
        return;
    /* The stacks of a dump will do for a pause too. */
    if (rank->wanted.cause && notice->kind == NOTICE_NO_CALL)
        return;
    int64_t delay = time_now(CLOCK_REALTIME) - notice->stacks.sent;
    rank->wanted = request_for(rank);
    rank->wanted.cause = notice->kind == NOTICE_STALL     ? STACKS_STALL
                         : notice->kind == NOTICE_NO_CALL ? STACKS_NO_CALL
                                                          : STACKS_REQUEST;
    rank->wanted.time = delay < LATEST_FOR_DUMP ? notice->stacks.dump_time : 0;
    rank->wanted.uptime = notice->stacks.uptime + MAX(delay, 0);
}

void supervised_note_crash(struct supervised *rank, const struct received *received)
{
    if (rank_crash_take(&rank->crash, &rank->reader, request_for(rank), received))
        rank->wanted.cause = 0;
}

void supervised_note_childs_crash(struct supervised_list *ranks, pid_t pid,
                                  const struct received *received)
{
    pid_t ancestor = pid;
    for (int depth = 0; depth < ANCESTORS_SEARCHED && (ancestor = proc_parent(ancestor)); depth++)
        for (struct supervised *rank = LIST_FIRST(ranks); rank; rank = LIST_NEXT(rank, link)) {
            if (rank->pid != ancestor || rank->disconnected_at)
                continue;
            struct capture_request request = request_for(rank);
            request.crashed_child = pid;
            rank_crash_take_childs(&rank->crash, &rank->reader, request, received);
            return;
        }
}

void supervised_note_closed(struct supervised *rank, const struct notice *notice)
{
    rank->needs_seal = notice->closed.failed || notice->closed.exiting;
    rank->exits_early = notice->closed.early;
    rank->needs_backup &= rank->needs_seal;
    rank->death.exit_code = notice->closed.exit_code;
}

/*
 * A killed rank's connection ends only when its helper thread next gets a processor. By then the
 * launcher may have killed the others, and theirs may have ended first.
 */
static void date_deaths_under_way(struct supervised_list *ranks, int64_t unix_time)
{
    for (struct supervised *rank = LIST_FIRST(ranks); rank; rank = LIST_NEXT(rank, link))
        if (!rank->death.time && proc_fatal_signal(rank->pid))
            rank->death.time = unix_time;
}

void supervised_note_disconnected(struct supervised *rank, const struct child *child,
                                  struct supervised_list *others, int64_t unix_time)
{
    rank->disconnected_at = rank->name_sites_at = time_now(CLOCK_MONOTONIC);
    rank->wanted.cause = 0;
    rank->death.time = rank->death.time ?: unix_time;
    if (!rank->lost_sampler)
        sampler_worker_finish(&rank->sampler, rank->needs_seal && rank->death.exit_code);
    rank->death.forwarded = child->death.forwarded;
    if (rank->pid != child->pid && rank->death.exit_code == DEATH_STATUS_UNKNOWN)
        rank->death.signal = proc_fatal_signal(rank->pid);
    if (rank->needs_seal && rank->death.exit_code == DEATH_STATUS_UNKNOWN)
        date_deaths_under_way(others, unix_time);
}

static int take_stacks(void *request)
{
    return capture_stacks(request) != 0;
}

static int name_sites(void *context)
{
    struct supervised *rank = context;
    if (!rank->disconnected_at)
        pass_binaries(rank); /* those that it has loaded since */
    struct capture_request request = request_for(rank);
    return capture_site_names(&request) != 0;
}

static bool is_due(int64_t time, int64_t now)
{
    return time && time <= now;
}

static void start_reader(struct supervised *rank, int64_t now)
{
    struct capture_request request = rank->wanted;
    if (is_due(rank->crash.expires_at, now) && !rank->disconnected_at) {
        rank_crash_withdraw(&rank->crash, &rank->reader, request_for(rank));
    } else if (request.cause) {
        rank->wanted.cause = 0;
        worker_start(&rank->reader, take_stacks, &request, READER_SECONDS);
    } else if (is_due(rank->name_sites_at, now)) {
        rank->name_sites_at = 0;
        worker_start(&rank->reader, name_sites, rank, READER_SECONDS);
    }
}

static bool has_ended_well(const struct supervised *rank)
{
    return !rank->needs_seal || (!rank->death.signal && !rank->death.exit_code);
}

/* Of a healthy job, only rank 0's rankfs-run looks at the run, and only if the job was long. */
static enum rank_end end_to_tell(const struct supervised *rank)
{
    if (!job_log_is_on())
        return RANK_END_NONE;
    if (!has_ended_well(rank) || rank->exits_early)
        return RANK_END_DEATH;
    bool was_long = rank->disconnected_at - rank->opened_at > JOB_LOG_LONG_RUN;
    return rank->slot.rank == 0 && was_long ? RANK_END_LONG_RUN : RANK_END_NONE;
}

static int tell_end(void *context)
{
    const struct supervised *rank = context;
    job_log_tell_end(rank->run, rank->untold_end);
    return 0;
}

static int seal(void *context)
{
    struct supervised *rank = context;
    rank_crash_settle(&rank->crash, rank->run, rank->slot, has_ended_well(rank));
    int result = rank->needs_seal ? seal_rank(rank->run, rank->slot, &rank->death) : 0;
    /* The library has warned of a failure that it met, and a deleted trace needs no word. */
    if (result < 0 && rank->death.signal && result != -ENOENT)
        log_warning("rankfs-run: cannot seal rank %d in %s: %s; try rankfs --seal on this host",
                    rank->slot.rank, rank->path, strerror(-result));
    return result < 0;
}

/* Whether a rank that has ended may have done so for a signal that was meant for the whole job. */
static bool may_hear_of_signal(const struct supervised *rank, const struct child *child)
{
    const struct death *death = rank->pid == child->pid ? &child->death : &rank->death;
    return rank->needs_seal && !rank->death.forwarded &&
           (!rank->crash.record.cause || rank_crash_may_be_effect(&rank->crash, &rank->reader)) &&
           (death->signal ? signal_ends_job(death->signal)
                          : death->exit_code == DEATH_STATUS_UNKNOWN);
}

/*
 * At a time limit, a rank may lose its peers on other hosts a moment before its own is signalled.
 */
static void excuse_lost_peers(struct supervised *rank, const struct child *child)
{
    if (child->death.flags & DEATH_BY_SLURM && !rank->gone &&
        rank_crash_may_be_effect(&rank->crash, &rank->reader)) {
        rank->death.flags |= DEATH_FAILED_LATER;
        job_log_call_off(&rank->reader);
    }
}

static void note_gone(struct supervised *rank, const struct child *child,
                      struct supervised_list *others)
{
    struct death *death = &rank->death;
    rank->gone = true;
    uint32_t flags = death->flags | child->death.flags;
    if (may_hear_of_signal(rank, child))
        death->forwarded = child->death.forwarded;
    if (rank->pid == child->pid)
        *death = child->death;
    else if (!death->signal && death->exit_code == DEATH_STATUS_UNKNOWN)
        death->signal = rank->crash.record.signal;
    if (death->signal)
        death->exit_code = 0;
    death->flags = flags;
    rank->untold_end = end_to_tell(rank);
    if (rank->needs_seal)
        rank_crash_check_memory(&rank->crash, death);
    /* That kill is accounted for, and is not the cause of the launcher's kills that follow. */
    if (rank->crash.record.cause == CRASH_OUT_OF_MEMORY)
        for (struct supervised *other = LIST_FIRST(others); other; other = LIST_NEXT(other, link))
            rank_crash_count_kills(&other->crash);
    if (!rank->needs_seal && !rank->crash.record.cause)
        return;
    worker_start(&rank->sealer, seal, rank, 0);
}

static int is_any_rank(struct rank_slot slot, void *unused)
{
    (void)slot, (void)unused;
    return 1;
}

/* Its run goes with it, if nothing else is in that. */
static int remove_provisional(void *context)
{
    const struct supervised *rank = context;
    if (slot_take_back(rank->run, rank->slot) &&
        !run_folder_each_slot(rank->run, is_any_rank, NULL))
        run_folder_remove(AT_FDCWD, rank->path, rank->run);
    return 0;
}

int64_t supervised_work(struct supervised *rank, const struct child *child,
                        struct supervised_list *others)
{
    int64_t now = time_now(CLOCK_MONOTONIC), next = INT64_MAX;
    bool is_child = rank->pid == child->pid;
    if (worker_reap(&rank->sealer) >= 0)
        rank->needs_backup = false;
    if (rank->backup.pid && !rank->needs_backup)
        kill(rank->backup.pid, SIGKILL);
    worker_reap(&rank->backup);
    reap_sampler(rank);
    int status = worker_reap(&rank->reader);
    rank->stopped_stacks_taken |= status > 0 && status & STOPPED_STACKS_TAKEN;
    rank->job_ended |= status > 0 && status & STOPPED_JOB_ENDED;
    excuse_lost_peers(rank, child);

    if (rank->is_withdrawn) {
        if (rank->disconnected_at && !rank->gone && !rank->reader.pid) {
            rank->gone = true;
            worker_start(&rank->sealer, remove_provisional, rank, 0);
        }
        return INT64_MAX;
    }
    if (rank->disconnected_at && !rank->gone) {
        bool has_ended = is_child ? child->ended : proc_is_gone(rank->pid);
        if (has_ended && !child->death.forwarded && may_hear_of_signal(rank, child) &&
            now < rank->disconnected_at + SIGNAL_PATIENCE)
            next = rank->disconnected_at + SIGNAL_PATIENCE;
        else if (has_ended)
            note_gone(rank, child, others);
        else if (!is_child)
            next = now + MAX(GONE_INTERVAL, (now - rank->disconnected_at) / 4);
    }
    if (!rank->reader.pid)
        start_reader(rank, now);
    worker_reap(&rank->teller);
    if (rank->untold_end && !rank->reader.pid && !rank->sealer.pid && !rank->sampler.pid) {
        worker_start(&rank->teller, tell_end, rank, JOB_LOG_PATIENCE / SECOND);
        rank->untold_end = RANK_END_NONE;
    }
    if (rank->name_sites_at > now)
        next = MIN(next, rank->name_sites_at);
    if (rank->crash.expires_at > now)
        next = MIN(next, rank->crash.expires_at);
    return next;
}

/* Reads the control file from where the rank stopped. */
static int act_for_stopped_rank(void *context)
{
    const struct supervised *rank = context;
    struct state state;
    if (state_load(rank->run, rank->slot, &state))
        return 0;
    struct heartbeat *heartbeat = &state.file.heartbeat;
    struct settings settings = heartbeat_settings(heartbeat);
    bool dump = false;
    settings_read(&settings, rank->run, FILE_CONTROL, &heartbeat->control_offset, rank->slot.rank,
                  &dump);
    if (settings.ended > 0)
        return STOPPED_JOB_ENDED;
    heartbeat_set_settings(heartbeat, settings);
    int64_t timeout = heartbeat_timeout(heartbeat);
    bool timed_out = timeout && rank->stopped_for > timeout;
    if (rank->stopped_stacks_taken || !(dump || timed_out))
        return 0;
    struct capture_request request = request_for(rank);
    request.cause = dump ? STACKS_REQUEST : STACKS_NO_CALL;
    request.uptime = heartbeat->uptime + rank->stopped_for;
    capture_stacks(&request);
    return STOPPED_STACKS_TAKEN;
}

void supervised_look(struct supervised *rank, int64_t interval)
{
    if (rank->disconnected_at || rank->is_withdrawn)
        return;
    /* A kill of some other process, long before, must not be taken for this rank's. */
    if (!proc_fatal_signal(rank->pid))
        rank_crash_count_kills(&rank->crash);

    if (rank->reader.pid)
        return;
    char state = proc_state(rank->pid);
    bool stopped = state == 'T' || state == 't';
    rank->stopped_for = stopped ? rank->stopped_for + interval : 0;
    rank->stopped_stacks_taken &= stopped;
    if (stopped)
        worker_start(&rank->reader, act_for_stopped_rank, rank, READER_SECONDS);
}

bool supervised_is_busy(const struct supervised *rank)
{
    return rank->reader.pid || rank->sealer.pid || rank->backup.pid || rank->teller.pid ||
           rank->sampler.pid;
}
