/* Runs the program as a child, in such a way that its launcher and the program notice nothing. */
#pragma once

#include <sys/types.h>

#include "host/seal.h"

/* rankfs-run's own exit statuses, as timeout(1) has them. */
enum {
    STATUS_ENDED_HANG = 124,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

struct child {
    pid_t pid; /* 0 in a stand-in */
    bool ended;
    struct death death;  /* all but `forwarded` and `flags` is zero until it has ended */
    int64_t told_to_end; /* when `forwarded` last came, on the monotonic clock; or 0 */

    int signals;       /* a signalfd for all that this process is sent */
    pid_t group_probe; /* an idle process that shows whether a signal went to the whole group */
    int group_probe_socket;
    bool asked_to_stop;
    bool stopped;
};

/* Blocks every signal in this process, and starts `command`. Returns 0 or a negative errno. */
int child_start(struct child *child, char *const *command);

/* For a stand-in, which has no child: closes what it has inherited, and ignores all signals. */
void child_start_none(struct child *child);

/* Whether it is one of the signals by which a job is told to end. */
bool signal_ends_job(int number);

/* Passes on the signals that have come, and notes whether the child has ended. */
void child_take_signals(struct child *child);

/* The same, but first waits until the job is told to end, for at most `patience`. */
void child_await_end_of_job(struct child *child, int64_t patience);

/*
 * A thread that is inside a filesystem that hangs cannot be killed, and until it is gone nobody can
 * wait for its process. If such threads of rankfs's are all that is left of the child, this gives
 * the status that waitpid would.
 */
bool child_is_held_up(struct child *child, int *status);

/* Notes the end of a child that cannot be waited for. `status` is as from waitpid. */
void child_note_end(struct child *child, int status);

/* Ends this process as `death` says that the child ended. */
_Noreturn void child_imitate(struct child *child, const struct death *death);

/* Says the likely reason why a program left no trace. `program` is as it was given to execvp. */
void child_explain_no_trace(const char *program);
