#include "diagnosis/inputs/rankfs/endings.h"

#include <signal.h>
#include <stdio.h>

#include "base/task.h"
#include "formats/native/native.h"

/* What Python makes of the SIGINT with which a user or a launcher ends a job. */
#define INTERRUPT "KeyboardInterrupt"

/* A sampler that is killed loses its last few seconds. One that stopped earlier says nothing. */
#define OLDEST_LAST_SAMPLE (10 * SECOND)

#define EXCEPTIONS_READ 64 /* one for each thread */

static const struct job_site *read_site(const struct ending_records *records, uint32_t row)
{
    return records->find_site(records->context, row);
}

static const char *read_text(struct job *job, const struct ending_records *records, uint32_t text)
{
    return texts_keep(job->texts, snapshot_text(records->snapshot, text));
}

static bool read_failing_runtime(struct job *job, struct job_failure *failure,
                                 const struct snapshot *snapshot,
                                 const struct snapshot_runtime *runtime)
{
    if (!runtime || (runtime->phase != SNAPSHOT_ABORTING && runtime->phase != SNAPSHOT_FAILING))
        return false;
    failure->kind = runtime->phase == SNAPSHOT_ABORTING ? FAILURE_ABORT : FAILURE_ERROR;
    failure->time = runtime->time ?: failure->time;
    failure->code = runtime->code;
    failure->has_code = runtime->time && failure->kind == FAILURE_ABORT;
    failure->call = texts_keep(job->texts, snapshot_text(snapshot, runtime->call));
    failure->text = texts_keep(job->texts, snapshot_text(snapshot, runtime->message));
    return true;
}

static bool read_crash(struct job *job, struct job_failure *failure,
                       const struct job_member *member, const struct crash *crash)
{
    static const enum failure_kind kinds[] = {
        [CRASH_SIGNAL] = FAILURE_SIGNAL,        [CRASH_EXCEPTION] = FAILURE_EXCEPTION,
        [CRASH_ABORT_CALL] = FAILURE_ABORT,     [CRASH_LIBRARY_ERROR] = FAILURE_ERROR,
        [CRASH_OUT_OF_MEMORY] = FAILURE_MEMORY, [CRASH_EXIT] = FAILURE_EXIT,
    };
    if (!crash->cause || crash->cause >= COUNT_OF(kinds) ||
        (!crash_is_fatal(crash) && member->state != RANK_DEAD) ||
        !strncmp(crash->text, INTERRUPT, strlen(INTERRUPT)))
        return false;
    failure->kind = kinds[crash->cause];
    failure->time = crash->time;
    failure->signal = crash->signal;
    failure->code = crash->code;
    failure->has_code = failure->kind == FAILURE_ABORT;
    failure->before_start = crash->flags & CRASH_BEFORE_START || member->stage == STAGE_EARLY;
    failure->text = crash->flags & CRASH_STACK_OVERFLOW ? "stack overflow"
                                                        : texts_keep(job->texts, crash->text);
    return true;
}

/*
 * A call that fails after a long wait has mostly lost a peer that was killed. Taken as still
 * waiting, the rank keeps its part in a deadlock, which no error of its own could have ended.
 */
static void restore_wait(struct job_member *member, struct job_failure *failure, int64_t waited)
{
    bool was_stalled = member->stalled || (member->timeout && waited >= member->timeout);
    if (waited < JOB_HOLD_TIME && !(waited > 0 && was_stalled))
        return;
    failure->ended_wait = true;
    member->waited = MAX(member->waited, waited);
    member->phase = strcmp(member->ending->last_call, member->runtime->finish_call)
                        ? SNAPSHOT_WORKING
                        : SNAPSHOT_FINALIZING;
}

static void read_failure(struct job *job, struct job_member *member,
                         const struct ending_records *records)
{
    const struct snapshot_runtime *runtime = records->runtime;
    struct job_failure found = {
        .time = member->heartbeat,
        .tid = records->crash->tid,
        .text = "",
        .call = "",
        .site = read_site(records, runtime ? runtime->site : 0),
    };
    bool has_failed = read_failing_runtime(job, &found, records->snapshot, runtime);
    if (has_failed)
        restore_wait(member, &found, runtime->waited);
    has_failed = has_failed || read_crash(job, &found, member, records->crash);
    /* A program that is told to end may well abort, or find its peers gone. */
    if (has_failed && !(member->death.flags & DEATH_FAILED_LATER)) {
        struct job_failure *failure = job_allocate(job, sizeof(*failure));
        if (failure)
            *failure = found;
        member->failure = failure;
    }

    /* A watchdog aborts a rank that has waited for too long, and leaves its waits as they were. */
    bool was_aborted = member->death.signal == SIGABRT || found.signal == SIGABRT;
    member->gave_up =
        was_aborted && member->stalled && member->runtime && member->runtime->times_out;
}

/* Only a rank's parent learns its status, so the rank says it too. */
static void read_death(struct job_member *member, const struct observation *seen)
{
    const struct heartbeat *heartbeat = &seen->heartbeat;
    struct death *death = &member->death;
    *death = seen->seal.death;
    bool has_status = heartbeat->exit_status > 0 && !member_is_live(member);
    if (has_status && !death->signal && (!death->time || death->exit_code == DEATH_STATUS_UNKNOWN))
        death->exit_code = heartbeat->exit_status - 1;
    if (has_status && !death->time)
        death->time = heartbeat->time;
    member->exited = heartbeat->phase == WRITER_EXITED ||
                     (has_status && !death->signal && member->state == RANK_DEAD);
    member->orphaned = heartbeat->orphaned;
    member->stage = heartbeat->stage;
}

