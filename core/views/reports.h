/*
 * A report is a file that speaks of a whole run, such as status or diagnosis.
 *
 * While any rank is live, a report is made anew for each reader. After that it is kept, and made
 * again only when a look at the ranks finds that something has changed.
 */
#pragma once

#include "views/status.h"

/* One of the two is set, and appends the whole file. The run is NULL where the source has none. */
struct report_maker {
    int (*from_run)(struct run *run, struct buffer *out);
    int (*from_status)(const struct status_table *status, struct buffer *out);
};

/* Remembers the reports of one run that has no live rank. Any thread may call. */
struct reports;

int reports_create(struct source *source, struct reports **reports);
void reports_destroy(struct reports *reports);

/* Gives a reference. `run` may be NULL. A report is known by its address, which must last. */
int reports_get(struct reports *reports, struct run *run, const struct report_maker *report,
                struct stream **stream);
