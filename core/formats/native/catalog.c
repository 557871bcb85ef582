#include "formats/native/catalog.h"

#include "formats/native/native_run.h"

struct catalog_search {
    const struct source_place *place;
    const struct source_listing *before;
    struct source_listing *listing;
};

static int compare_newest_first(const void *left_pointer, const void *right_pointer)
{
    const struct run *left = *(struct run *const *)left_pointer;
    const struct run *right = *(struct run *const *)right_pointer;
    if (left->order != right->order)
        return left->order > right->order ? -1 : 1;
    return strverscmp(right->name, left->name);
}

static struct run *find_known(const struct source_listing *before, const char *name,
                              const struct manifest *manifest)
{
    const struct run *wanted = &(struct run){.name = (char *)name, .order = manifest->order};
    size_t count = BUFFER_COUNT(&before->runs, void *);
    struct run **found =
        count ? bsearch(&wanted, before->runs.data, count, sizeof(void *), compare_newest_first)
              : NULL;
    return found && native_run_of(*found)->manifest.checksum == manifest->checksum ? *found : NULL;
}

static void report_manifest(const struct catalog_search *search, const char *folder, int error)
{
    const struct rank_files files = {.source = search->place->dir, .run = folder};
    struct header header = {0};
    int fd = rank_files_open(&files, RUN_FILE(FILE_MANIFEST), NULL);
    if (fd >= 0)
        header_read(fd, FILE_MANIFEST, &header);
    file_close(&fd);

    char path[PATH_MAX], why[256];
    snprintf(path, sizeof(path), "%s/%s", folder, run_file_name(RUN_FILE(FILE_MANIFEST)).text);
    header_explain(why, sizeof(why), "the manifest", error, header.version);
    source_listing_ignore(search->listing, path, why);
}

/* A run whose manifest cannot be read has no known size or age, but its ranks still open. */
static int add_run(const struct catalog_search *search, const char *folder, const char *name)
{
    struct manifest manifest = {0};
    int error = manifest_read(search->place->dir, folder, &manifest);
    if (error == -ENOENT ||
        (error && strcmp(folder, ".") && !run_folder_is_ours(search->place->dir, folder)))
        return 0;
    if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
        return error;
    if (error)
        report_manifest(search, folder, error);

    struct run *run = find_known(search->before, name, &manifest);
    error = 0;
    if (run)
        run_hold(run);
    else
        error = native_run_create(search->place->dir, name, folder != name, &manifest, &run);
    if (!error)
        source_listing_add(search->listing, run);
    run_release(run);
    return error;
}

static int visit_name(const char *name, void *search)
{
    return *name == '.' ? 0 : add_run(search, name, name);
}

bool catalog_is_one_run(const struct source_place *place)
{
    return !place->file && run_folder_is_run(place->dir);
}

int catalog_list(const struct source_place *place, const struct source_listing *before,
                 struct source_listing *listing)
{
    struct catalog_search search = {place, before, listing};
    int error = catalog_is_one_run(place) ? add_run(&search, ".", basename(place->path))
                                          : file_list(place->dir, visit_name, &search);
    if (listing->runs.size)
        qsort(listing->runs.data, BUFFER_COUNT(&listing->runs, void *), sizeof(void *),
              compare_newest_first);
    return error;
}
