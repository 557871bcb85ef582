/*
 * Tells which rank failed first, where the files show it.
 *
 * When one rank dies the launcher kills the rest, so most deaths mean nothing. Times are compared
 * only within one host.
 */
#pragma once

#include "diagnosis/model/job.h"

/* Start it zeroed. */
struct deaths {
    struct ranks all;   /* with those that have failed, and live on for now */
    struct ranks first; /* empty if the files do not show it; several if they cannot be ordered */
    struct ranks
        gave_up;       /* those that failed since a wait of theirs did; none is among the first */
    bool by_own_fault; /* the first crashed, aborted or exited, and were not killed from outside */
    bool in_order;     /* all merely exited, as their runtime allows */

    /* Where none was first, what ended them all, if the files show it. */
    int signal;
    bool by_slurm; /* which sent that */
    bool lost_launcher;
    int64_t longest_life; /* of their traces */
};

int deaths_find(struct deaths *deaths, struct job *job);
void deaths_free(struct deaths *deaths);

/* Whether the first death is known to have come before the member's last heartbeat. */
bool deaths_precede(struct deaths *deaths, const struct job *job, const struct job_member *member);

/*
 * Whether some rank is known to have waited for its timeout, or `patience` if that is less, before
 * the first death.
 */
bool deaths_follow_stall(struct deaths *deaths, const struct job *job, int64_t patience);

/* Whether a process gets this signal through its own fault. */
bool death_signal_is_fault(int signal);
