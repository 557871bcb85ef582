/* One look at every rank of a run, and at what else its source holds. */
#pragma once

#include "formats/source.h"

/*
 * Looking at every rank is slow from this many on. What such a run's finished ranks showed is taken
 * to hold for LARGE_RUN_REUSE; a smaller run is looked at anew each time.
 */
#define LARGE_RUN 1000
#define LARGE_RUN_REUSE SECOND

/* Missing ranks beyond this many get no row, so that memory follows the ranks that are there. */
#define MISSING_ROW_LIMIT 10000

/* A struct rank_status in a tenth of the room. It has no padding, so rows compare as bytes. */
struct survey_row {
    int rank;
    enum rank_state state;
    uint64_t events, dropped, skipped, repaired, expired;
    uint64_t stream; /* the id of the rank's lines, if they are another tool's */
    int64_t pid;
    size_t host, note; /* offsets in the survey's text */
};

struct survey {
    struct run *run; /* held, or NULL */
    struct source_listing listing;
    struct buffer rows; /* of struct survey_row, in order of rank */
    struct buffer text;
    int size;      /* of the job, or 0 if unknown */
    int unlisted;  /* missing ranks that have no row */
    bool live;     /* some rank's writer is alive, or may be */
    bool finished; /* there are ranks, and all are complete or dead */
};

/* `run` may be NULL. The caller frees `survey` either way. */
int survey_take(struct survey *survey, struct source *source, struct run *run);
void survey_free(struct survey *survey);

/* Whether two surveys found the same. */
bool survey_equal(const struct survey *left, const struct survey *right);
