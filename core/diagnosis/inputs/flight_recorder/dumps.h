/*
 * Reads a job's Flight Recorder dumps. Groups and their collectives go straight into the model, and
 * the rest is kept here until all the dumps can be compared.
 *
 * The members of a group number its collectives alike, so a ring that has wrapped loses nothing.
 */
#pragma once

#include "diagnosis/model/job.h"

/* File times move in steps, of up to this. */
#define FILE_TIME_STEP (20 * MILLISECOND)

/* One entry of one rank. */
struct issued {
    int rank;
    int64_t order; /* among the rank's entries; an operation that failed comes before them all */
    int64_t message_sequence; /* which the messages of a batch share */
    int64_t dump_delay;       /* from its issuing to the writing of the rank's file */
    struct job_operation operation;
    bool is_on_gpu;
};

/* How far one rank has come in one group. */
struct dump_progress {
    int rank;
    struct group *group;
    int64_t group_place; /* among the groups of this rank; -1 if it has not used the group */
    uint64_t first, last, last_ended, first_pending; /* numbers of collectives, or 0 */
    int64_t last_time, time_before_last;             /* when those two were issued */

    /* The last collective that needs every member and is known to have succeeded, or 0. */
    uint64_t last_success;
    uint64_t unproven;       /* a later one that has ended, perhaps by a failure; or 0 */
    int64_t unproven_ending; /* when it completed, if the backend says */

    uint64_t last_finished; /* the last that completed well before its timeout */
    bool has_messages;

    /*
     * The backend's own counts, or 0. Each is of collectives or of messages, whichever came last.
     */
    uint64_t enqueued, completed;
};

/* What all the dumps say of the timing of one collective. */
struct collective_times {
    uint64_t key;
    int64_t earliest;     /* when the first rank issued it */
    int64_t timeout;      /* that rank's */
    bool may_have_failed; /* on some rank it ended, and not by completing at once */
    bool is_only_retired; /* and there the backend does not say when */
    int64_t dump_delay;   /* the longest from a rank's issuing it to the writing of its file */
};

struct rank_dump {
    int rank;
    bool is_wrapped; /* its oldest entries are gone, or were left out */
    bool has_pending;
    int64_t first_time, last_time; /* of its entries; 0 if it has none */
    int64_t written;               /* its file's time, which a copy makes later than the dump */
    struct dump_progress in_default;
    struct job_operation latest; /* its `type` is NULL if there is none */
};

/* Start it zeroed but for `job`. */
struct dumps {
    struct job *job;
    struct buffer ranks;    /* of struct rank_dump, by rank */
    struct buffer progress; /* of struct dump_progress, by rank */
    struct buffer pending;  /* of struct issued: the entries that have not ended */
    struct table times;
    bool lacks_file_times;       /* a file is older than its entries, or they have no times */
    struct group *default_group; /* it holds every rank */
    struct ranks early;          /* they have gone on since their dumps, as others' dumps show */
    bool has_mismatch;           /* that the job has not got past */
    const char *blind_spot;      /* as in struct job */
    bool has_counters;           /* that stand in for entries */
    bool ends_in_batch;          /* some rank's last entry is a message whose end is not recorded */
};

/* Adds the whole dump of one rank. Ranks come in rising order. */
int dumps_add(struct dumps *dumps, struct run *run, int rank);
void dumps_free(struct dumps *dumps);

/* The dump of a rank that has been added. */
const struct rank_dump *dumps_of_rank(const struct dumps *dumps, int rank);

/* Zeros if no dump has that collective. */
struct collective_times dumps_times(const struct dumps *dumps, const struct group *group,
                                    uint64_t sequence);
