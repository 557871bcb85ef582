/* The verdicts of the runs of a source, at a cost that keeps no reader of one file waiting. */
#pragma once

#include "formats/source.h"
#include "formats/summary.h"

/* What one file may still spend on diagnoses. It is used up in the order of asking. */
struct verdict_budget {
    int64_t ranks;         /* of rankfs runs */
    int64_t foreign_bytes; /* of other tools' files, which must be read whole */
};

/* The verdict's name; or "" if it is over the budget, or cannot be had. */
const char *run_verdict(struct run *run, const struct run_summary *summary,
                        struct verdict_budget *budget);

/* Appends a line if recent runs other than `shown`, which may be NULL, went wrong. */
void run_verdicts_put_other_failures(struct source *source, struct run *shown, struct buffer *out);
