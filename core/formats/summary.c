#include "formats/summary.h"

#include "base/task.h"
#include "formats/native/native_run.h"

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

static void summarize_native(struct run *run, const struct buffer *ranks, int size,
                             struct run_summary *summary)
{
    const struct native_run *native = native_run_of(run);
    uint32_t states_seen = size < 0 ? 1U << RANK_ERROR : 0;
    summary->started = native->manifest.started;
    summary->command = native->manifest.command;
    for (size_t i = 0; i < BUFFER_COUNT(ranks, int) && !task_check(); i++) {
        struct sighting sighting;
        native_run_look(run, BUFFER_ITEMS(ranks, int)[i], &sighting, NULL);
        states_seen |= 1U << sighting.state;
        if (sighting.writer.error)
            continue;
        const struct heartbeat *heartbeat = &sighting.writer.heartbeat;
        summary->duration = MAX(summary->duration, heartbeat->uptime);
        /* The manifests of format 1 have no start. */
        if (!summary->started && heartbeat->uptime >= 0 && heartbeat->time > heartbeat->uptime)
            summary->started = heartbeat->time - heartbeat->uptime;
    }
    summary->has_state = true;
    summary->state = choose_state(states_seen, summary->lacks_ranks);

    struct sizing sizing = {rank_files_open_run(&native->files), AT_SYMLINK_NOFOLLOW, summary};
    if (sizing.folder >= 0)
        file_list(sizing.folder, add_file, &sizing);
    file_close(&sizing.folder);
}

void run_summarize(const struct source_place *place, struct run *run, struct run_summary *summary)
{
    struct buffer ranks = {0};
    int size = run_ranks(run, &ranks);
    *summary = (struct run_summary){
        .ranks = size < 0 ? size : (int)BUFFER_COUNT(&ranks, int),
        .lacks_ranks = (int)BUFFER_COUNT(&ranks, int) < MAX(size, 1),
        .started = run->first_event_time,
        .duration = -1,
        .command = "",
    };
    struct sizing sizing = {.folder = place->dir, .summary = summary};
    if (run->format == FORMAT_RANKFS)
        summarize_native(run, &ranks, size, summary);
    else
        for (size_t i = 0; i < BUFFER_COUNT(&ranks, int); i++)
            run_files(run, BUFFER_ITEMS(&ranks, int)[i], add_file, &sizing);
    buffer_free(&ranks);
}
