#include "formats/foreign/inventory.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/task.h"
#include "formats/foreign/names.h"
#include "store/run_folder.h"

#define NO_MATCH "does not match the pattern"

/* One folder on the way down the pattern. */
struct descent {
    struct inventory *inventory;
    const struct source_place *place;
    size_t known;          /* how many files the last update left, which are in order */
    const char *folder;    /* its path, with a slash unless it is empty */
    const char *component; /* what names in it must match, or NULL */
    const char *rest;      /* of the pattern, or NULL if those names are files' */
    int64_t rank;
};

static struct found_file **files_of(const struct inventory *inventory)
{
    return BUFFER_ITEMS(&inventory->files, struct found_file *);
}

static size_t count_of(const struct inventory *inventory)
{
    return BUFFER_COUNT(&inventory->files, struct found_file *);
}

static int compare_path(const void *path, const void *file)
{
    return strcmp(path, (*(struct found_file *const *)file)->path);
}

static int compare_files(const void *one, const void *other)
{
    return compare_path((*(struct found_file *const *)one)->path, other);
}

static struct found_file *find_or_add(const struct descent *descent, const char *path)
{
    struct inventory *inventory = descent->inventory;
    struct found_file **known = descent->known ? bsearch(path, files_of(inventory), descent->known,
                                                         sizeof(struct found_file *), compare_path)
                                               : NULL;
    if (known)
        return *known;
    size_t size = strlen(path) + 1;
    struct found_file **slot =
        (void *)buffer_reserve(&inventory->files, sizeof(struct found_file *));
    struct found_file *file = slot ? calloc(1, sizeof(*file) + size) : NULL;
    if (!file)
        return NULL;
    memcpy(file->path, path, size);
    *slot = file;
    inventory->files.size += sizeof(struct found_file *);
    inventory->changed = true;
    return file;
}

/* Why a file is not even opened, or NULL. One that the user asks for by name always is. */
static const char *reason_to_pass(const struct descent *descent, const char *name, const char *path,
                                  mode_t mode)
{
    const char *asked = descent->place->file ? name : descent->component ? descent->component : "";
    if (S_ISDIR(mode) && strcmp(name, "lost+found") &&
        faccessat(descent->place->dir, path, X_OK, 0) && errno == EACCES)
        return listing_forbidden_folder;
    if (S_ISDIR(mode))
        return "a folder; mount it, or name the files in it with -o pattern=";
    if (!S_ISREG(mode))
        return "not a regular file";
    if (name_ends_with(name, ".tmp") && !name_ends_with(asked, ".tmp"))
        return "a temporary file, not yet committed";
    return *name == '.' && *asked != '.' ? "a hidden file" : NULL;
}

static int open_and_probe(const struct descent *descent, const char *name, struct found_file *file,
                          bool hasty, struct file_probe *probe)
{
    const struct source_place *place = descent->place;
    struct probe_request request = {
        .name = name,
        .format = place->format,
        .chosen = place->file || file->pattern_rank != NAME_NO_RANK,
        .hasty = hasty,
    };
    struct stat status;
    int fd = file_open_beneath(place->dir, file->path, O_RDONLY, &status);
    int error = fd < 0 ? fd : probe_file(fd, (uint64_t)status.st_size, &request, probe);
    file_close(&fd);
    return error;
}

static bool probes_agree(const struct file_probe *one, const struct file_probe *other)
{
    return one->reader == other->reader && one->why_not == other->why_not &&
           one->undecided == other->undecided && one->start_time == other->start_time &&
           one->facts.rank == other->facts.rank && one->facts.size == other->facts.size &&
           one->facts.pid == other->facts.pid && !strcmp(one->facts.run, other->facts.run);
}

static void examine(const struct descent *descent, const char *name, struct found_file *file,
                    const struct stat *status)
{
    if (stamp_matches(&file->stamp, status) && file->settled)
        return;
    /* While a file grows it is not searched to its end at every look, but once it rests. */
    bool same_file = status->st_ino == file->stamp.inode && status->st_size >= file->stamp.size;
    bool hasty = same_file && status->st_size > file->stamp.size && file->probe.reader &&
                 file->probe.facts.rank == FACT_UNKNOWN;
    file->stamp = stamp_of(status);
    file->settled = !hasty && stamp_if_settled(status).inode;

    struct file_probe probe = {.facts.rank = FACT_UNKNOWN};
    probe.why_not = reason_to_pass(descent, name, file->path, status->st_mode);
    int error = probe.why_not ? 0 : open_and_probe(descent, name, file, hasty, &probe);
    if (error && same_file && file->probe.reader)
        probe = file->probe;
    else if (error)
        probe = (struct file_probe){.facts.rank = FACT_UNKNOWN, .undecided = error != -EXDEV};
    descent->inventory->changed |= error != file->error || !probes_agree(&probe, &file->probe);
    file->probe = probe;
    file->error = error;
    file->settled &= !error;
}

static int pass_over(const struct descent *descent, const char *path, const char *why)
{
    struct found_file *file = find_or_add(descent, path);
    if (!file)
        return -ENOMEM;
    descent->inventory->changed |= file->probe.why_not != why;
    file->probe = (struct file_probe){.why_not = why, .facts.rank = FACT_UNKNOWN};
    file->error = 0;
    file->settled = false;
    file->present = true;
    return 0;
}

