#include "diagnosis/solve/waits.h"

#include <stdlib.h>

/* Every runtime delivers a message of this size without its receiver's help. */
#define ALWAYS_EAGER 4000

bool waits_member_is_active(const struct waits *waits, const struct job_member *member)
{
    for (uint32_t i = 0; i < member->waiters.count && !member->gave_up; i++) {
        const struct job_waiter *waiter = job_waiter(waits->job, member, i);
        if (!waiter_waits(waiter) && waiter->activity != SNAPSHOT_PARKED)
            return true;
    }
    return waits_of(waits, member).count == 0;
}

bool wait_hinges_on(const struct solver_wait *wait, const struct need *need)
{
    if (wait->waiter->needs_any && wait->firmness >= NEED_LOOSE)
        return need->firmness >= NEED_LOOSE;
    return need->firmness == wait->firmness && need->firmness != NEED_NONE;
}

static void add_need(struct waits *waits, struct solver_wait *wait, struct need need)
{
    buffer_append(&waits->need_list, &need, sizeof(need));
    wait->needs.count += !waits->need_list.failed;
    wait->firmness = MAX(wait->firmness, (uint8_t)need.firmness);
}

/*
 * A rank that finishes waits for the others. If all have come and still it does not return, it may
 * be trying to deliver large messages that the program never waited for.
 */
static void add_last_needs(struct waits *waits, struct solver_wait *wait)
{
    const struct job_member *member = wait->member;
    struct need others = need_to_finish(&waits->needs);
    bool lingers = !others.awaited && member->waited >= JOB_HOLD_TIME;
    for (uint32_t i = 0; lingers && i < member->operations.count; i++) {
        const struct job_operation *send = job_operation(waits->job, member->operations, i);
        if (send->kind == SNAPSHOT_SEND && send->bytes > ALWAYS_EAGER &&
            !(send->flags & (SNAPSHOT_CANCELLED | SNAPSHOT_BUFFERED)) &&
            waits->needs.matches[member->operations.first + i].unmatched)
            add_need(waits, wait, need_of_operation(&waits->needs, member, i));
    }
    if (wait->needs.count == 0)
        add_need(waits, wait, others);
}

static struct solver_wait make_wait(struct waits *waits, const struct job_member *member,
                                    uint32_t waiter)
{
    struct solver_wait wait = {
        .member = member,
        .waiter = job_waiter(waits->job, member, waiter),
        .needs.first = (uint32_t)BUFFER_COUNT(&waits->need_list, struct need),
    };
    if (member->phase == SNAPSHOT_STARTING)
        add_need(waits, &wait, need_to_start(&waits->needs, member));
    else if (member_has_left(member))
        add_last_needs(waits, &wait);
    else
        for (uint32_t i = 0; i < member->operations.count; i++)
            if (job_operation(waits->job, member->operations, i)->waiter == waiter + 1)
                add_need(waits, &wait, need_of_operation(&waits->needs, member, i));
    return wait;
}

/* A program may mark a runtime's call as a wait of its own too. The runtime's comes first. */
static bool has_wait(const struct waits *waits, size_t first, int tid)
{
    for (size_t i = first; tid && i < waits_count(waits); i++)
        if (waits_at(waits, i)->waiter->tid == tid)
            return true;
    return false;
}

/* The collective that is all that a stream waits in, or NULL. */
static struct awaited_ranks *stream_collective(const struct waits *waits,
                                               const struct solver_wait *wait)
{
    const struct need *need = wait->needs.count == 1 ? wait_need(waits, wait, 0) : NULL;
    bool is_collective = need && need->operation && need->operation->kind == SNAPSHOT_COLLECTIVE;
    return wait->waiter->is_stream && is_collective && !need->mismatched ? need->awaited : NULL;
}

/*
 * Whether others have finished the collective, which they cannot do without this rank's part in it.
 * No rank can then be holding it up, unless one has stopped in the middle of it.
 */
