/* The latest stacks of a run's ranks, with the ranks whose stacks are alike merged into groups. */
#pragma once

#include "base/ranks.h"
#include "stacks/rank_stacks.h"

/*
 * Ranks are alike if their threads that do not idle are at the same lines. Frames inside MPI or
 * the interpreter do not count, since a rank that waits there is somewhere else at every look.
 */
struct stack_group {
    struct ranks ranks;
    struct snapshot stacks; /* of the lowest of them */
    int64_t age;            /* of the oldest, at its rank's last heartbeat */
    bool ended;             /* that rank no longer runs */
    bool moved_on; /* they are old, and the ranks have made calls since; such ranks stand apart */
    bool doings_differ; /* as when each is blocked on a file of its own */
};

/* Ranks that have no stacks, for one reason. */
struct stack_absence {
    struct ranks ranks;
    bool has_files;
    char why[256];
};

struct stack_groups {
    struct buffer groups;  /* of struct stack_group, the smallest first */
    struct buffer without; /* of struct stack_absence */
};

/* `run` may be NULL, or of any format. Free the groups whatever it returns. */
int stack_groups_take(struct stack_groups *groups, struct run *run);
void stack_groups_free(struct stack_groups *groups);

/* Appends such as "at a stall, 5 min ago". An age of a moment is left out. */
void stack_group_put_occasion(struct buffer *out, const struct stack_group *group);

/* Appends a group's threads as the file `stacks` shows them: indented, folded and printable. */
void stack_group_put_text(struct buffer *out, const struct stack_group *group);
