/*
 * A source is the folder or single file that the user named, and the runs in it.
 *
 * Opening one reads nothing, whatever its size. Every call is safe from any thread. Release all its
 * runs and streams before closing it.
 */
#pragma once

#include "formats/listing.h"

struct source_options {
    enum format format;
    const char *pattern; /* such as "node1/trace_{rank}.json", or NULL */
};

struct source;

#define DEFAULT_SOURCE "rankfs-traces"

/* For a command that is given no source: $RANKFS_DIR, or else DEFAULT_SOURCE. */
const char *source_default_path(void);

/* Logs the cause of a failure. */
int source_open(const char *path, const struct source_options *options, struct source **opened);
void source_close(struct source *source);
const struct source_place *source_place(const struct source *source);

/* False if the source is a single file, or is itself the folder of a rankfs run. */
bool source_holds_runs(const struct source *source);

/* Fills a zeroed listing. A run that lasts is the same object from one look to the next. */
int source_list(struct source *source, struct source_listing *listing);

/* The same with only rankfs runs, newest first. It looks at no other tool's files. */
int source_list_native(struct source *source, struct source_listing *listing);

/*
 * Gives a reference to the run called `name`, or with NULL to the default one; or -ENOENT. It is
 * cheap enough to call for every request.
 */
int source_find_run(struct source *source, const char *name, struct run **run);
