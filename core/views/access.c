#include "views/access.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/native/native.h"
#include "store/run_folder.h"
#include "views/node_type.h"

/* Paths below the source's folder, each with its NUL. */
static int add_path(const char *path, void *paths)
{
    buffer_append(paths, path, strlen(path) + 1);
    return buffer_error(paths);
}

static int add_run(struct buffer *paths, struct run *run)
{
    struct buffer ranks = {0};
    int error = run ? run_ranks(run, &ranks) : 0;
    for (size_t i = 0; error >= 0 && i < BUFFER_COUNT(&ranks, int); i++)
        error = run_files(run, BUFFER_ITEMS(&ranks, int)[i], add_path, paths);
    buffer_free(&ranks);
    return MIN(error, 0);
}

static void add_parent(struct buffer *paths, const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", path);
    buffer_puts(paths, dirname(copy));
    add_path("/", paths);
}

static void add_source(struct buffer *paths, const struct source *source)
{
    add_path(source_place(source)->file ? source_place(source)->file : "./", paths);
}

/* A rankfs run's manifest has its command line, and is there before any rank's files are. */
static int add_listed_run(struct buffer *paths, const struct source *source, struct run *run)
{
    if (run->format == FORMAT_RANKFS) {
        buffer_printf(paths, "%s/", source_holds_runs(source) ? run->name : ".");
        add_path(run_file_name(RUN_FILE(FILE_MANIFEST)).text, paths);
    }
    return add_run(paths, run);
}

static int add_ignored(struct buffer *paths, struct source *source)
{
    struct source_listing listing = {0};
    int error = source_list(source, &listing);
    add_source(paths, source);
    for (size_t i = 0; i < BUFFER_COUNT(&listing.ignored, struct ignored_file); i++)
        add_parent(paths, BUFFER_ITEMS(&listing.ignored, struct ignored_file)[i].path);
    source_listing_free(&listing);
    return error;
}

static int add_scope(struct buffer *paths, const struct node *node)
{
    struct source *source = node->tree->source;
    struct run *run = node->run;
    int error = 0;
    switch (node->type->scope) {
    case SCOPE_SOURCE:
    case SCOPE_ALL_RUNS: /* and each run by itself */
        add_source(paths, source);
        return 0;
    case SCOPE_RANK:
        return run_files(run, node->rank, add_path, paths);
    case SCOPE_RUN:
        return add_run(paths, run);
    case SCOPE_TWO_RUNS:
        return add_listed_run(paths, source, run) ?: add_listed_run(paths, source, node->other);
    case SCOPE_STATUS:
        error = add_run(paths, run);
        return error ? error : add_ignored(paths, source);
    case SCOPE_SETTINGS:
        native_setting_path(run && run->format == FORMAT_RANKFS ? run : NULL, paths);
        return add_path("", paths);
    case SCOPE_MOUNT:
        break;
    }
    return -EACCES;
}

/* These system calls change this thread alone; glibc's setgroups would change every thread. */
static int become(const struct caller *caller)
{
    if (syscall(SYS_setgroups, BUFFER_COUNT(&caller->groups, gid_t), caller->groups.data))
        return -errno;
    setfsgid(caller->group);
    setfsuid(caller->user);
    /* They report no failure, but a second call tells what the first left. */
    bool changed = (gid_t)setfsgid(caller->group) == caller->group &&
                   (uid_t)setfsuid(caller->user) == caller->user;
    return changed ? 0 : -EPERM;
}

static int get_own_identity(struct caller *self)
{
    *self = (struct caller){.user = geteuid(), .group = getegid()};
    int count = getgroups(0, NULL);
    gid_t *groups = (void *)buffer_reserve(&self->groups, (size_t)count * sizeof(gid_t));
    if (!groups || getgroups(count, groups) != count)
        return -ENOMEM;
    self->groups.size = (size_t)count * sizeof(gid_t);
    return 0;
}

/*
 * The caller's rights are tried by using them. Before Linux 5.8, faccessat can judge only by the
 * real user, who is still root.
 */
static int try_open(int dir, const char *path, int flags)
{
    int fd = file_open_beneath(dir, path, flags, NULL);
    int error = MIN(fd, 0);
    file_close(&fd);
    return error;
}

