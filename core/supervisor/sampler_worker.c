#include "supervisor/sampler_worker.h"

#include <signal.h>

#include "host/sample_posts.h"
#include "sampling/pace.h"
#include "store/manifest.h"
#include "store/run_folder.h"

/* A host's ranks post at the same moments of the clock, and then one delivers the posts of all. */
#define FIRST_POSTING_INTERVAL SECOND
#define LATER_POSTING_INTERVAL (3 * SECOND)
#define FIRST_POSTINGS_TIME (6 * SECOND)
#define DELIVERY_DELAY (SECOND / 4)

/* For so long it waits for a filesystem that hangs, once the rank has ended. */
#define FINISHING_SECONDS 30

#define SIGNAL_CLOSED SIGUSR1
#define SIGNAL_DIED SIGHUP /* the rank, or rankfs-run */

static volatile sig_atomic_t finishing;

static void note_end(int signal)
{
    if (!finishing)
        alarm(FINISHING_SECONDS);
    finishing = signal;
}

static void catch_end(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGNAL_CLOSED);
    sigaddset(&set, SIGNAL_DIED);
    struct sigaction action = {.sa_handler = note_end, .sa_flags = SA_RESTART};
    sigaction(SIGNAL_CLOSED, &action, NULL);
    sigaction(SIGNAL_DIED, &action, NULL);
    worker_limit_time(0);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static void sleep_until(int64_t time)
{
    struct timespec until = time_to_timespec(time);
    if (!finishing)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static void encode(struct sampling *sampling, struct buffer *encoded)
{
    struct rank_samples samples = {0};
    sampling_describe(sampling, &samples);
    struct buffer fresh = {0};
    int error = samples_encode(&samples, &fresh);
    buffer_free(error ? &fresh : encoded);
    if (!error)
        *encoded = fresh;
    samples_free(&samples);
}

static int64_t next_posting(int64_t now, int64_t elapsed)
{
    int64_t interval =
        elapsed < FIRST_POSTINGS_TIME ? FIRST_POSTING_INTERVAL : LATER_POSTING_INTERVAL;
    return now - now % interval + interval;
}

static void sample_until_end(struct sampling *sampling, struct sample_posts *posts)
{
    struct buffer encoded = {0};
    struct pace pace = {0};
    int64_t post_at = next_posting(sampling->opened_at + DELIVERY_DELAY, 0), deliver_at = INT64_MAX;
    while (!finishing && !sampling_tick(sampling)) {
        int64_t now = time_now(CLOCK_MONOTONIC), elapsed = now - sampling->opened_at;
        int64_t tick_at = pace_next_tick(&pace, sampling);
        if (now >= deliver_at) {
            sample_posts_deliver(posts, &encoded);
            deliver_at = INT64_MAX;
        }
        if (now >= post_at) {
            encode(sampling, &encoded);
            sample_posts_put(posts, &encoded);
            post_at = next_posting(now, elapsed);
            deliver_at = now + DELIVERY_DELAY;
        }
        for (int64_t collect_at; !finishing && (collect_at = sampling_collect(sampling)) < tick_at;)
            sleep_until(collect_at);
        sleep_until(tick_at);
    }
    encode(sampling, &encoded);
    sample_posts_leave(posts, &encoded, finishing != SIGNAL_CLOSED);
    buffer_free(&encoded);
}

static int sample_rank(void *context)
{
    const struct sampled_rank *rank = context;
    static struct sampling sampling;
    struct state state;
    struct manifest manifest = {0};
    struct sample_posts posts;
    catch_end();
    if (state_load(rank->run, rank->slot, &state))
        return 1;
    manifest_read(rank->run, ".", &manifest);
    sample_posts_join(&posts, rank->run, rank->path, &state.file, manifest.size);
    struct sampling_target target = {
        .pid = rank->pid,
        .rank = rank->slot.rank,
        .host = state.file.identity.host,
        .run = rank->run,
        .names_folder = posts.folder,
        .is_traced = true,
    };
    if (sampling_open(&sampling, &target))
        return 1;
    sample_until_end(&sampling, &posts);
    return 0;
}

static int settle_posts(void *context)
{
    const struct sampled_rank *rank = context;
    struct state state;
    if (!state_load(rank->run, rank->slot, &state))
        sample_posts_settle(rank->run, &state.file.identity);
    return 0;
}

void sampler_worker_start(struct worker *worker, const struct sampled_rank *rank)
{
    worker_start_apart(worker, "rankfs-sampler", sample_rank, (void *)rank, rank->run);
}

void sampler_worker_clear_up(struct worker *worker, const struct sampled_rank *rank)
{
    worker_start(worker, settle_posts, (void *)rank, FINISHING_SECONDS);
}

void sampler_worker_finish(const struct worker *worker, bool has_died)
{
    if (worker->pid)
        kill(worker->pid, has_died ? SIGNAL_DIED : SIGNAL_CLOSED);
}