/* An exit that Python announced may have come to nothing, and then the status tells. */
static const struct job_site *read_exit_site(const struct job_member *member,
                                             const struct ending_records *records)
{
    const struct snapshot_exit *exit = snapshot_row(records->snapshot, SNAPSHOT_EXIT, 1);
    bool has_status = member->exited || member->state == RANK_COMPLETE;
    bool is_real = exit && (!has_status || exit->status == member->death.exit_code);
    const struct job_site *site = read_site(records, is_real && !member->orphaned ? exit->site : 0);
    return is_real && exit->is_inside_libc && !site->is_users ? read_site(records, 0) : site;
}

static const struct job_unfreed *read_unfreed(struct job *job, const struct ending_records *records,
                                              const struct snapshot_unfreed *row)
{
    struct job_unfreed *unfreed = row->count ? job_allocate(job, sizeof(*unfreed)) : NULL;
    if (unfreed)
        *unfreed = (struct job_unfreed){read_text(job, records, row->call),
                                        read_site(records, row->site), row->count};
    return unfreed;
}

/* Another thread's call may have ended long ago. A stream's work may be any thread's. */
static bool is_in_wait(const struct snapshot *snapshot, const struct snapshot_exception *exception)
{
    const struct snapshot_thread *thread;
    for (uint32_t row = 1; (thread = snapshot_row(snapshot, SNAPSHOT_THREADS, row)); row++)
        if ((thread->stream || thread->tid == exception->tid) &&
            (thread->activity == SNAPSHOT_BLOCKED || thread->activity == SNAPSHOT_POLLING))
            return true;
    const struct snapshot_request *request;
    for (uint32_t row = 1; (request = snapshot_row(snapshot, SNAPSHOT_REQUESTS, row)); row++)
        if (request->flags & SNAPSHOT_FAILED)
            return true;
    return false;
}

static const struct job_exception *read_exception(struct job *job,
                                                  const struct ending_records *records)
{
    const struct snapshot_exception *row;
    for (uint32_t number = 1; number <= EXCEPTIONS_READ &&
                              (row = snapshot_row(records->snapshot, SNAPSHOT_EXCEPTIONS, number));
         number++) {
        if (!(row->flags & EXCEPTION_LEAVING) && !is_in_wait(records->snapshot, row))
            continue;
        struct job_exception *exception = job_allocate(job, sizeof(*exception));
        if (exception)
            *exception = (struct job_exception){
                .text = read_text(job, records, row->text),
                .site = read_site(records, row->site),
                .time = row->time,
                .calls = row->calls,
                .is_leaving = row->flags & EXCEPTION_LEAVING,
                .was_handled = row->flags & EXCEPTION_HANDLED,
            };
        return exception;
    }
    return NULL;
}

void endings_read(struct job *job, struct job_member *member, const struct ending_records *records)
{
    static const struct snapshot_runtime no_runtime;
    const struct snapshot_runtime *runtime = records->runtime ?: &no_runtime;
    read_death(member, records->seen);
    bool is_at_work = member_is_live(member) && member->phase <= SNAPSHOT_WORKING;
    struct member_ending ending = {
        .last_call = read_text(job, records, is_at_work ? 0 : runtime->last_call),
        .last_site = read_site(records, is_at_work ? 0 : runtime->last_site),
        .last_sample = read_site(records, 0),
        .exit_site = read_exit_site(member, records),
        .comms = read_unfreed(job, records, &runtime->comms),
        .requests = read_unfreed(job, records, &runtime->requests),
    };
    member->ending = job_ending(job, &ending);
    member->exception = read_exception(job, records);
    read_failure(job, member, records);
}

static const struct job_site *read_sampled_site(struct job *job, const struct rank_samples *samples,
                                                const struct sampled_place *row)
{
    const char *site = snapshot_text(&samples->summary, row->site);
    const char *function = snapshot_text(&samples->summary, row->function);
    struct place place = {.is_users = row->is_users};
    snprintf(place.site, sizeof(place.site), "%s", *site ? site : function);
    snprintf(place.function, sizeof(place.function), "%s", *site ? function : "");
    return job_site(job, &place);
}

static int take_last_sample(struct rank_samples *samples, void *context)
{
    struct job *job = context;
    const struct resources *resources = samples_resources(samples);
    const struct sampled_place *row = samples_place(samples, resources->last_place);
    const struct job_member *member = job_member(job, resources->rank);
    if (member->state != RANK_DEAD)
        return task_check();
    struct job_member *own = job_member_at(job, job_index(job, member));
    struct member_ending ending = *member->ending;
    own->memory_kib = (uint32_t)MIN(resources->total.memory / 1024, UINT32_MAX);
    if (row &&
        time_between(resources->last_time, member->heartbeat) <= (double)OLDEST_LAST_SAMPLE) {
        ending.last_sample = read_sampled_site(job, samples, row);
        own->ending = job_ending(job, &ending);
    }
    return task_check();
}

/* Samples that cannot be read are like none. */
int endings_read_last_samples(struct job *job)
{
    bool some_died = false;
    for (size_t i = 0; i < job_member_count(job); i++)
        some_died |= job_member_at(job, i)->state == RANK_DEAD;
    if (some_died)
        native_samples(job->run, SAMPLES_SUMMARY, take_last_sample, job);
    return task_check();
}
