#include "diagnosis/solve/blame.h"

#include <stdlib.h>

#include "base/sorted.h"

struct blame {
    const struct waits *waits;
    struct diagnosis *diagnosis;
};

struct stuck_wait {
    uint32_t knot;
    struct solver_wait *wait;
};

enum cause blame_omission(const struct job_operation *operation)
{
    return operation->kind == SNAPSHOT_COLLECTIVE ? CAUSE_MISSING_COLLECTIVE
           : operation->kind == SNAPSHOT_SEND     ? CAUSE_MISSING_RECEIVE
           : operation_receives(operation)        ? CAUSE_MISSING_SEND
                                                  : CAUSE_NONE;
}

static bool is_collective(const struct need *need)
{
    return need->operation->kind == SNAPSHOT_COLLECTIVE;
}

/* Blames every member that made a call where they disagree: nothing says which side is right. */
static enum cause blame_mismatch(struct blame *blame, const struct need *need)
{
    const struct group *group = need->operation->group;
    if (!need->awaited->blamed)
        group_add_issuers(group, group->mismatch.sequence, &blame->diagnosis->suspects);
    need->awaited->blamed = true;
    return group->mismatch.cause;
}

/* The last call like `awaited` that `absent` made, if on another group where `waiter` has not. */
static const struct job_operation *find_stray_call(const struct job *job,
                                                   const struct job_member *absent, int waiter,
                                                   const struct job_operation *awaited)
{
    for (uint32_t i = 0; i < absent->history.count; i++) {
        const struct job_operation *past = job_operation(job, absent->history, i);
        if (past->type->family != awaited->type->family || past->group == awaited->group)
            continue;
        const struct group_membership *membership = group_membership(past->group, waiter);
        return membership && membership->issued < past->sequence ? past : NULL;
    }
    return NULL;
}

/* Those that left without a collective may have made it on another group instead. */
static enum cause blame_other_group(struct blame *blame, const struct solver_wait *wait,
                                    const struct need *need)
{
    const struct job *job = blame->waits->job;
    struct awaited_ranks *awaited = need->awaited;
    const struct job_member *absent;
    for (struct member_walk walk = job_walk(job, &awaited->left);
         !awaited->searched && (absent = job_next(&walk));) {
        struct stray_call stray = {
            absent->rank, find_stray_call(job, absent, wait->member->rank, need->operation)};
        if (stray.call)
            buffer_append(&awaited->strays, &stray, sizeof(stray));
    }
    if (!awaited->searched && awaited->strays.size) {
        ranks_add_all(&blame->diagnosis->suspects, &awaited->left);
        group_add_issuers(need->operation->group, need->operation->sequence,
                          &blame->diagnosis->suspects);
    }
    awaited->searched = true;
    return awaited->strays.size ? CAUSE_COMM_MISMATCH : CAUSE_NONE;
}

static enum cause blame_absence(struct blame *blame, const struct need *need)
{
    enum cause cause = blame_omission(need->operation);
    if (cause && need->awaited && ranks_count(&need->awaited->left)) {
        if (!need->awaited->blamed)
            ranks_add_all(&blame->diagnosis->suspects, &need->awaited->left);
        need->awaited->blamed = true;
    } else if (cause && member_has_left(job_member(blame->waits->job, need->peer))) {
        ranks_add(&blame->diagnosis->suspects, need->peer);
    } else {
        return CAUSE_NONE;
    }
    return cause;
}

static enum cause blame_near_miss(struct blame *blame, const struct need *need)
{
    const struct backlog *backlog = need->backlog;
    bool sends = need->operation->kind == SNAPSHOT_SEND;
    const struct job_operation *receive =
        backlog && sends ? backlog->mistaken_for : need->operation;
    if (!backlog || !receive)
        return CAUSE_NONE;
    ranks_add(&blame->diagnosis->suspects, backlog->sender);
    ranks_add(&blame->diagnosis->suspects, backlog->receiver);
    return receive->group == backlog->group ? CAUSE_TAG_MISMATCH : CAUSE_COMM_MISMATCH;
}

/*
 * Outside a knot, a wait is at fault only if it would stay stuck with the knot undone. A stray
 * message proves nothing there: its receive may come later.
 */
static enum cause blame_need(struct blame *blame, const struct solver_wait *wait,
                             const struct need *need, bool in_knot)
{
    if (is_collective(need)) {
        const struct group *group = need->operation->group;
        bool strayed_before = group->mismatch.cause && !group->mismatch.in_size_only &&
                              group->mismatch.sequence <= need->operation->sequence &&
                              !group->is_strict && in_knot;
        if (need->mismatched || strayed_before)
            return blame_mismatch(blame, need);
        return blame_other_group(blame, wait, need) ?: blame_absence(blame, need);
    }
    bool hopeless = !wait->waiter->needs_any && (in_knot || need->firmness == NEED_FIRM) &&
                    member_has_left(job_member(blame->waits->job, need->peer));
    enum cause cause = in_knot || hopeless ? blame_near_miss(blame, need) : CAUSE_NONE;
    return cause || !hopeless ? cause : blame_absence(blame, need);
}

