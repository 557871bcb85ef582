/* Names call sites: "solver.c:88" where there is debug information, else "app+0x1a2b". */
#pragma once

#include "store/snapshot.h"
#include "symbols/lines.h"

/*
 * One reader's lookups. It keeps the last binary open between them; answers are remembered for the
 * whole process. Start it zeroed.
 */
struct sites {
    char *key; /* of the binary that was opened last */
    struct lines *lines;
};

/* It is as found in the trace or the binary: escape it before showing it. */
struct site_name {
    char text[160];
};

/* Names row `site` of a snapshot whose files belong to `owner` and `group`. No row gives "". */
struct site_name sites_name(struct sites *sites, const struct snapshot *snapshot, uint32_t site,
                            uid_t owner, gid_t group);

void sites_close(struct sites *sites);