static int try_find(int dir, const char *path)
{
    return fstatat(dir, path, &(struct stat){0}, 0) ? -errno : 0;
}

static int try_create_in(int dir, const char *folder_path)
{
    char name[64];
    snprintf(name, sizeof(name), RUN_DRAFT_PREFIX "trial-%d-%" PRId64, getpid(),
             time_now(CLOCK_MONOTONIC));
    int folder = file_open_beneath(dir, folder_path, O_PATH | O_DIRECTORY, NULL);
    int error = folder < 0 ? folder : try_open(folder, name, O_WRONLY | O_CREAT | O_EXCL);
    if (!error)
        unlinkat(folder, name, 0);
    file_close(&folder);
    return error;
}

static int try_write(int dir, const char *path)
{
    int error = try_open(dir, path, O_WRONLY);
    if (error == -EISDIR)
        return try_create_in(dir, path);
    if (error != -ENOENT)
        return error;
    char copy[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", path);
    return try_create_in(dir, dirname(copy));
}

static int try_path(int dir, const char *path, enum intent intent)
{
    if (intent == INTENT_WRITE)
        return try_write(dir, path);
    int error = intent == INTENT_READ ? try_open(dir, path, O_RDONLY) : try_find(dir, path);
    /* The caller could have found out as much: that it is absent, a bad link or no regular file. */
    return error == -ENOENT || error == -ELOOP || error == -EXDEV || error == -EINVAL ? 0 : error;
}

/* Walks down to the source's folder by its name, which must still lead to the one being read. */
static int reach_source(const struct source_place *place)
{
    struct stat reached, held;
    int dir = open(place->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir >= 0 && (fstat(dir, &reached) || fstat(place->dir, &held) ||
                     reached.st_dev != held.st_dev || reached.st_ino != held.st_ino))
        file_close(&dir);
    return dir < 0 ? -EACCES : dir;
}

static int try_paths(const struct source_place *place, const struct buffer *paths,
                     enum intent intent)
{
    int dir = reach_source(place);
    int error = dir < 0 ? dir : try_find(dir, ".");
    for (size_t at = 0; !error && at < paths->size; at += strlen(paths->data + at) + 1)
        error = try_path(dir, paths->data + at, intent);
    file_close(&dir);
    return error;
}

static int try_paths_as(const struct caller *caller, const struct source *source,
                        const struct buffer *paths, enum intent intent)
{
    struct caller self = {0};
    int error = paths->failed ? -ENOMEM : get_own_identity(&self);
    if (!error) {
        error = become(caller);
        if (!error)
            error = try_paths(source_place(source), paths, intent);
        if (become(&self))
            abort(); /* this thread would serve everyone with the wrong rights */
    }
    buffer_free(&self.groups);
    return error;
}

/* Where users share a source, each is told of the runs that they may read, if there are any. */
static int check_each_run(const struct node *node, const struct caller *caller, enum intent intent,
                          struct stream **contents)
{
    struct source *source = node->tree->source;
    struct source_listing all = {0}, permitted = {0};
    int error = source_list(source, &all);
    for (size_t i = 0; !error && i < source_listing_count(&all); i++) {
        struct buffer paths = {0};
        error = add_listed_run(&paths, source, source_listing_run(&all, i));
        if (!error && !try_paths_as(caller, source, &paths, intent))
            source_listing_add(&permitted, source_listing_run(&all, i));
        buffer_free(&paths);
    }
    size_t count = source_listing_count(&permitted);
    if (!error && count < source_listing_count(&all))
        error = !count     ? -EACCES
                : contents ? node_contents_for_runs(node, &permitted, contents)
                           : 0;
    source_listing_free(&permitted);
    source_listing_free(&all);
    return error;
}

int access_check(const struct node *node, const struct caller *caller, enum intent intent,
                 struct stream **contents)
{
    struct buffer paths = {0};
    /* How the mount logs is no secret, though what it logs may be. */
    bool harmless = node->type->scope == SCOPE_MOUNT && node->type->print && intent != INTENT_WRITE;
    int error = harmless ? 0 : add_scope(&paths, node);
    if (!error)
        error = try_paths_as(caller, node->tree->source, &paths, intent);
    if (!error && node->type->scope == SCOPE_ALL_RUNS)
        error = check_each_run(node, caller, intent, contents);
    buffer_free(&paths);
    return error;
}