/* Returns whether it found fault with any of these waits. */
static bool blame_each(struct blame *blame, const struct stuck_wait *stuck, size_t count,
                       bool absence_only)
{
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        struct solver_wait *wait = stuck[i].wait;
        for (size_t n = 0; n < wait->needs.count; n++) {
            const struct need *need = wait_need(blame->waits, wait, n);
            if (!need->operation || !wait_hinges_on(wait, need))
                continue;
            enum cause cause = absence_only ? blame_absence(blame, need)
                                            : blame_need(blame, wait, need, stuck[i].knot != 0);
            if (cause > wait->fault) {
                wait->fault = (uint8_t)cause;
                wait->fault_need = need;
            }
        }
        found |= wait->fault != CAUSE_NONE;
    }
    return found;
}

/* Whether some wait is for a particular rank of the knot, not just for whoever will send. */
static bool is_true_cycle(const struct waits *waits, const struct stuck_wait *knot, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t n = 0; n < knot[i].wait->needs.count; n++) {
            const struct need *need = wait_need(waits, knot[i].wait, n);
            if (!need->operation || !wait_hinges_on(knot[i].wait, need))
                continue;
            if (need->awaited ? need->awaited->kind != AWAITED_SENDERS
                              : graph_knot(&waits->needs.graph, need->node) == knot->knot)
                return true;
        }
    }
    return false;
}

/*
 * Whether all are in the same collective call, on two groups of the same ranks. Strict groups are
 * often made in such pairs, so there it is the order of the calls that is wrong.
 */
static bool differ_in_group_only(const struct waits *waits, const struct stuck_wait *knot,
                                 size_t count)
{
    const struct job_operation *first = NULL;
    struct group *other = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct need *need = wait_need(waits, knot[i].wait, 0);
        if (knot[i].wait->needs.count > 1 || !need->operation || !is_collective(need))
            return false;
        struct group *group = need->operation->group;
        first = first ?: need->operation;
        if (group != first->group)
            other = other ?: group;
        if (need->operation->type != first->type || (group != first->group && group != other))
            return false;
    }
    return other && !other->is_strict && ranks_include(&other->members, &first->group->members) &&
           ranks_count(&other->members) == ranks_count(&first->group->members);
}

static void blame_knot(struct blame *blame, const struct stuck_wait *knot, size_t count)
{
    if (blame_each(blame, knot, count, false) || knot->knot == 0)
        return;
    if (!is_true_cycle(blame->waits, knot, count) && blame_each(blame, knot, count, true))
        return;
    enum cause cause =
        differ_in_group_only(blame->waits, knot, count) ? CAUSE_COMM_MISMATCH : CAUSE_CYCLE;
    for (size_t i = 0; i < count; i++) {
        ranks_add(&blame->diagnosis->suspects, knot[i].wait->member->rank);
        knot[i].wait->fault = (uint8_t)cause;
    }
}

static int compare_stuck_waits(const void *left, const void *right)
{
    const struct stuck_wait *a = left, *b = right;
    return COMPARE(a->knot, b->knot) ?: COMPARE(a->wait, b->wait);
}

int blame_deadlock(struct waits *waits, struct diagnosis *diagnosis)
{
    struct buffer list = {0};
    for (size_t i = 0; i < waits_count(waits); i++) {
        struct solver_wait *wait = waits_at(waits, i);
        struct stuck_wait stuck = {graph_knot(&waits->needs.graph, wait->node), wait};
        if (graph_is_stuck(&waits->needs.graph, wait->node))
            buffer_append(&list, &stuck, sizeof(stuck));
    }
    sorted_sort(&list, sizeof(struct stuck_wait), compare_stuck_waits);

    struct blame blame = {waits, diagnosis};
    const struct stuck_wait *stuck = BUFFER_ITEMS(&list, struct stuck_wait);
    size_t count = BUFFER_COUNT(&list, struct stuck_wait);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && stuck[end].knot == stuck[first].knot)
            end++;
        blame_knot(&blame, stuck + first, end - first);
    }

    int64_t duration = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        diagnosis->cause = MAX(diagnosis->cause, stuck[i].wait->fault);
        if (stuck[i].wait->fault)
            duration = MIN(duration, stuck[i].wait->member->waited);
    }
    diagnosis->duration = diagnosis->cause && !waits->job->is_post_mortem ? duration : 0;
    int error = buffer_error(&list);
    buffer_free(&list);
    return error;
}

/* The first kind that there is any of gives the suspects. */
enum chain_end {
    END_LOST,         /* waited for, and silent or dead: whoever else is busy soon won't be */
    END_BUSY,         /* waited for, and not waiting for another rank; or its GPU is behind */
    END_LOST_ASIDE,   /* silent or dead: its last state may not show why it is needed */
    END_TRANSFERRING, /* waited for, and in a call that all ranks have matched */
    END_BUSY_ASIDE,   /* not waiting, while others are in calls that name no rank */
    END_COUNT
};

