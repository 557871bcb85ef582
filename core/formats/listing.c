#include "formats/listing.h"

#include <stdlib.h>

const char listing_forbidden_folder[] =
    "permission denied; if it is a run, its owner can share it with chmod";

void source_listing_add(struct source_listing *listing, struct run *run)
{
    size_t before = listing->runs.size;
    buffer_append(&listing->runs, &run, sizeof(void *));
    if (listing->runs.size > before)
        run_hold(run);
}

void source_listing_ignore(struct source_listing *listing, const char *path, const char *why)
{
    struct ignored_file file = {strdup(path), strdup(why)};
    struct ignored_file *room = (void *)buffer_reserve(&listing->ignored, sizeof(file));
    if (file.path && file.why && room) {
        *room = file;
        listing->ignored.size += sizeof(file);
        return;
    }
    listing->ignored.failed = true;
    free(file.path);
    free(file.why);
}

void source_listing_free(struct source_listing *listing)
{
    for (size_t i = 0; i < source_listing_count(listing); i++)
        run_release(source_listing_run(listing, i));
    for (size_t i = 0; i < BUFFER_COUNT(&listing->ignored, struct ignored_file); i++) {
        free(BUFFER_ITEMS(&listing->ignored, struct ignored_file)[i].path);
        free(BUFFER_ITEMS(&listing->ignored, struct ignored_file)[i].why);
    }
    buffer_free(&listing->runs);
    buffer_free(&listing->ignored);
}

int source_listing_error(const struct source_listing *listing)
{
    return listing->runs.failed || listing->ignored.failed ? -ENOMEM : 0;
}

int source_listing_copy(struct source_listing *to, const struct source_listing *from)
{
    for (size_t i = 0; i < source_listing_count(from); i++)
        source_listing_add(to, source_listing_run(from, i));
    for (size_t i = 0; i < BUFFER_COUNT(&from->ignored, struct ignored_file); i++) {
        const struct ignored_file *file = &BUFFER_ITEMS(&from->ignored, struct ignored_file)[i];
        source_listing_ignore(to, file->path, file->why);
    }
    return source_listing_error(to);
}

struct run *source_listing_find(const struct source_listing *listing, const char *name)
{
    for (size_t i = 0; i < source_listing_count(listing); i++)
        if (!name || !strcmp(name, source_listing_run(listing, i)->name))
            return source_listing_run(listing, i);
    return NULL;
}
