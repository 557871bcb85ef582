/* Finds the rankfs runs in a source. Only the source module calls this. */
#pragma once

#include "formats/listing.h"

/*
 * Adds the runs to `listing`, newest first, and the manifests that cannot be read. A run that is in
 * `before`, an earlier such listing, stays the same object.
 */
int catalog_list(const struct source_place *place, const struct source_listing *before,
                 struct source_listing *listing);

/* Whether the user named one run's own folder, which then holds nothing else. */
bool catalog_is_one_run(const struct source_place *place);
