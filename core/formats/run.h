/*
 * A run is one launch of a job, in any format. This is all that views know of a format.
 *
 * Nothing polls: each call looks at SOURCE as far as it must. Every call is safe from any thread,
 * and a slow rank does not hold up the others.
 */
#pragma once

#include "formats/stream.h"

/* In the order in which a mount prefers them. */
enum format {
    FORMAT_RANKFS,
    FORMAT_KINETO,
    FORMAT_EXECUTION_TRACE,
    FORMAT_PARAM,
    FORMAT_FLIGHT_RECORDER,
    FORMAT_PARSEC,
    FORMAT_JSONL,
    FORMAT_AUTO, /* not a format: tell each file's by its content */
};

enum rank_state {
    RANK_RUNNING,
    RANK_STALLED,
    RANK_SILENT,
    RANK_DEAD,
    RANK_COMPLETE,
    RANK_PARTIAL,
    RANK_MISSING,
    RANK_ERROR,
};

/* Its text is as found in SOURCE: escape it before showing it. */
struct rank_status {
    enum rank_state state;
    uint64_t events; /* lines in the rank's files */
    uint64_t dropped;
    uint64_t skipped;
    uint64_t repaired;
    uint64_t expired;
    bool lacks_end; /* its files may stop short of what was recorded; the note says why */
    int pid;        /* 0 if unknown */
    char host[72];  /* "" if unknown */
    char note[512];
};

enum rank_part {
    RANK_CURRENT, /* rank0.jsonl */
    RANK_ROTATED, /* rank0.jsonl.1 */
};

/* An implementation embeds this. Its first four fields never change. */
struct run {
    const struct run_ops *ops;
    char *name;
    enum format format;
    uint64_t order;                    /* among rankfs runs, higher is newer */
    _Atomic int64_t first_event_time;  /* of another tool's run: Unix nanoseconds, or 0 */
    struct kept_summary *kept_summary; /* summary.c's, and freed with the run; or NULL */
    atomic_uint references;
};

typedef int run_file_visitor(const char *path, void *context);

struct run_ops {
    /*
     * Appends to `ranks`, as ints in rising order, the ranks that have a file. Returns the job's
     * size where that is known, else 0.
     */
    int (*ranks)(struct run *run, struct buffer *ranks);

    /* Fills a zeroed `status`. A rank with no file is RANK_MISSING; a failure is RANK_ERROR. */
    void (*status)(struct run *run, int rank, struct rank_status *status);

    /* Gives a reference to the stream that has this name now, or -ENOENT. */
    int (*lines)(struct run *run, int rank, enum rank_part part, struct stream **lines);

    /* Visits the paths below the source's folder that the rank is read from, until one is not 0. */
    int (*files)(struct run *run, int rank, run_file_visitor *visit, void *context);

    /*
     * Optional. Appends one valid JSON object with what the rank's first file holds beside its
     * events, such as Kineto's distributedInfo or Flight Recorder's pg_status.
     */
    int (*header)(struct run *run, int rank, struct buffer *json);

    void (*destroy)(struct run *run);
};

/* Copies `name`, and gives the caller the first reference. */
int run_init(struct run *run, const struct run_ops *ops, const char *name, enum format format);
struct run *run_hold(struct run *run);
void run_release(struct run *run); /* NULL is allowed */

int run_ranks(struct run *run, struct buffer *ranks);
void run_status(struct run *run, int rank, struct rank_status *status);
int run_lines(struct run *run, int rank, enum rank_part part, struct stream **lines);
int run_files(struct run *run, int rank, run_file_visitor *visit, void *context);
int run_header(struct run *run, int rank, struct buffer *json); /* {} where there is none */

/* Each gives a number that stays the same only while the lines and the states do. */
uint64_t run_rank_version(struct run *run, int rank);
uint64_t run_version(struct run *run);

/* Whether the rank's heartbeat goes on. */
static inline bool rank_state_is_beating(enum rank_state state)
{
    return state == RANK_RUNNING || state == RANK_STALLED;
}

/* Whether the rank's writer is alive, or may be. */
static inline bool rank_state_is_live(enum rank_state state)
{
    return rank_state_is_beating(state) || state == RANK_SILENT;
}

const char *rank_state_name(enum rank_state state);
const char *format_name(enum format format);
int format_parse(const char *name, enum format *format); /* in any letter case */