enum chain_mark {
    MARK_QUEUED = 1 << 0, /* its waits are followed */
    MARK_REACHED = 1 << 1,
};

struct chain_search {
    struct waits *waits;
    unsigned char *marks; /* by member */
    struct buffer queue;  /* of const struct job_member * */
    struct ranks ends[END_COUNT];
    bool has_blind_wait; /* one that names no rank */
};

/* Returns whether the member had the mark already. */
static bool mark(struct chain_search *search, const struct job_member *member, enum chain_mark mark)
{
    unsigned char *marks = &search->marks[job_index(search->waits->job, member)];
    bool had = *marks & mark;
    *marks |= (unsigned char)mark;
    return had;
}

static void enqueue(struct chain_search *search, const struct job_member *member)
{
    if (!mark(search, member, MARK_QUEUED))
        buffer_append(&search->queue, &member, sizeof(const struct job_member *));
}

/* That of the least firm of its waits. */
static enum firmness member_firmness(const struct waits *waits, const struct job_member *member)
{
    if (waits_member_is_active(waits, member) || (member->waited <= 0 && !member->gave_up))
        return NEED_NONE;
    enum firmness firmness = NEED_FIRM;
    struct slice own = waits_of(waits, member);
    for (uint32_t i = 0; i < own.count; i++)
        firmness = MIN(firmness, waits_at(waits, own.first + i)->firmness);
    return firmness;
}

static void reach(struct chain_search *search, const struct job_member *member)
{
    if (mark(search, member, MARK_REACHED))
        return;
    enum firmness firmness = member_firmness(search->waits, member);
    bool settled = member->stalled || member->waited >= JOB_HOLD_TIME;
    if (job_has_lost(search->waits->job, member)) {
        ranks_add(&search->ends[END_LOST], member->rank);
    } else if (member_has_left(member)) {
        return;
    } else if (firmness == NEED_NONE || (firmness == NEED_UNDER_WAY && !settled)) {
        ranks_add(&search->ends[END_BUSY], member->rank);
    } else {
        if (firmness == NEED_UNDER_WAY)
            ranks_add(&search->ends[END_TRANSFERRING], member->rank);
        enqueue(search, member);
    }
}

static void follow_need(struct chain_search *search, const struct need *need)
{
    struct job *job = search->waits->job;
    const struct job_member *member = job_member(job, need->peer);
    if (member->rank >= 0) {
        reach(search, member);
    } else if (need->peer >= 0) {
        ranks_add(&search->ends[END_BUSY], need->peer);
    } else if (!need->awaited->followed) {
        need->awaited->followed = true;
        ranks_add_common(&search->ends[END_BUSY], &need->awaited->ranks, &job->absent);
        for (struct member_walk walk = job_walk(job, &need->awaited->ranks);
             (member = job_next(&walk));)
            reach(search, member);
    }
}

static void follow_member(struct chain_search *search, const struct job_member *member)
{
    struct slice own = waits_of(search->waits, member);
    for (uint32_t i = 0; i < own.count; i++) {
        const struct solver_wait *wait = waits_at(search->waits, own.first + i);
        search->has_blind_wait |= wait->firmness == NEED_NONE;
        for (size_t n = 0; n < wait->needs.count; n++)
            if (wait_hinges_on(wait, wait_need(search->waits, wait, n)))
                follow_need(search, wait_need(search->waits, wait, n));
    }
}

static void look_aside(struct chain_search *search)
{
    const struct job *job = search->waits->job;
    if (search->has_blind_wait)
        ranks_add_all(&search->ends[END_BUSY_ASIDE], &job->absent);
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        if (job_has_lost(job, member))
            ranks_add(&search->ends[END_LOST_ASIDE], member->rank);
        else if (search->has_blind_wait && member->state != RANK_COMPLETE && member->waited <= 0 &&
                 !member->gave_up)
            ranks_add(&search->ends[END_BUSY_ASIDE], member->rank);
    }
}

int blame_stall(struct waits *waits, struct ranks *waiting, struct ranks *ends)
{
    struct chain_search search = {.waits = waits,
                                  .marks = calloc(job_member_count(waits->job) + 1, 1)};
    if (!search.marks)
        return -ENOMEM;
    const struct job_member *member;
    for (struct member_walk walk = job_walk(waits->job, waiting); (member = job_next(&walk));)
        enqueue(&search, member);
    for (size_t next = 0; next < BUFFER_COUNT(&search.queue, const struct job_member *); next++)
        follow_member(&search, BUFFER_ITEMS(&search.queue, const struct job_member *)[next]);
    look_aside(&search);
    ranks_add_all(&search.ends[END_BUSY], &waits->behind);

    for (enum chain_end end = 0; end < END_COUNT; end++) {
        if (ranks_count(ends) == 0)
            ranks_add_all(ends, &search.ends[end]);
        ranks_free(&search.ends[end]);
    }
    int error = buffer_error(&search.queue);
    buffer_free(&search.queue);
    free(search.marks);
    return error;
}
