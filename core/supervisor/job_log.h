/*
 * Prints a run's diagnosis on the job's standard error, once for the whole job.
 *
 * While the job lives, the watchdog that has the lease does that. Once a rank has failed, the first
 * rankfs-run to make the run's FILE_ENDED does. A launcher kills every process as soon as one has
 * ended, so the others wait for it. FILE_TOLD lists what has been printed, so that nothing is
 * twice.
 *
 * All but the first call and the last are for workers. `folder` is the run's.
 */
#pragma once

#include "diagnosis/diagnosis.h"
#include "supervisor/worker.h"

/* Holds "yes" or "no". */
#define PRINT_DIAGNOSIS_VARIABLE "RANKFS_PRINT_DIAGNOSIS"

/* Whether the user wants diagnoses. If not, only the line that announces an ending is printed. */
bool job_log_is_on(void);

/* Prints the diagnosis of a live job, if it is of a failure that is news. */
void job_log_tell_failure(int folder, struct run *run, struct diagnosis *diagnosis);

/* Prints that the job is being ended and `why`, and then its diagnosis if that is news. */
void job_log_tell_ending(int folder, struct run *run, const char *why);

enum rank_end {
    RANK_END_NONE,
    RANK_END_CRASH,    /* its crash is stored, and it waits for the caller before it dies */
    RANK_END_DEATH,    /* it has died, or exited with an error, and is sealed */
    RANK_END_LONG_RUN, /* it is rank 0, and has finished after at least JOB_LOG_LONG_RUN */
};

/* A shorter job is not worth a word on why it was slow. */
#define JOB_LOG_LONG_RUN (60 * SECOND)

/* For so long the end of a job may be put off, while one rankfs-run reads its ranks. */
#define JOB_LOG_PATIENCE (20 * SECOND)

/* Returns once this or another rankfs-run has printed what there is to say, if anything. */
void job_log_tell_end(int folder, enum rank_end end);

/* Has a busy worker leave its RANK_END_CRASH untold, unless it has begun to read the ranks. */
void job_log_call_off(const struct worker *worker);
