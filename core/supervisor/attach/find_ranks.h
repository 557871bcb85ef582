/*
 * Tells which processes are ranks, and of which job, from outside and with no trace.
 *
 * A launcher's variables say so, but a rank's wrapper scripts and its own children have the same
 * ones, and a launcher can itself be another's task. So of the processes that were told the same,
 * the rank is the first that has loaded MPI or PyTorch, and none is if they launch ranks in turn.
 * mp.spawn sets no variables: its workers are known by a frame of their Python.
 */
#pragma once

#include "rank/launch/launch.h"
#include "supervisor/attach/processes.h"

struct found_rank {
    int number;
    pid_t pid;
};

/* The ranks of one launch that are on this host. */
struct found_job {
    char name[RUN_NAME_LIMIT];
    uint64_t id;         /* the same on all its hosts, if the launcher tells them so */
    int size;            /* 0 if the launcher does not tell */
    bool is_parallel;    /* it is no mere shell or tool that runs as a Slurm step */
    struct buffer ranks; /* of struct found_rank, by number */
};

/* Fills a zeroed buffer with struct found_job, from the processes that are chosen. */
int find_ranks(struct buffer *jobs, const struct buffer *processes);

/* Appends a job whose one rank is this process. */
int find_ranks_add_lone(struct buffer *jobs, pid_t pid);

void found_jobs_free(struct buffer *jobs);
