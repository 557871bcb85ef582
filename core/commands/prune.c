#include "commands/prune.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/source.h"
#include "formats/summary.h"
#include "host/seal.h"
#include "store/run_folder.h"

/* A run that lacks ranks may only be starting, until it has been left alone for this long. */
#define START_TIME (60 * SECOND)

/*
 * A live rank writes every few seconds, unless its job is suspended. A run that may be live, for
 * all that this host can tell, is taken to have ended once it has been still for this long.
 */
#define SUSPENSION_TIME (7 * (86400 * SECOND))

int prune_parse_age(const char *text, int64_t *age)
{
    static const char units[] = "smhdw";
    static const int64_t seconds[] = {1, 60, 3600, 86400, 604800};
    char digits[32];
    size_t size = strlen(text);
    const char *unit = size ? strchr(units, tolower((unsigned char)text[size - 1])) : NULL;
    if (!unit || size > sizeof(digits))
        return -EINVAL;
    snprintf(digits, sizeof(digits), "%.*s", (int)size - 1, text);
    int64_t scale = seconds[unit - units] * SECOND;
    uint64_t count = 0;
    int error = text_parse_number(digits, (uint64_t)(INT64_MAX / scale), &count);
    *age = (int64_t)count * scale;
    return error;
}

static int remove_run(const struct source_place *place, const char *name, int folder)
{
    seal_source(folder); /* which removes the spools that it has left on this host */
    int error = run_folder_remove(place->dir, name, folder);
    if (error != -ENOTEMPTY)
        return error;
    log_warning("%s/%s stays, since it also holds files that are not rankfs's", place->path, name);
    return 0;
}

static bool is_due(const struct run *run, const struct run_summary *summary,
                   const struct prune_limits *limits)
{
    int64_t age = MAX(time_now(CLOCK_REALTIME) - summary->modified, 0);
    if (summary->is_alive_here || age < limits->older_than)
        return false;
    if (age >= SUSPENSION_TIME)
        return true;
    if (run_summary_is_live(summary))
        return false;
    if (summary->state == RANK_ERROR)
        log_warning("run %s stays: a rank's state cannot be read, so it may be live", run->name);
    return summary->state != RANK_ERROR && (!summary->lacks_ranks || age >= START_TIME);
}

static void print_removal(const char *name, uint64_t bytes, bool dry_run)
{
    struct buffer printable = {0};
    text_put_printable(&printable, name);
    printf("%s %s (%" PRIu64 " bytes)\n", dry_run ? "would remove" : "removed",
           buffer_string(&printable), bytes);
    buffer_free(&printable);
}

static bool is_users(const struct stat *folder)
{
    return geteuid() == 0 || folder->st_uid == geteuid();
}

/* Removes the run if it is the user's and is due. `owned` counts the user's runs, newest first. */
static int prune_run(const struct source_place *place, struct run *run,
                     const struct prune_limits *limits, uint64_t *owned)
{
    struct stat status;
    if (fstatat(place->dir, run->name, &status, AT_SYMLINK_NOFOLLOW))
        return errno == ENOENT ? 0 : -errno;
    if (!is_users(&status) || ++*owned <= limits->keep)
        return 0;

    /* The folder is held from before it is judged, so that no other can take its place. */
    int folder = file_open(place->dir, run->name, O_RDONLY | O_DIRECTORY, NULL);
    if (folder < 0)
        return folder == -ENOENT ? 0 : folder;
    struct run_summary summary;
    run_summarize(place, run, &summary);
    bool due = is_due(run, &summary, limits);
    int error = due && !limits->dry_run ? remove_run(place, run->name, folder) : 0;
    if (due && !error)
        print_removal(run->name, summary.bytes, limits->dry_run);
    close(folder);
    return error;
}

/* A rank that is killed while it makes a run's folder leaves the draft. */
static int remove_draft(const char *name, void *context)
{
    const struct source_place *place = context;
    struct stat status;
    if (!run_folder_is_draft(name))
        return 0;
    int folder = file_open(place->dir, name, O_RDONLY | O_DIRECTORY, &status);
    if (folder >= 0 && is_users(&status) &&
        time_now(CLOCK_REALTIME) - time_from_timespec(status.st_mtim) >= SUSPENSION_TIME)
        run_folder_remove(place->dir, name, folder);
    file_close(&folder);
    return 0;
}

static bool prune_runs(struct source *source, const struct prune_limits *limits)
{
    const struct source_place *place = source_place(source);
    struct source_listing listing = {0};
    int error = source_list(source, &listing);
    if (error)
        log_error("cannot list %s: %s", place->path, strerror(-error));
    bool failed = error;
    uint64_t owned = 0;
    for (size_t i = 0; !error && i < source_listing_count(&listing); i++) {
        struct run *run = source_listing_run(&listing, i);
        int result = prune_run(place, run, limits, &owned);
        if (result)
            log_error("cannot remove %s/%s: %s", place->path, run->name, strerror(-result));
        failed |= result != 0;
    }
    source_listing_free(&listing);
    if (!limits->dry_run)
        file_list(place->dir, remove_draft, (void *)place);
    return !failed;
}

int prune_source(const char *path, const struct prune_limits *limits)
{
    struct source *source;
    if (source_open(path, &(struct source_options){.format = FORMAT_RANKFS}, &source))
        return EXIT_FAILURE;
    bool holds_runs = source_holds_runs(source);
    if (!holds_runs)
        log_error("%s is one run or one file; give --prune the folder that holds the runs", path);
    bool pruned = holds_runs && prune_runs(source, limits);
    source_close(source);
    return pruned && !fflush(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
