/* Ends the program and the ranks of one rankfs-run, once a judge has found that their job hangs. */
#pragma once

#include "supervisor/supervised.h"

/* Zeroed, nothing is being ended. */
struct ending {
    bool begun;
    int signal; /* the next to send, or 0 */
    int64_t signal_at;
    struct buffer descendants; /* of pid_t: the processes below the ranks at the first signal */
    int64_t listed_at;         /* on CLOCK_BOOTTIME; a process that is younger only shares a pid */
};

/* `delay` gives the job's other ranks time to hear of the end before they lose a peer. */
void ending_begin(struct ending *ending, int64_t delay);

/* Sends the signals that are due. Returns the time at which to call it again. */
int64_t ending_work(struct ending *ending, struct child *child, struct supervised_list *ranks);

/* Kills what the ranks have left running, which would keep their launcher waiting on its pipes. */
void ending_finish(struct ending *ending);
