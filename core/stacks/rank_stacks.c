#include "stacks/rank_stacks.h"

#include <stdio.h>

#include "formats/native/native.h"

int rank_stacks_visit(struct run *run, int rank, int (*visit)(struct snapshot *, void *),
                      void *context)
{
    return run && run->format == FORMAT_RANKFS ? native_stacks(run, rank, visit, context) : -ENOENT;
}

int rank_stacks_latest(struct run *run, int rank, struct snapshot *stacks)
{
    return run && run->format == FORMAT_RANKFS ? native_latest_stacks(run, rank, stacks) : -ENOENT;
}

static int take_crash(struct snapshot *stacks, void *taken)
{
    if (stacks_capture(stacks)->cause != STACKS_CRASH)
        return 0;
    *(struct snapshot *)taken = *stacks;
    *stacks = (struct snapshot){0};
    return 1;
}

int rank_stacks_of_crash(struct run *run, int rank, struct snapshot *stacks)
{
    int result = rank_stacks_visit(run, rank, take_crash, stacks);
    return result > 0 ? 0 : result ?: -ENOENT;
}

uint64_t rank_stacks_version(struct run *run, int rank)
{
    return native_version(run, rank, FILE_STACKS);
}

static bool runs_code_of(const struct snapshot *stacks, const struct stack *thread,
                         enum code_owner owner)
{
    const struct stack_frame *frame;
    for (uint32_t depth = 0; (frame = stacks_frame(stacks, thread, depth)); depth++)
        if (frame->owner == owner)
            return true;
    return false;
}

static bool is_in_one_of(const char *file, const char *const *parts)
{
    while (*parts && !strstr(file, *parts))
        parts++;
    return *parts;
}

bool rank_stacks_runs_python(const struct snapshot *stacks, const struct stack *thread,
                             const char *const *parts, bool inside_users)
{
    const struct stack_frame *frame;
    for (uint32_t depth = 0; (frame = stacks_frame(stacks, thread, depth)); depth++) {
        if (!(frame->flags & FRAME_PYTHON))
            continue;
        if (inside_users && frame->owner == CODE_USER)
            return false;
        if (is_in_one_of(snapshot_text(stacks, frame->file), parts))
            return true;
    }
    return false;
}

bool rank_stacks_child_is_idle(const struct snapshot *stacks, uint32_t row)
{
    static const char *const waits[] = {"/selectors.py",
                                        "/multiprocessing/connection.py",
                                        "/multiprocessing/queues.py",
                                        "/multiprocessing/synchronize.py",
                                        "/resource_tracker.py",
                                        "/backend/synchronize.py",
                                        NULL};
    const struct stack_child *child = stacks_child(stacks, row);
    const struct stack *main = child ? stacks_thread(stacks, child->first_thread) : NULL;
    if (!main || main->state != STACK_BLOCKED || child->signal || child->exception)
        return false;
    const struct stack_frame *frame, *innermost = NULL;
    bool is_worker = false;
    for (uint32_t depth = 0;
         depth < 4 * STACK_DEPTH_LIMIT && (frame = stacks_frame(stacks, main, depth)); depth++) {
        if (!(frame->flags & FRAME_PYTHON))
            continue;
        const char *file = snapshot_text(stacks, frame->file);
        if (frame->owner == CODE_USER && strcmp(file, "<string>")) /* which starts a helper */
            return false;
        innermost = innermost ?: frame;
        is_worker |= strstr(file, "/multiprocessing/") != NULL;
    }
    return is_worker && is_in_one_of(snapshot_text(stacks, innermost->file), waits);
}

bool rank_stacks_is_idle(const struct snapshot *stacks, const struct stack *thread)
{
    if (thread->flags & STACK_MAIN && thread->child)
        return rank_stacks_child_is_idle(stacks, thread->child);
    if (thread->flags & STACK_MAIN || thread->state == STACK_CRASHED)
        return false;
    if (thread->flags & STACK_RANKFS)
        return true;
    if (!thread->frames || runs_code_of(stacks, thread, CODE_USER))
        return false;
    return thread->state != STACK_RUNNING || !runs_code_of(stacks, thread, CODE_PACKAGE);
}

bool rank_stacks_waits_for_a_thread(const struct snapshot *stacks, const struct stack *thread)
{
    return !strncmp(snapshot_text(stacks, thread->doing), "futex(", strlen("futex("));
}

/* How much a thread says about where its rank is. */
static int merit(const struct snapshot *stacks, const struct stack *thread)
{
    if (thread->state == STACK_CRASHED)
        return 5;
    bool is_main = thread->flags & STACK_MAIN;
    bool is_users = !(thread->flags & STACK_RANKFS) && runs_code_of(stacks, thread, CODE_USER);
    if (is_main && is_users && !rank_stacks_waits_for_a_thread(stacks, thread))
        return 4;
    if (is_users && thread->state == STACK_RUNNING)
        return 3;
    if (is_main && thread->frames)
        return 2;
    return is_main || is_users;
}

const struct stack *rank_stacks_choose(const struct snapshot *stacks, uint32_t child, int tid)
{
    const struct stack *thread, *chosen = NULL;
    int best = 0;
    for (uint32_t row = 1; (thread = stacks_thread(stacks, row)); row++) {
        int own = thread->child != child ? 0 : tid ? thread->tid == tid : merit(stacks, thread);
        if (own > best) {
            best = own;
            chosen = thread;
        }
    }
    return chosen;
}

bool rank_stacks_place(const struct snapshot *stacks, int tid, struct place *place)
{
    const struct stack *chosen = rank_stacks_choose(stacks, 0, tid);
    *place = (struct place){0};
    if (chosen)
        place_of_thread(place, stacks, chosen);
    else if (stacks_capture(stacks))
        snprintf(place->cut, sizeof(place->cut), "%s",
                 snapshot_text(stacks, stacks_capture(stacks)->missing));
    return chosen;
}

struct steady_part rank_stacks_steady_part(const struct snapshot *stacks,
                                           const struct stack *thread)
{
    struct steady_part part = {0};
    const struct stack_frame *frame;
    uint32_t depth = 0;
    /* MPI may call the user's code, such as a reduction, so the search ends at the first of it. */
    for (; (frame = stacks_frame(stacks, thread, depth)) && frame->owner != CODE_USER; depth++)
        if (frame->owner == CODE_MPI ||
            (frame->owner == CODE_RANKFS &&
             !strncmp(snapshot_text(stacks, frame->function), "MPI_", strlen("MPI_"))))
            part = (struct steady_part){depth, true};
    if (!part.in_mpi && frame && thread->state == STACK_RUNNING)
        part.depth = depth;
    return part;
}
