/* What tells one run from the others in its source. Finding it out reads no events. */
#pragma once

#include "formats/listing.h"

struct run_summary {
    int ranks;           /* that have a file; or a negative errno */
    bool lacks_ranks;    /* it has none, or fewer than the job's size */
    int64_t started;     /* Unix nanoseconds, or 0 if unknown */
    int64_t duration;    /* of its longest rank so far, or -1 if unknown */
    uint64_t bytes;      /* in its files */
    int64_t modified;    /* when the newest of them changed, in Unix nanoseconds */
    const char *command; /* "" if unknown; it lasts as long as the run, and must be escaped */

    /*
     * Only a rankfs run has a state: the first of stalled, running, silent, error and dead that any
     * rank is in. Failing those, it is partial if some ranks have no file, and else complete.
     */
    bool has_state;
    enum rank_state state;
    bool is_alive_here; /* a lock on this host shows that a rank lives */

    bool has_verdict; /* from run_summary_keep_verdict */
    int verdict;
};

void run_summarize(const struct source_place *place, struct run *run, struct run_summary *summary);

/*
 * Has later summaries carry `verdict`, if the run has ended and for as long as it stays as it is.
 */
void run_summary_keep_verdict(struct run *run, const struct run_summary *summary, int verdict);

static inline bool run_summary_is_live(const struct run_summary *summary)
{
    return summary->has_state && rank_state_is_live(summary->state);
}
