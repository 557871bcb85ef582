#include "supervisor/hang/hang_test.h"

#include <unistd.h>

#include "diagnosis/diagnosis.h"
#include "formats/native/native.h"

/* A deadlock that has not begun needs the whole limit, so a few tests in that time find it. */
#define TESTS_PER_LIMIT 4

struct timed_rank {
    bool seen;
    int64_t uptime;       /* at its last heartbeat */
    int64_t uptime_since; /* that heartbeat was no later than this */
};

/* What one pass over the ranks finds. */
struct survey {
    int64_t since_progress, since_computing; /* the least of any rank */
    int readable;
    bool unreadable;
    bool all_have_started;
};

/* On this host, a first look already tells how old a heartbeat is. */
static int64_t known_age(const struct observation *seen)
{
    char host[sizeof(seen->host)] = "";
    gethostname(host, sizeof(host) - 1);
    int64_t now = time_now(CLOCK_REALTIME);
    bool is_past = seen->heartbeat_time > 0 && seen->heartbeat_time < now;
    return is_past && !strcmp(host, seen->host) ? now - seen->heartbeat_time : 0;
}

/* For how long the rank has published nothing; 0 while it is live. */
static int64_t time_silent(struct timed_rank *timed, const struct observation *seen, int64_t now)
{
    bool live = seen->state == RANK_RUNNING || seen->state == RANK_STALLED;
    if (!timed->seen || timed->uptime != seen->uptime)
        *timed = (struct timed_rank){
            .seen = true,
            .uptime = seen->uptime,
            .uptime_since = timed->seen || live ? now : now - known_age(seen),
        };
    return live ? 0 : now - timed->uptime_since;
}

static void keep_least(int64_t *least, int64_t published, int64_t silence)
{
    *least = MIN(*least, MIN(MAX(published, 0), INT64_MAX / 4) + silence);
}

/* No rank leaves MPI_Init before all have entered it. */
static bool has_left_mpi_init(const struct snapshot *snapshot)
{
    const struct snapshot_runtime *runtime;
    for (uint32_t row = 1; (runtime = snapshot_row(snapshot, SNAPSHOT_RUNTIMES, row)); row++)
        if (runtime->kind == SNAPSHOT_RUNTIME_MPI && runtime->phase != SNAPSHOT_STARTING)
            return true;
    return false;
}

/* NULL if memory ran out. */
static struct timed_rank *timed_rank_of(struct hang_test *test, int rank)
{
    while (BUFFER_COUNT(&test->ranks, struct timed_rank) <= (size_t)rank && !test->ranks.failed)
        buffer_append(&test->ranks, &(struct timed_rank){0}, sizeof(struct timed_rank));
    return test->ranks.failed ? NULL : BUFFER_ITEMS(&test->ranks, struct timed_rank) + rank;
}

static void survey_rank(struct survey *survey, struct hang_test *test, int rank, int64_t now)
{
    struct observation seen;
    native_observe(test->run, rank, &seen);
    struct timed_rank *timed = timed_rank_of(test, rank);
    if (!timed || seen.state == RANK_ERROR) {
        survey->unreadable = true;
    } else if (seen.state != RANK_MISSING) {
        int64_t silence = time_silent(timed, &seen, now);
        keep_least(&survey->since_progress, seen.since_progress, silence);
        keep_least(&survey->since_computing, seen.since_computing, silence);
        survey->all_have_started |= has_left_mpi_init(&seen.snapshot);
        survey->readable++;
    }
    snapshot_free(&seen.snapshot);
}

static struct survey survey_ranks(struct hang_test *test, int64_t now)
{
    struct survey survey = {.since_progress = INT64_MAX, .since_computing = INT64_MAX};
    struct buffer ranks = {0};
    int size = run_ranks(test->run, &ranks);
    for (size_t i = 0; i < BUFFER_COUNT(&ranks, int); i++)
        survey_rank(&survey, test, BUFFER_ITEMS(&ranks, int)[i], now);
    /* A rank with no files has made no call yet, unless it is known to run without a trace. */
    survey.unreadable |= size < 0 || ranks.failed || !survey.readable ||
                         (survey.readable < size && survey.all_have_started);
    buffer_free(&ranks);
    return survey;
}

/* -1 if there is none. */
static int64_t deadlock_duration(struct run *run)
{
    struct diagnosis diagnosis;
    bool found = !diagnosis_make(run, &diagnosis) && diagnosis.verdict == VERDICT_DEADLOCK;
    int64_t duration = found ? MAX(diagnosis.duration, 0) : -1;
    diagnosis_free(&diagnosis);
    return duration;
}

struct hang hang_test_run(struct hang_test *test, struct abort_limits limits, int64_t now)
{
    struct survey survey = survey_ranks(test, now);
    int64_t until_idle = limits.idle - survey.since_computing;
    int64_t until_busy = limits.busy ? limits.busy - survey.since_progress : INT64_MAX;
    int64_t until_due = MIN(until_idle, until_busy);
    if (until_due <= 0 && !survey.unreadable)
        return (struct hang){.kind = until_idle <= 0 ? HANG_IDLE : HANG_BUSY};
    int64_t deadlock = deadlock_duration(test->run);
    if (deadlock >= limits.idle)
        return (struct hang){.kind = HANG_DEADLOCK};

    int64_t earliest = MIN(limits.idle - deadlock, limits.idle / TESTS_PER_LIMIT);
    return (struct hang){
        .earliest = until_due > 0 ? MIN(earliest, until_due) : earliest,
        .unseen = until_due <= 0,
    };
}

void hang_test_free(struct hang_test *test)
{
    buffer_free(&test->ranks);
}
