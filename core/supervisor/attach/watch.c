#include "supervisor/attach/watch.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "base/ranks.h"
#include "host/host.h"
#include "host/slots.h"
#include "host/spools.h"
#include "inspect/stopper.h"
#include "rank/guest/runtime.h"
#include "sampling/sampling.h"
#include "store/run_folder.h"
#include "store/samples.h"
#include "supervisor/attach/progress.h"
#include "supervisor/capture.h"
#include "supervisor/worker.h"

#define TICK_INTERVAL (8 * MILLISECOND)
#define SAMPLES_SIZE_LIMIT (1 << 30)

/* A worker's exit status, if its rank was seen to get on with its work. */
#define EXIT_PROGRESS 2

struct rank_watch {
    const struct job_watch *watch;
    struct found_rank rank;
    struct rank_slot slot;
};

/* Ticks come at random moments, so that no period of the job's can match them. */
static void sample_for_a_while(struct sampling *sampling)
{
    int64_t end = time_now(CLOCK_MONOTONIC) + WATCH_TIME;
    for (int64_t now; !sampling_tick(sampling) && (now = time_now(CLOCK_MONOTONIC)) < end;) {
        int64_t pause = (int64_t)(table_key(&now, sizeof(now), 0) % (2 * TICK_INTERVAL));
        struct timespec until = time_to_timespec(MIN(now + pause, end));
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    }
}

/* The samples go first, since the stacks are the likelier to be held up. */
static int watch_rank(void *context)
{
    const struct rank_watch *self = context;
    static struct sampling sampling;
    struct host host = host_describe();
    int run = self->watch->run.run;
    stopper_enable(self->rank.pid);
    struct progress progress = {0};
    struct sampling_target target = {
        .pid = self->rank.pid,
        .rank = self->rank.number,
        .host = host.name,
        .run = run,
        .names_folder = run,
    };
    if (sampling_open(&sampling, &target))
        return EXIT_FAILURE;
    progress_watch(&progress, &sampling.family.rank->home.inspection);
    sample_for_a_while(&sampling);

    struct rank_samples samples = {0};
    struct buffer encoded = {0};
    sampling_describe(&sampling, &samples);
    sampling_close(&sampling);
    progress_free(&progress);
    if (!samples_encode(&samples, &encoded))
        (void)!write(self->watch->samples, encoded.data, encoded.size);
    buffer_free(&encoded);
    samples_free(&samples);

    capture_stacks(&(struct capture_request){.pid = self->rank.pid,
                                             .run = run,
                                             .slot = self->slot,
                                             .cause = STACKS_REQUEST,
                                             .uptime = WATCH_TIME});
    return progress.is_seen || proc_is_gone(self->rank.pid) ? EXIT_PROGRESS : EXIT_SUCCESS;
}

/* The first rank's slot came with the run. */
static int announce_rank(struct job_watch *watch, struct found_rank rank)
{
    struct membership *member = &watch->run;
    struct slot_request request = {member->run, member->manifest.checksum, rank.number,
                                   .pid = getpid(),
                                   .spool_folder = spool_folder(getenv(SPOOL_VARIABLE))};
    int error = watch->slots.size ? slot_claim(&member->store, &member->identity, &request) : 0;
    struct host host = host_describe();
    struct state_file file = {
        .header = {.kind = FILE_STATE, .rank = rank.number},
        .identity = member->identity,
        .heartbeat = {.phase = WRITER_ATTACHED, .time = time_now(CLOCK_REALTIME)},
    };
    file.identity.pid = rank.pid;
    file.identity.host_id = host.id;
    file.identity.boot = host.boot;
    memcpy(file.identity.host, host.name, sizeof(host.name));
    if (!error && getrandom(&file.header.trace, sizeof(uint64_t), 0) < 0)
        error = -errno;
    error = error ?: state_create(&member->store, &file);
    buffer_append(&watch->slots, &member->store.slot, sizeof(member->store.slot));
    slot_close(&member->store, &file.identity);
    return error ?: buffer_error(&watch->slots);
}

static int release_rank(int run, struct rank_slot slot, bool has_progressed)
{
    struct rank_store store;
    struct state state;
    int error = slot_open(&store, &state, run, slot);
    if (!error) {
        struct heartbeat *heartbeat = &state.file.heartbeat;
        heartbeat->phase = WRITER_DETACHED;
        heartbeat->uptime = WATCH_TIME;
        heartbeat->time += WATCH_TIME;
        heartbeat->since_progress = has_progressed ? 0 : WATCH_TIME;
        error = state_write_heartbeat(&store, &state.file) ?: state_finish(&store);
    }
    slot_close(&store, &state.file.identity);
    return error;
}

