#include "stacks/children.h"

#include <stdio.h>

#include "stacks/rank_stacks.h"

#define CHAIN_LIMIT 8

static const char *const loader_workers[] = {"/torch/utils/data/_utils/worker.py", NULL};
static const char *const pool_workers[] = {"/multiprocessing/pool.py",
                                           "/concurrent/futures/process.py", "/loky/", NULL};

static enum child_role role_of(const struct snapshot *stacks, const struct stack *main)
{
    if (main && rank_stacks_runs_python(stacks, main, loader_workers, false))
        return CHILD_OF_LOADER;
    return main && rank_stacks_runs_python(stacks, main, pool_workers, false) ? CHILD_OF_POOL
                                                                              : CHILD_PROCESS;
}

/* Python waits for its workers in locks and sleeps, where no system call names them. */
static bool python_waits_for(const struct snapshot *stacks, const struct stack *waiter,
                             const struct stack_child *child)
{
    static const char *const loaders[] = {"/torch/utils/data/dataloader.py", NULL};
    static const char *const pools[] = {"/multiprocessing/pool.py", "/concurrent/futures/",
                                        "/joblib/", NULL};
    static const char *const queues[] = {"/multiprocessing/", NULL};
    static const char *const subprocess[] = {"/subprocess.py", NULL};
    const struct stack *main = stacks_thread(stacks, child->first_thread);
    if (!main)
        return false;
    if (rank_stacks_runs_python(stacks, waiter, loaders, true))
        return role_of(stacks, main) == CHILD_OF_LOADER;
    if (rank_stacks_runs_python(stacks, waiter, pools, true))
        return role_of(stacks, main) == CHILD_OF_POOL;
    bool is_of_multiprocessing = rank_stacks_runs_python(stacks, main, queues, false);
    if (rank_stacks_runs_python(stacks, waiter, queues, true))
        return is_of_multiprocessing && role_of(stacks, main) == CHILD_PROCESS;
    return !is_of_multiprocessing && child->parent == waiter->child &&
           rank_stacks_runs_python(stacks, waiter, subprocess, true);
}

/* A thread that waits for another thread waits for whatever the user's other threads wait for. */
static bool waits_for(const struct snapshot *stacks, const struct stack *chosen,
                      const struct stack_child *child)
{
    bool is_own = child->parent == chosen->child && child->waiter;
    if (is_own && child->waiter == chosen->tid)
        return true;
    bool names_child = !strncmp(snapshot_text(stacks, chosen->doing), "wait", strlen("wait"));
    if (!names_child && python_waits_for(stacks, chosen, child))
        return true;
    const struct stack *other = is_own && rank_stacks_waits_for_a_thread(stacks, chosen)
                                    ? rank_stacks_choose(stacks, chosen->child, child->waiter)
                                    : NULL;
    return other && !rank_stacks_is_idle(stacks, other);
}

static void describe(const struct snapshot *stacks, uint32_t row, struct child_place *out)
{
    const struct stack_child *child = stacks_child(stacks, row);
    const struct stack *main = stacks_thread(stacks, child->first_thread);
    const struct stack *chosen = rank_stacks_choose(stacks, row, 0);
    *out = (struct child_place){
        .pid = child->pid, .role = role_of(stacks, main), .signal = child->signal};
    snprintf(out->name, sizeof(out->name), "%s", snapshot_text(stacks, child->name));
    snprintf(out->command, sizeof(out->command), "%s", snapshot_text(stacks, child->command));
    snprintf(out->exception, sizeof(out->exception), "%s", snapshot_text(stacks, child->exception));
    if (chosen)
        place_of_thread(&out->place, stacks, chosen);
    else
        snprintf(out->place.cut, sizeof(out->place.cut), "%s",
                 snapshot_text(stacks, child->missing));
    /* A program with no lines is a tool, such as a shell, and its command says more. */
    out->place.is_users &= strchr(out->place.site, ':') != NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): CHAIN_LIMIT bounds it */
static void add_awaited(const struct snapshot *stacks, uint32_t parent, int depth,
                        struct child_places *found)
{
    const struct stack *chosen = rank_stacks_choose(stacks, parent, 0);
    const struct stack_child *child;
    if (!chosen || chosen->state != STACK_BLOCKED || depth == CHAIN_LIMIT)
        return;
    for (uint32_t row = parent + 1;
         found->awaited_count < CHILDREN_TOLD && (child = stacks_child(stacks, row)); row++) {
        /* A fork server's workers are its children, but they work for the rank. */
        if ((parent && child->parent != parent) || rank_stacks_child_is_idle(stacks, row) ||
            !waits_for(stacks, chosen, child))
            continue;
        struct child_place place;
        describe(stacks, row, &place);
        size_t before = found->awaited_count;
        if (place.place.is_users)
            found->awaited[found->awaited_count++] = place;
        add_awaited(stacks, row, depth + 1, found);
        if (found->awaited_count == before)
            found->awaited[found->awaited_count++] = place;
    }
}

void children_find_awaited(const struct snapshot *stacks, struct child_places *found)
{
    add_awaited(stacks, 0, 0, found);
}

void children_find_crashed(const struct snapshot *stacks, struct child_places *found)
{
    const struct stack_child *child;
    for (uint32_t row = 1; (child = stacks_child(stacks, row)); row++)
        if (child->signal || child->exception) {
            describe(stacks, row, &found->crashed);
            return;
        }
}
