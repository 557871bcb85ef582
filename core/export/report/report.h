/*
 * export/report.html: the diagnosis, the stacks and the profile on one page that needs no script.
 */
#pragma once

#include "formats/run.h"

/* Appends the page, which is under 2 MB for any job. `run` is NULL where the source has none. */
int report_html(struct run *run, struct buffer *out);