/* The run is named for the job, and has the command of its first rank here. */
static int join_run(struct job_watch *watch, struct found_rank first, const char *source,
                    uint64_t id)
{
    struct launch launch = {
        .rank = first.number,
        .size = watch->job->size,
        .identity.id = id,
        .is_attached = true,
    };
    uint64_t random;
    if (snprintf(launch.source, PATH_MAX, "%s", source) >= PATH_MAX)
        return -ENAMETOOLONG;
    if (getrandom(&random, sizeof(random), 0) < 0)
        return -errno;
    snprintf(launch.spool_folder, sizeof(launch.spool_folder), "%s",
             spool_folder(getenv(SPOOL_VARIABLE)));
    snprintf(launch.identity.run, RUN_NAME_LIMIT, "attach-%.180s", watch->job->name);
    rankfs_runtime_describe_another(first.pid);
    int error = rankfs_runtime_claim(&watch->run, &launch, random);
    rankfs_runtime_describe_another(0);
    return error;
}

int watch_start(struct job_watch *watch, const struct found_job *job, const char *source,
                uint64_t id)
{
    const struct found_rank *ranks = BUFFER_ITEMS(&job->ranks, struct found_rank);
    size_t count = BUFFER_COUNT(&job->ranks, struct found_rank);
    *watch = (struct job_watch){.job = job, .run.run = -1};
    watch->samples = memfd_create("samples", MFD_CLOEXEC);
    if (watch->samples < 0 || fcntl(watch->samples, F_SETFL, O_APPEND))
        return -errno;
    int error = join_run(watch, ranks[0], source, id);
    for (size_t i = 0; i < count && !error; i++)
        error = announce_rank(watch, ranks[i]);
    const struct rank_slot *slots = BUFFER_ITEMS(&watch->slots, struct rank_slot);
    /* They start together, so that all ranks are seen in the same seconds. */
    for (size_t i = 0; i < count && !error; i++) {
        struct worker worker;
        worker_start(&worker, watch_rank, &(struct rank_watch){watch, ranks[i], slots[i]},
                     WATCH_LIMIT_SECONDS);
        buffer_append(&watch->workers, &worker, sizeof(worker));
        error = worker.pid ? buffer_error(&watch->workers) : -errno;
    }
    return error;
}

/* Adds to `progressed`. A worker that a filesystem holds may not even end when its time is up. */
static void await_workers(struct job_watch *watch, struct ranks *progressed)
{
    const struct found_rank *ranks = BUFFER_ITEMS(&watch->job->ranks, struct found_rank);
    struct worker *workers = BUFFER_ITEMS(&watch->workers, struct worker);
    int64_t deadline = time_now(CLOCK_MONOTONIC) + WATCH_LIMIT_SECONDS * SECOND;
    for (size_t i = 0; i < BUFFER_COUNT(&watch->workers, struct worker); i++) {
        int status;
        while ((status = worker_reap(&workers[i])) < 0 && workers[i].pid &&
               time_now(CLOCK_MONOTONIC) < deadline)
            poll(NULL, 0, 5);
        if (status == EXIT_PROGRESS)
            ranks_add(progressed, ranks[i].number);
    }
}

int watch_finish(struct job_watch *watch)
{
    const struct found_rank *ranks = BUFFER_ITEMS(&watch->job->ranks, struct found_rank);
    struct ranks progressed = {0};
    struct buffer samples = {0};
    await_workers(watch, &progressed);
    int error = file_read_rest(watch->samples, 0, SAMPLES_SIZE_LIMIT, &samples)
                    ?: samples_store(watch->run.run, host_describe().id ?: 1, &samples);
    for (size_t i = 0; i < BUFFER_COUNT(&watch->job->ranks, struct found_rank) && !error; i++)
        error = release_rank(watch->run.run, BUFFER_ITEMS(&watch->slots, struct rank_slot)[i],
                             ranks_contain(&progressed, ranks[i].number));
    buffer_free(&samples);
    ranks_free(&progressed);
    return error;
}

void watch_close(struct job_watch *watch)
{
    for (size_t i = 0; i < BUFFER_COUNT(&watch->workers, struct worker); i++)
        worker_cancel(&BUFFER_ITEMS(&watch->workers, struct worker)[i]);
    buffer_free(&watch->workers);
    buffer_free(&watch->slots);
    file_close(&watch->samples);
    file_close(&watch->run.run);
}
