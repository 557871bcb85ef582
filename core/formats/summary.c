#include "formats/summary.h"

#include "base/task.h"
#include "formats/native/native_run.h"
#include "formats/native/pass.h"

/* A run whose ranks have all ended for good changes only when its folder does. */
struct kept_summary {
    struct stamp folder;
    struct run_summary summary;
};

static pthread_mutex_t kept_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards every run's */

struct sizing {
    int folder;
    int flags; /* for fstatat */
    struct run_summary *summary;
};

static int add_file(const char *path, void *context)
{
    const struct sizing *sizing = context;
    struct run_summary *summary = sizing->summary;
    struct stat status;
    if (!fstatat(sizing->folder, path, &status, sizing->flags) && S_ISREG(status.st_mode)) {
        summary->bytes += (uint64_t)status.st_size;
        summary->modified = MAX(summary->modified, time_from_timespec(status.st_mtim));
    }
    return task_check();
}

static enum rank_state choose_state(uint32_t states_seen, bool lacks_ranks)
{
    static const enum rank_state order[] = {RANK_STALLED, RANK_RUNNING, RANK_SILENT, RANK_ERROR,
                                            RANK_DEAD};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        if (states_seen & 1U << order[i])
            return order[i];
    return lacks_ranks ? RANK_PARTIAL : RANK_COMPLETE;
}

/* Fills in what needs only the list of ranks, which it gives too. Returns as run_ranks does. */
static int count_ranks(struct run *run, struct buffer *ranks, struct run_summary *summary)
{
    int size = run_ranks(run, ranks), count = (int)BUFFER_COUNT(ranks, int);
    *summary = (struct run_summary){
        .ranks = size < 0 ? size : count,
        .lacks_ranks = count < MAX(size, 1),
        .duration = -1,
        .command = "",
    };
    return size;
}

/* Returns whether every rank has ended for good: it closed its trace, or has been sealed. */
static bool look_at_ranks(struct run *run, struct run_summary *summary)
{
    struct buffer ranks = {0};
    bool ended = count_ranks(run, &ranks, summary) >= 0;
    uint32_t states_seen = ended ? 0 : 1U << RANK_ERROR;
    summary->started = native_run_of(run)->manifest.started;
    summary->command = native_run_of(run)->manifest.command;
    struct rank_pass pass = rank_pass_begin(run, &ranks, 0);
    for (const struct rank_look *look; (look = rank_pass_next(&pass));) {
        const struct observation *seen = &look->seen;
        states_seen |= 1U << seen->state;
        ended &= seen->state == RANK_COMPLETE || seen->sealed;
        if (seen->error)
            continue;
        summary->is_alive_here |= seen->liveness == LIVENESS_ALIVE;
        const struct heartbeat *heartbeat = &seen->heartbeat;
        summary->duration = MAX(summary->duration, heartbeat->uptime);
        /* The manifests of format 1 have no start. */
        if (!summary->started && heartbeat->uptime >= 0 && heartbeat->time > heartbeat->uptime)
            summary->started = heartbeat->time - heartbeat->uptime;
    }
    ended &= !rank_pass_end(&pass) && !native_run_is_changing(native_run_of(run));
    summary->has_state = true;
    summary->state = choose_state(states_seen, summary->lacks_ranks);
    buffer_free(&ranks);
    return ended && !summary->lacks_ranks;
}

static bool recall(const struct run *run, const struct stat *folder, struct run_summary *summary)
{
    pthread_mutex_lock(&kept_mutex);
    bool holds = run->kept_summary && stamp_matches(&run->kept_summary->folder, folder);
    if (holds)
        *summary = run->kept_summary->summary;
    pthread_mutex_unlock(&kept_mutex);
    return holds;
}

static void keep(struct run *run, struct kept_summary kept)
{
    pthread_mutex_lock(&kept_mutex);
    if (!run->kept_summary)
        run->kept_summary = malloc(sizeof(kept));
    if (run->kept_summary)
        *run->kept_summary = kept;
    pthread_mutex_unlock(&kept_mutex);
}

void run_summary_keep_verdict(struct run *run, const struct run_summary *summary, int verdict)
{
    pthread_mutex_lock(&kept_mutex);
    struct run_summary *kept = run->kept_summary ? &run->kept_summary->summary : NULL;
    if (kept && kept->state == summary->state && kept->modified == summary->modified) {
        kept->has_verdict = true;
        kept->verdict = verdict;
    }
    pthread_mutex_unlock(&kept_mutex);
}

static void summarize_native(struct run *run, struct run_summary *summary)
{
    const struct rank_files *files = &native_run_of(run)->files;
    struct stat status = {0};
    int folder = file_open(files->source, files->run, O_RDONLY | O_DIRECTORY, &status);
    if (folder < 0 || !recall(run, &status, summary)) {
        struct stamp stamp = stamp_if_settled(&status);
        bool ended = look_at_ranks(run, summary);
        struct sizing sizing = {folder, AT_SYMLINK_NOFOLLOW, summary};
        if (folder >= 0 && !file_list(folder, add_file, &sizing) && ended)
            keep(run, (struct kept_summary){stamp, *summary});
    }
    file_close(&folder);
}

static void summarize_foreign(int source, struct run *run, struct run_summary *summary)
{
    struct buffer ranks = {0};
    struct sizing sizing = {.folder = source, .summary = summary};
    count_ranks(run, &ranks, summary);
    summary->started = run->first_event_time;
    for (size_t i = 0; i < BUFFER_COUNT(&ranks, int); i++)
        run_files(run, BUFFER_ITEMS(&ranks, int)[i], add_file, &sizing);
    buffer_free(&ranks);
}

void run_summarize(const struct source_place *place, struct run *run, struct run_summary *summary)
{
    if (run->format == FORMAT_RANKFS)
        summarize_native(run, summary);
    else
        summarize_foreign(place->dir, run, summary);
}