static int take_file(const struct descent *descent, const char *name, const char *path,
                     int64_t rank)
{
    int dir = descent->place->dir;
    struct stat status;
    if (fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW))
        return errno == ENOENT ? 0 : -errno;
    /* A link that leads nowhere, or out of the source, is opened all the same, to say why not. */
    if (S_ISLNK(status.st_mode)) {
        int fd = file_open_beneath(dir, path, O_RDONLY, &status);
        if (fd < 0)
            status.st_mode = fd == -EINVAL ? S_IFLNK : S_IFREG;
        file_close(&fd);
    }
    bool may_be_ours = !*descent->folder && (S_ISDIR(status.st_mode) || strstr(name, "rankfs"));
    if (may_be_ours && run_folder_is_ours(dir, name)) {
        bool shows_runs = descent->place->format == FORMAT_AUTO && !descent->place->pattern;
        return shows_runs || !S_ISDIR(status.st_mode)
                   ? 0
                   : pass_over(descent, path, "a rankfs run, which format= or pattern= leaves out");
    }

    struct found_file *file = find_or_add(descent, path);
    if (!file)
        return -ENOMEM;
    file->present = true;
    file->pattern_rank = rank;
    examine(descent, name, file, &status);
    return task_check();
}

static int descend(struct descent descent, const char *pattern);

/* Returns -ENOTDIR if `path` is no folder. One that cannot be entered is noted with the cause. */
static int enter(const struct descent *descent, const char *path, int64_t rank)
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof(folder), "%s/", path) >= (int)sizeof(folder))
        return 0;
    struct descent inner = *descent;
    inner.folder = folder;
    inner.rank = rank;
    int error = descend(inner, descent->rest);
    if (error == -EXDEV)
        return pass_over(descent, path, LINK_OUT_OF_SOURCE);
    if (error == -EACCES)
        return pass_over(descent, path, "a folder that this user may not read");
    return error == -ENOENT || error == -ELOOP ? -ENOTDIR : error;
}

static int take_name(const char *name, void *context)
{
    const struct descent *descent = context;
    int64_t rank = descent->rank;
    char path[PATH_MAX];
    if (snprintf(path, sizeof(path), "%s%s", descent->folder, name) >= (int)sizeof(path))
        return 0;
    if (descent->component && !pattern_matches(descent->component, name, &rank))
        return pass_over(descent, path, NO_MATCH);

    bool may_be_cycle = !descent->component && !descent->place->file && !*descent->folder &&
                        name_is_cycle(name) && !run_folder_is_ours(descent->place->dir, name);
    int error = descent->rest || may_be_cycle ? enter(descent, path, rank) : -ENOTDIR;
    if (error != -ENOTDIR)
        return error;
    return descent->rest ? pass_over(descent, path, NO_MATCH)
                         : take_file(descent, name, path, rank);
}

static int descend(struct descent descent, const char *pattern)
{
    char component[PATH_MAX];
    if (pattern) {
        while (*pattern == '/' || !strncmp(pattern, "./", 2))
            pattern++;
        const char *slash = strchrnul(pattern, '/');
        snprintf(component, sizeof(component), "%.*s", (int)(slash - pattern), pattern);
        descent.component = component;
        descent.rest = *slash ? slash : NULL;
    }
    int dir = file_open_beneath(descent.place->dir, *descent.folder ? descent.folder : ".",
                                O_RDONLY | O_DIRECTORY, NULL);
    int error = dir < 0 ? dir : file_list(dir, take_name, &descent);
    file_close(&dir);
    return error;
}

/* A folder that changes while it is listed can give a name twice. */
static void drop_absent(struct inventory *inventory)
{
    struct found_file **files = files_of(inventory);
    size_t kept = 0;
    for (size_t i = 0; i < count_of(inventory); i++) {
        if (files[i]->present && (!kept || compare_files(&files[kept - 1], &files[i]))) {
            files[kept++] = files[i];
        } else {
            free(files[i]);
            inventory->changed = true;
        }
    }
    inventory->files.size = kept * sizeof(struct found_file *);
}

int inventory_update(struct inventory *inventory, const struct source_place *place)
{
    struct descent descent = {inventory, place, count_of(inventory), .folder = "",
                              .rank = NAME_NO_RANK};
    for (size_t i = 0; i < descent.known; i++)
        files_of(inventory)[i]->present = false;

    int error;
    if (place->file) {
        if (place->pattern)
            pattern_matches(place->pattern, place->file, &descent.rank);
        error = take_name(place->file, &descent);
    } else {
        error = descend(descent, place->pattern && *place->pattern ? place->pattern : NULL);
    }
    if (count_of(inventory) > descent.known)
        qsort(files_of(inventory), count_of(inventory), sizeof(struct found_file *), compare_files);
    if (!error)
        drop_absent(inventory);
    return error;
}

void inventory_free(struct inventory *inventory)
{
    for (size_t i = 0; i < count_of(inventory); i++)
        free(files_of(inventory)[i]);
    buffer_free(&inventory->files);
}