static bool is_behind(const struct waits *waits, const struct solver_wait *wait)
{
    struct awaited_ranks *awaited = stream_collective(waits, wait);
    if (!awaited || !wait->waiter->is_on_gpu || !job_holds_still(waits->job, wait->member))
        return false;
    const struct job_operation *collective = wait_need(waits, wait, 0)->operation;
    return collective->type->shape == SHAPE_ALL &&
           collective->sequence <= collective->group->most_finished &&
           (awaited->kind == AWAITED_NOT_BEGUN || !ranks_count(&awaited->ranks));
}

/* A GPU that is behind has failed, or has not said how far it is. Its other waits mean nothing. */
static bool add_wait_if_behind(struct waits *waits, const struct job_member *member)
{
    for (uint32_t i = 0; i < member->waiters.count; i++) {
        if (!job_waiter(waits->job, member, i)->is_on_gpu)
            continue;
        size_t needs_size = waits->need_list.size;
        struct solver_wait wait = make_wait(waits, member, i);
        if (is_behind(waits, &wait)) {
            wait.is_behind = true;
            wait.firmness = NEED_NONE;
            ranks_add(&waits->behind, member->rank);
            return buffer_append(&waits->list, &wait, sizeof(wait));
        }
        waits->need_list.size = needs_size;
    }
    return false;
}

/*
 * Nothing tells a rank when an unwatched operation ends, so the rank never says that it is stalled
 * in one. But one that a peer has not issued cannot have ended, and its threads wait for that.
 */
static void find_unwatched_stall(struct waits *waits, struct job_member *member)
{
    for (uint32_t i = 0; i < member->operations.count && member_makes_no_calls(member); i++) {
        const struct job_operation *operation = job_operation(waits->job, member->operations, i);
        if (!(operation->flags & SNAPSHOT_UNWATCHED) || !operation->waiter ||
            operation->waiter > member->waiters.count)
            continue;
        struct need need = need_of_operation(&waits->needs, member, i);
        if (need.firmness < NEED_FIRM ||
            (need.awaited && need.awaited->kind != AWAITED_ABSENT && !need.mismatched))
            continue;
        struct job_waiter *waiters =
            BUFFER_ITEMS(&waits->job->waiters, struct job_waiter) + member->waiters.first;
        for (uint32_t each = 0; each < member->waiters.count; each++)
            waiters[each].activity =
                each + 1 == operation->waiter ? SNAPSHOT_BLOCKED : SNAPSHOT_PARKED;
        member->stalled = true;
        member->waited = member->since_call;
    }
}

/*
 * Ranks queue ahead by different amounts. So behind a collective that every member is in, it means
 * nothing that others have not issued what this rank has. And a stream that has not begun a
 * collective, which others have, waits for something that no trace shows.
 */
static void add_waits(struct waits *waits, const struct job_member *member)
{
    size_t first = waits_count(waits);
    if ((member->state == RANK_COMPLETE && !member->gave_up) || add_wait_if_behind(waits, member))
        return;
    bool is_held_up = false;
    for (uint32_t i = 0; i < member->waiters.count; i++) {
        const struct job_waiter *waiter = job_waiter(waits->job, member, i);
        if (!waiter_waits(waiter) || has_wait(waits, first, waiter->tid) ||
            (waiter->is_stream && is_held_up))
            continue;
        struct solver_wait wait = make_wait(waits, member, i);
        struct awaited_ranks *awaited = stream_collective(waits, &wait);
        if (awaited && awaited->kind == AWAITED_NOT_BEGUN &&
            ranks_contain(&awaited->ranks, member->rank))
            continue;
        is_held_up |= awaited && awaited->kind == AWAITED_INSIDE;
        buffer_append(&waits->list, &wait, sizeof(wait));
    }
}

/* A small message between two ranks that have both sat in their runtime for a while has arrived. */
static bool is_surely_complete(const struct waits *waits, const struct solver_wait *wait,
                               const struct need *need)
{
    const struct job_operation *operation = need->operation;
    if (operation->flags & SNAPSHOT_BUFFERED)
        return true;
    if (need->peer < 0 || !(operation->kind == SNAPSHOT_SEND || operation_receives(operation)) ||
        need_may_be_transferring(operation->bytes, wait->member))
        return false;
    const struct job_member *peer = job_member(waits->job, need->peer);
    return member_has_left(peer) ||
           (job_holds_still(waits->job, peer) && !job_has_lost(waits->job, peer));
}

