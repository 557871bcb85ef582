/*
 * What every rank of a rankfs run last published: all that its diagnosis is made from.
 *
 * The snapshots are from different moments. What they say is checked here or where it is used,
 * since a trace may hold anything.
 */
#pragma once

#include "base/ranks.h"
#include "formats/native/native.h"

/* A live rank is believed to be blocked once it has held still this long, or for its timeout. */
#define JOB_HOLD_TIME SECOND

/* No longer wait is to come from a job that was killed, so there this much counts as a stall. */
#define JOB_LAST_HOLD_TIME (100 * MILLISECOND)

/* A rank that runs has a heartbeat at least this often. */
#define JOB_LONGEST_BEAT (2 * SECOND)

struct member {
    struct observation seen;
    bool is_mpi;
    bool incomplete; /* its snapshot leaves things out */
    size_t clock;    /* equal for ranks whose times can be compared */
    bool lapsed;     /* its heartbeat stopped well before that of another rank on its clock */
    enum snapshot_phase phase;
    uint64_t *comm_keys; /* by row, from 0: see member_comm_key */
};

struct job {
    struct member **members; /* NULL for a rank with no data */
    int size;
    int live;     /* how many are known to be running, or not yet known to be silent */
    bool at_rest; /* every rank holds still or has left */
};

int job_init(struct job *job, int size);
void job_free(struct job *job);

/* Takes over the observation's snapshot, also when it fails. */
int job_add(struct job *job, int rank, struct observation *observation);

/* Call it after the last job_add. */
int job_survey(struct job *job);

/* Never NULL: any number that is not of a rank with data gives an empty, missing member. */
const struct member *job_member(const struct job *job, int rank);

static inline bool job_has_rank(const struct job *job, int rank)
{
    return rank >= 0 && rank < job->size;
}

/* Whether it has held still for long enough that the calls it is in are taken to be blocked. */
bool job_holds_still(const struct job *job, int rank);

/* Whether it is silent or dead while other ranks live on, or was so before they were killed. */
bool job_has_lost(const struct job *job, int rank);

/* Without overflow, whatever a trace holds. */
static inline double time_between(int64_t from, int64_t to)
{
    return (double)((__int128)to - from);
}

/* Whether it has waited for its whole timeout. */
bool member_is_stalled(const struct member *member);

/* Whether it has reached MPI_Finalize, so that its counts are final and it makes no other call. */
bool member_has_left(const struct member *member);

/* What names the communicator in row `comm` on all its members; 0 if nothing does. */
uint64_t member_comm_key(const struct member *member, uint32_t comm);

/* A window's messages stand for MPI_Win_post and MPI_Win_complete, and have no real tags. */
bool member_comm_is_window(const struct member *member, uint32_t comm);

/* The row of the communicator with that key, or 0. */
uint32_t member_find_comm(const struct member *member, uint64_t key);

enum comm_group {
    COMM_EVERYONE, /* both groups of an inter-communicator */
    COMM_SENDERS,  /* those that a wildcard receive can hear from */
};

/* Adds those ranks of `rank`'s row `comm`. Returns false if some are outside the job. */
bool job_comm_ranks(const struct job *job, int rank, uint32_t comm, enum comm_group group,
                    struct ranks *ranks);

/* Typed rows of a member's snapshot, numbered from 1. Each gives NULL if there is no such row. */

static inline const struct snapshot_thread *member_thread(const struct member *member, uint32_t row)
{
    return snapshot_row(&member->seen.snapshot, SNAPSHOT_THREADS, row);
}

static inline const struct snapshot_request *member_request(const struct member *member,
                                                            uint32_t row)
{
    return snapshot_row(&member->seen.snapshot, SNAPSHOT_REQUESTS, row);
}

static inline const struct snapshot_comm *member_comm(const struct member *member, uint32_t row)
{
    return snapshot_row(&member->seen.snapshot, SNAPSHOT_COMMS, row);
}

static inline const struct snapshot_channel *member_channel(const struct member *member,
                                                            uint32_t row)
{
    return snapshot_row(&member->seen.snapshot, SNAPSHOT_CHANNELS, row);
}

static inline const struct snapshot_collective *member_collective(const struct member *member,
                                                                  uint32_t row)
{
    return snapshot_row(&member->seen.snapshot, SNAPSHOT_COLLECTIVES, row);
}

static inline const char *member_text(const struct member *member, uint32_t offset)
{
    return snapshot_text(&member->seen.snapshot, offset);
}
