/* Finds the runs that other tools' files make up. Only the source module calls this. */
#pragma once

#include "formats/listing.h"

struct foreign;

/* Reads nothing yet. `place` outlives it. Logs the cause of a failure, such as a bad pattern. */
int foreign_create(const struct source_place *place, struct foreign **created);
void foreign_destroy(struct foreign *foreign);

/*
 * Looks at the source again, and adds its runs, in order of format and then name, and the files
 * that it ignores. It passes over what run_folder_is_ours says is rankfs's. Calls never overlap.
 */
int foreign_list(struct foreign *foreign, struct source_listing *listing);
