/* One look at every rank of a run and at what else its source holds, and the two files that show
 * it. */
#pragma once

#include "formats/source.h"

/*
 * Looking at every rank is slow from this many on. What such a run's finished ranks showed is taken
 * to hold for LARGE_RUN_REUSE; a smaller run is looked at anew each time.
 */
#define LARGE_RUN 1000
#define LARGE_RUN_REUSE SECOND

/* A struct rank_status in a tenth of the room. It has no padding, so rows compare as bytes. */
struct status_row {
    int rank;
    enum rank_state state;
    uint64_t events, dropped, skipped, repaired, expired;
    uint64_t stream; /* the id of the rank's lines, if they are another tool's */
    int64_t pid;
    size_t host, note; /* offsets in the table's text */
};

struct status_table {
    struct run *run; /* held, or NULL */
    struct source_listing listing;
    struct buffer rows; /* of struct status_row, in order of rank */
    struct buffer text;
    int size;      /* of the job, or 0 if unknown */
    int unlisted;  /* missing ranks that have no row */
    bool live;     /* some rank's writer is alive, or may be */
    bool finished; /* there are ranks, and all are complete or dead */
};

/* `run` may be NULL. The caller frees `status` either way. */
int status_table_take(struct status_table *status, struct source *source, struct run *run);
void status_table_free(struct status_table *status);

/* Whether two tables found the same. */
bool status_table_equal(const struct status_table *left, const struct status_table *right);

/* Each appends the whole of status or status.json. */
int status_text(const struct status_table *status, struct buffer *out);
int status_json(const struct status_table *status, struct buffer *out);