/* Whether the waiter might return without any other rank making a new call. */
static bool may_return_unaided(const struct waits *waits, const struct solver_wait *wait)
{
    if (wait->firmness < NEED_LOOSE || !job_holds_still(waits->job, wait->member))
        return true;
    if (wait->firmness == NEED_FIRM && !wait->waiter->needs_any)
        return false;
    for (size_t i = 0; i < wait->needs.count; i++) {
        const struct need *need = wait_need(waits, wait, i);
        if (need->firmness < NEED_LOOSE &&
            (wait->waiter->needs_any || !is_surely_complete(waits, wait, need)))
            return true;
    }
    return false;
}

/*
 * A waiter that needs all its operations needs each firm one. With only loose ones, all that is
 * known is that at least one is incomplete: it might be any, so any could release the waiter.
 */
static void link_wait(struct waits *waits, struct solver_wait *wait)
{
    struct graph *graph = &waits->needs.graph;
    bool needs_all = wait->firmness == NEED_FIRM && !wait->waiter->needs_any;
    bool polls = wait->waiter->activity == SNAPSHOT_POLLING;
    wait->node = graph_add(graph, polls ? GRAPH_ANY : GRAPH_ALL, true);
    uint32_t operations = polls ? graph_add(graph, GRAPH_ALL, false) : wait->node;
    if (polls)
        graph_link(graph, wait->node, operations);
    /* A rank that finishes is of no use to anyone, and it is no fault to wait for the rest. */
    if (!member_has_left(wait->member))
        graph_link(graph, (uint32_t)job_index(waits->job, wait->member), wait->node);
    else if (!wait_need(waits, wait, 0)->operation)
        return;
    if (polls)
        graph_link(graph, wait->node, waits->pollers_node);
    if (may_return_unaided(waits, wait))
        return;

    graph_set_need(graph, operations, needs_all ? GRAPH_ALL : GRAPH_ANY);
    for (size_t i = 0; i < wait->needs.count; i++)
        if (wait_hinges_on(wait, wait_need(waits, wait, i)))
            graph_link(graph, operations, wait_need(waits, wait, i)->node);
}

int waits_build(struct waits *waits, struct job *job)
{
    *waits = (struct waits){.job = job};
    waits->starts = calloc(job_member_count(job) + 1, sizeof(*waits->starts));
    int error = waits->starts ? needs_init(&waits->needs, job) : -ENOMEM;
    for (size_t i = 0; i < job_member_count(job) && !error; i++)
        find_unwatched_stall(waits, job_member_at(job, i));
    for (size_t i = 0; i < job_member_count(job) && !error; i++) {
        add_waits(waits, job_member_at(job, i));
        waits->starts[i + 1] = (uint32_t)waits_count(waits);
    }
    if (error || waits->needs.failed || waits->list.failed || waits->need_list.failed ||
        waits->behind.ranges.failed)
        return -ENOMEM;

    struct graph *graph = &waits->needs.graph;
    waits->pollers_node = graph_add(graph, GRAPH_ALL, false);
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        if (member->incomplete ||
            (waits_member_is_active(waits, member) && !member_has_left(member)))
            graph_link(graph, (uint32_t)i, waits->needs.always_node);
    }
    for (size_t i = 0; i < waits_count(waits); i++)
        link_wait(waits, waits_at(waits, i));
    return 0;
}

void waits_free(struct waits *waits)
{
    needs_free(&waits->needs);
    buffer_free(&waits->list);
    buffer_free(&waits->need_list);
    free(waits->starts);
    ranks_free(&waits->behind);
}

int waits_solve(struct waits *waits, bool pollers_may_act)
{
    struct graph *graph = &waits->needs.graph;
    graph_set_need(graph, waits->pollers_node, pollers_may_act ? GRAPH_ALL : GRAPH_ANY);
    int error = graph_solve(graph);
    int stuck = 0;
    for (size_t i = 0; i < waits_count(waits) && !error; i++)
        stuck += graph_is_stuck(graph, waits_at(waits, i)->node);
    return error ?: stuck;
}
