/*
 * Names the call sites in snapshots. It uses the names that rankfs-run stored with the run, and
 * else the binary, if the same build is still there.
 */
#pragma once

#include "formats/run.h"
#include "symbols/names.h"
#include "symbols/place.h"

/* Where a snapshot came from. */
struct site_origin {
    struct run *run; /* may be NULL, or of any format */
    const char *host;
    uid_t owner; /* of the rank's files: binaries are read with no more than this user's rights */
    gid_t group;
};

/*
 * One reader's lookups in one run. A site that it has met before costs one hash. Start it zeroed.
 */
struct site_finder {
    struct table places;
    struct table hosts; /* whose stored names it has read */
    struct names names;
    struct object *object; /* the last that it opened, or NULL if that failed */
    uint64_t object_key;
};

/* Follows row `site` and its callers to the user's own line. No such row gives a zeroed place. */
void site_place(struct site_finder *finder, const struct site_origin *origin,
                const struct snapshot *snapshot, uint32_t site, struct place *place);

void site_finder_close(struct site_finder *finder);
