/* Finds the files of a source that may be traces, and keeps up with what each of them is. */
#pragma once

#include "base/file.h"
#include "formats/foreign/probe.h"
#include "formats/listing.h"

#define LINK_OUT_OF_SOURCE "a link that leads out of SOURCE"

struct found_file {
    struct file_probe probe;
    int error;            /* met in reading it */
    int64_t pattern_rank; /* or NAME_NO_RANK */

    /* Not for callers. */
    struct stamp stamp;
    bool settled; /* another look would find the same, unless the stamp changes */
    bool present;

    char path[];
};

/* Zeroed at first, and used by one thread at a time. */
struct inventory {
    struct buffer files; /* of struct found_file *, in order of path */
    bool changed;        /* since the caller last cleared this */
};

/* Reads only the files that have changed. */
int inventory_update(struct inventory *inventory, const struct source_place *place);
void inventory_free(struct inventory *inventory);
