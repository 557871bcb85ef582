/* Looks into the processes below one that has been looked at, and finds who is blocked on each. */
#pragma once

#include "inspect/inspect.h"

struct child_view {
    struct inspection inspection;
    size_t parent; /* its number among these, from 1; or 0 for the process at the top */
    struct buffer command;

    /* The parent's thread that waits for its end, or for a pipe that it holds; or 0. */
    pid_t waiter;
};

/* Start it zeroed. A parent comes before its children. */
struct child_views {
    struct child_view *views[STACK_CHILD_LIMIT];
    size_t count;
};

/*
 * A process that is a rank itself is left out with all below it, as are those that it finds no time
 * for. `crashed` is a thread of the process `crashed_pid`, which may be 0.
 */
void child_views_take(struct child_views *children, const struct inspection *top, pid_t crashed_pid,
                      const struct crashed_thread *crashed);
void child_views_free(struct child_views *children);
