/* What a format is told when it looks at a source, and the list that it fills. */
#pragma once

#include "formats/run.h"

/* Where a source's files are. It does not change while the source is open. */
struct source_place {
    char *path; /* the folder, absolute */
    char *file; /* the one file in it that the user named, or NULL */

    /*
     * The folder, for file_open_beneath. If the folder is replaced, this same number comes to stand
     * for the new one.
     */
    int dir;

    enum format format;
    char *pattern;
};

/* What one look at a source found. */
struct source_listing {
    struct buffer runs;    /* of struct run *, each held; the one to show by default is first */
    struct buffer ignored; /* of struct ignored_file */
};

struct ignored_file {
    char *path;
    char *why;
};

/* The reason for a folder that may well be another user's run. */
extern const char listing_forbidden_folder[];

/* Takes a reference of its own. Running out of memory is reported by source_listing_error. */
void source_listing_add(struct source_listing *listing, struct run *run);
void source_listing_ignore(struct source_listing *listing, const char *path, const char *why);
int source_listing_error(const struct source_listing *listing);

/* Adds all that `from` has. */
int source_listing_copy(struct source_listing *to, const struct source_listing *from);

/* Lends the run called `name`, or with NULL the first; or returns NULL. */
struct run *source_listing_find(const struct source_listing *listing, const char *name);

void source_listing_free(struct source_listing *listing);

static inline size_t source_listing_count(const struct source_listing *listing)
{
    return BUFFER_COUNT(&listing->runs, struct run *);
}

static inline struct run *source_listing_run(const struct source_listing *listing, size_t index)
{
    return BUFFER_ITEMS(&listing->runs, struct run *)[index];
}
