#include "formats/source.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/task.h"
#include "formats/foreign/foreign.h"
#include "formats/native/catalog.h"

/*
 * The folder's stamp tells of a new run or file at once, but not of a change further down. So a
 * listing also expires: after this long, or after this many times as long as it took to make.
 */
#define LISTING_LIFE (100 * MILLISECOND)
#define LISTING_SHARE 20

enum run_kind {
    RUNS_NATIVE,
    RUNS_FOREIGN,
    RUN_KIND_COUNT
};

/* The last listing of one kind of run. The kinds are apart so that neither waits for the other. */
struct kept_listing {
    pthread_mutex_t mutex; /* guards the rest */
    struct source_listing listing;
    struct stamp stamp;
    int64_t made_at; /* 0 if there is no listing yet */
    int64_t cost;    /* in processor time, so that waiting out an outage does not count */
};

struct source {
    struct source_place place;
    struct foreign *foreign;
    struct kept_listing kept[RUN_KIND_COUNT];
};

const char *source_default_path(void)
{
    const char *chosen = getenv("RANKFS_DIR");
    return chosen && *chosen ? chosen : DEFAULT_SOURCE;
}

static int open_place(struct source_place *place, const char *path)
{
    struct stat status;
    if (!(place->path = realpath(path, NULL)) || stat(place->path, &status))
        return -errno;
    if (!S_ISDIR(status.st_mode)) {
        if (!S_ISREG(status.st_mode))
            return -EINVAL;
        if (faccessat(AT_FDCWD, place->path, R_OK, AT_EACCESS))
            return -errno;
        char *slash = strrchr(place->path, '/');
        if (!(place->file = strdup(slash + 1)))
            return -ENOMEM;
        slash[slash == place->path] = '\0';
    }
    place->dir = file_open(AT_FDCWD, place->path, O_RDONLY | O_DIRECTORY, NULL);
    return MIN(place->dir, 0);
}

int source_open(const char *path, const struct source_options *options, struct source **opened)
{
    struct source *source = calloc(1, sizeof(*source));
    if (!source)
        return -ENOMEM;
    struct source_place *place = &source->place;
    *place = (struct source_place){.dir = -1, .format = options->format};
    for (size_t i = 0; i < RUN_KIND_COUNT; i++)
        pthread_mutex_init(&source->kept[i].mutex, NULL);

    int error = open_place(place, path);
    if (!error && options->pattern && !(place->pattern = strdup(options->pattern)))
        error = -ENOMEM;
    if (error)
        log_error("%s: %s", path,
                  error == -EINVAL ? "neither a folder nor a regular file" : strerror(-error));
    else
        error = foreign_create(place, &source->foreign);
    if (error)
        source_close(source);
    else
        *opened = source;
    return error;
}

void source_close(struct source *source)
{
    for (size_t i = 0; i < RUN_KIND_COUNT; i++)
        source_listing_free(&source->kept[i].listing);
    if (source->foreign)
        foreign_destroy(source->foreign);
    file_close(&source->place.dir);
    free(source->place.path);
    free(source->place.file);
    free(source->place.pattern);
    free(source);
}

const struct source_place *source_place(const struct source *source)
{
    return &source->place;
}

bool source_holds_runs(const struct source *source)
{
    return !source->place.file && !catalog_is_one_run(&source->place);
}

/*
 * Gives the folder's status, after moving on to a new folder that has taken its name. Its path had
 * no link in it, and one put there since could lead a root mount anywhere.
 */
static int follow_folder(const struct source_place *place, struct stat *held)
{
    struct stat named;
    bool is_held = !fstat(place->dir, held);
    if (lstat(place->path, &named) || !S_ISDIR(named.st_mode) ||
        (is_held && named.st_dev == held->st_dev && named.st_ino == held->st_ino))
        return is_held ? 0 : -ENOENT;

    int fd = file_open_absolute(place->path, LINKS_NONE, O_RDONLY | O_DIRECTORY, NULL);
    int error = MIN(fd, 0);
    if (!error && (dup3(fd, place->dir, O_CLOEXEC) < 0 || fstat(fd, held)))
        error = -errno;
    file_close(&fd);
    return error == -ELOOP ? -ENOENT : error;
}

static int list_kind(struct source *source, enum run_kind kind, struct source_listing *listing)
{
    const struct source_place *place = &source->place;
    bool native_only = place->format == FORMAT_RANKFS;
    if (kind == RUNS_FOREIGN)
        return native_only || catalog_is_one_run(place) ? 0
                                                        : foreign_list(source->foreign, listing);
    if (place->file || (!native_only && (place->format != FORMAT_AUTO || place->pattern)))
        return 0;
    return catalog_list(place, &source->kept[kind].listing, listing);
}

static bool listing_is_fresh(const struct kept_listing *kept, const struct stat *folder)
{
    int64_t age = time_now(CLOCK_MONOTONIC) - kept->made_at;
    /* However fast a large folder changes, listing it takes about half a core at most. */
    int64_t life = stamp_matches(&kept->stamp, folder)
                       ? MAX(LISTING_LIFE, LISTING_SHARE * kept->cost)
                       : kept->cost - LISTING_LIFE;
    return kept->made_at && age < life;
}

/* The caller holds that kind's mutex. A folder deleted here or on another host holds nothing. */
static int refresh_listing(struct source *source, enum run_kind kind)
{
    struct kept_listing *kept = &source->kept[kind];
    struct source_listing listing = {0};
    struct stat folder = {0};
    int error = follow_folder(&source->place, &folder);
    if (!error && listing_is_fresh(kept, &folder))
        return 0;

    int64_t start = time_now(CLOCK_THREAD_CPUTIME_ID);
    struct stamp stamp = stamp_if_settled(&folder);
    if (!error)
        error = list_kind(source, kind, &listing);
    error = source_listing_error(&listing) ?: error;
    if (error && error != -ENOENT && error != -ESTALE) {
        source_listing_free(&listing);
        return error;
    }
    source_listing_free(&kept->listing);
    kept->listing = listing;
    kept->stamp = stamp;
    kept->made_at = time_now(CLOCK_MONOTONIC);
    kept->cost = time_now(CLOCK_THREAD_CPUTIME_ID) - start;
    return 0;
}

static int copy_listing(struct source *source, enum run_kind kind, struct source_listing *listing)
{
    struct kept_listing *kept = &source->kept[kind];
    if (task_lock(&kept->mutex))
        return -EINTR;
    int error = refresh_listing(source, kind) ?: source_listing_copy(listing, &kept->listing);
    pthread_mutex_unlock(&kept->mutex);
    return error;
}

int source_list_native(struct source *source, struct source_listing *listing)
{
    return copy_listing(source, RUNS_NATIVE, listing);
}

int source_list(struct source *source, struct source_listing *listing)
{
    return source_list_native(source, listing) ?: copy_listing(source, RUNS_FOREIGN, listing);
}

int source_find_run(struct source *source, const char *name, struct run **run)
{
    int error = -ENOENT;
    for (enum run_kind kind = 0; error == -ENOENT && kind < RUN_KIND_COUNT; kind++) {
        struct kept_listing *kept = &source->kept[kind];
        if (task_lock(&kept->mutex))
            return -EINTR;
        error = refresh_listing(source, kind);
        struct run *found = error ? NULL : source_listing_find(&kept->listing, name);
        if (found)
            *run = run_hold(found);
        else if (!error)
            error = -ENOENT;
        pthread_mutex_unlock(&kept->mutex);
    }
    return error;
}
