#include "diagnosis/solve/needs.h"

#include "base/sorted.h"

/* No runtime buffers a standard send larger than this by default; most stop at 64 KiB or less. */
#define EAGER_LIMIT (1 << 20)

/* Bytes a second: slower than any transfer that is moving at all. */
#define SLOWEST_TRANSFER 1e6

/* What a set of awaited ranks is for. With a group and a number, it tells the sets apart. */
enum purpose {
    FOR_SENDERS,
    FOR_COLLECTIVE,
    FOR_SHARED_LOCK,
    FOR_EXCLUSIVE_LOCK,
    FOR_PHASE,
};

struct set_slot {
    uint64_t key;
    struct awaited_ranks *awaited;
};

struct held_lock {
    const struct group *window;
    int target; /* SNAPSHOT_ANY for every member */
    int holder;
    bool exclusive;
};

bool need_may_be_transferring(int64_t bytes, const struct job_member *member)
{
    return bytes > EAGER_LIMIT &&
           (double)bytes / SLOWEST_TRANSFER > (double)member->waited / SECOND;
}

/* Gives the set, or NULL. If `*is_new`, the caller fills in its ranks and calls link_set. */
static struct awaited_ranks *find_set(struct needs *needs, enum purpose purpose,
                                      const struct group *group, uint64_t number, bool *is_new)
{
    const uint64_t facts[] = {(uintptr_t)group, number};
    struct set_slot *slot =
        TABLE_ADD(&needs->sets, struct set_slot, table_key(facts, sizeof(facts), purpose));
    *is_new = slot && !slot->awaited && (slot->awaited = calloc(1, sizeof(struct awaited_ranks)));
    needs->failed |= !slot || !slot->awaited;
    return slot ? slot->awaited : NULL;
}

static void link_set(struct needs *needs, struct awaited_ranks *awaited, enum awaited_kind kind)
{
    struct graph *graph = &needs->graph;
    awaited->kind = kind;
    awaited->all_node = graph_add(graph, GRAPH_ALL, false);
    awaited->any_node = graph_add(graph, GRAPH_ANY, false);
    size_t linked = 0;
    const struct job_member *member;
    for (struct member_walk walk = job_walk(needs->job, &awaited->ranks);
         (member = job_next(&walk)); linked++) {
        graph_link(graph, awaited->all_node, (uint32_t)job_index(needs->job, member));
        graph_link(graph, awaited->any_node, (uint32_t)job_index(needs->job, member));
        if (member_has_left(member))
            ranks_add(&awaited->left, member->rank);
    }
    if (linked < ranks_count(&awaited->ranks)) /* a rank with no data may yet do anything */
        graph_link(graph, awaited->any_node, needs->always_node);
    needs->failed |= awaited->ranks.ranges.failed || awaited->left.ranges.failed;
}

static struct need need_of_rank(const struct needs *needs, struct need need, int rank,
                                enum firmness firmness)
{
    const struct job_member *member = job_member(needs->job, rank);
    if (!job_has_rank(needs->job, rank))
        return need;
    need.firmness = firmness;
    need.peer = rank;
    need.node = member->rank < 0 ? needs->always_node : (uint32_t)job_index(needs->job, member);
    return need;
}

/* The need for any one of those that the member can hear from in a group. */
static struct need need_of_anyone(struct needs *needs, const struct job_member *member,
                                  struct need need)
{
    struct group *group = need.operation->group;
    if (!group || !ranks_count(&group->members))
        return need;
    bool hears_side = ranks_count(&group->side) && !ranks_contain(&group->side, member->rank);
    bool is_new;
    need.awaited = find_set(needs, FOR_SENDERS, group, hears_side, &is_new);
    if (!need.awaited)
        return need;
    if (is_new) {
        if (hears_side)
            ranks_add_all(&need.awaited->ranks, &group->side);
        else
            ranks_add_difference(&need.awaited->ranks, &group->members, &group->side);
        link_set(needs, need.awaited, AWAITED_SENDERS);
    }
    need.firmness = NEED_FIRM;
    need.node = need.awaited->any_node;
    return need;
}

static struct need need_of_message(struct needs *needs, const struct job_member *member,
                                   struct need need, const struct match *match)
{
    const struct job_operation *operation = need.operation;
    need.backlog = match->backlog;
    if (!match->unmatched)
        return need_of_rank(needs, need, operation->peer, NEED_UNDER_WAY);
    if (operation->peer == SNAPSHOT_ANY)
        return need_of_anyone(needs, member, need);
    bool may_be_buffered = operation->kind == SNAPSHOT_SEND && operation->bytes <= EAGER_LIMIT &&
                           !(operation->flags & SNAPSHOT_SYNCHRONOUS);
    return need_of_rank(needs, need, operation->peer, may_be_buffered ? NEED_LOOSE : NEED_FIRM);
}

/* Finds who may be holding up a collective that every member has issued. */
static enum awaited_kind add_last_ones(const struct job *job,
                                       const struct job_operation *collective, struct ranks *last)
{
    struct group_callers *calls;
    size_t count = group_calls(collective->group, collective->sequence, &calls);
    bool has_begun = false;
    for (size_t i = 0; i < count; i++)
        has_begun |= calls[i].call.state == CALL_BEGUN;
    for (size_t i = 0; i < count && has_begun; i++)
        if (calls[i].call.state == CALL_QUEUED)
            ranks_add_all(last, &calls[i].ranks);
    if (ranks_count(last))
        return AWAITED_NOT_BEGUN;

    const struct job_member *member;
    for (size_t i = 0; i < count; i++)
        for (struct member_walk walk = job_walk(job, &calls[i].ranks);
             calls[i].call.state != CALL_ENDED && (member = job_next(&walk));)
            if (!job_holds_still(job, member) || job_has_lost(job, member))
                ranks_add(last, member->rank);
    return AWAITED_INSIDE;
}

static struct awaited_ranks *find_absent(struct needs *needs,
                                         const struct job_operation *collective)
{
    struct group *group = collective->group;
    if (!group || !ranks_count(&group->members) || !collective->sequence)
        return NULL;
    bool is_new;
    struct awaited_ranks *awaited =
        find_set(needs, FOR_COLLECTIVE, group, collective->sequence, &is_new);
    if (is_new) {
        struct ranks issuers = {0};
        group_add_issuers(group, collective->sequence, &issuers);
        ranks_add_difference(&awaited->ranks, &group->members, &issuers);
        needs->failed |= issuers.ranges.failed;
        ranks_free(&issuers);
        link_set(needs, awaited,
                 ranks_count(&awaited->ranks)
                     ? AWAITED_ABSENT
                     : add_last_ones(needs->job, collective, &awaited->ranks));
    }
    return awaited;
}

/*
 * A runtime need not check that calls agree, and a job may run on past a mismatch. So one that lies
 * back in time, or that is only in size, counts when nothing else explains the wait.
 */
static bool is_mismatched(const struct need *need, const struct job_member *member)
{
    const struct job_operation *collective = need->operation;
    struct mismatch mismatch = collective->group->mismatch;
    if (!mismatch.cause || mismatch.sequence > collective->sequence)
        return false;
    bool is_here = mismatch.sequence == collective->sequence;
    if (collective->group->is_strict && !mismatch.in_size_only)
        return !mismatch.is_past;
    if (is_here && !mismatch.in_size_only)
        return true;
    return (is_here || !mismatch.in_size_only) && ranks_count(&need->awaited->ranks) == 0 &&
           !need_may_be_transferring(is_here ? mismatch.volume : collective->bytes, member);
}

static struct need need_of_collective(struct needs *needs, const struct job_member *member,
                                      struct need need)
{
    const struct job_operation *collective = need.operation;
    struct awaited_ranks *awaited = need.awaited = find_absent(needs, collective);
    if (!awaited)
        return need;
    need.mismatched = is_mismatched(&need, member);
    if (need.mismatched || awaited->kind == AWAITED_INSIDE) {
        need.firmness = need.mismatched ? NEED_FIRM : NEED_UNDER_WAY;
        need.node = needs->never_node;
        return need;
    }

    struct group *group = collective->group;
    bool is_vague = ranks_count(&group->side) || ranks_count(&group->presumed);
    enum call_shape shape = is_vague ? SHAPE_UNKNOWN : collective->type->shape;
    if (shape == SHAPE_FROM_ROOT && ranks_contain(&awaited->ranks, collective->peer))
        return need_of_rank(needs, need, collective->peer, NEED_FIRM);
    bool needs_all =
        shape == SHAPE_ALL || (shape == SHAPE_TO_ROOT && collective->peer == member->rank);
    need.firmness = needs_all ? NEED_FIRM : NEED_LOOSE;
    need.node = needs_all ? awaited->all_node : awaited->any_node;
    return need;
}

static int compare_locks(const void *left, const void *right)
{
    const struct held_lock *a = left, *b = right;
    return COMPARE((uintptr_t)a->window, (uintptr_t)b->window) ?: COMPARE(a->target, b->target);
}

/* Adds the holders of the locks on targets `first` to `last` that `wanted` cannot share. */
static void add_holders(const struct needs *needs, const struct job_operation *wanted, int first,
                        int last, struct ranks *holders)
{
    struct held_lock key = {wanted->group, .target = first};
    const struct held_lock *locks = BUFFER_ITEMS(&needs->locks, struct held_lock);
    for (size_t i = sorted_find(&needs->locks, sizeof(key), &key, compare_locks);
         i < BUFFER_COUNT(&needs->locks, struct held_lock) && locks[i].window == key.window &&
         locks[i].target <= last;
         i++)
        if (locks[i].exclusive || wanted->flags & SNAPSHOT_EXCLUSIVE)
            ranks_add(holders, locks[i].holder);
}

/* A lock that nobody holds is granted once its target is in the runtime. */
static struct need need_of_target(struct needs *needs, const struct job_member *member,
                                  struct need need)
{
    if (need.operation->peer != SNAPSHOT_ANY)
        return need_of_rank(needs, need, need.operation->peer, NEED_UNDER_WAY);
    need = need_of_anyone(needs, member, need);
    need.firmness = MIN(need.firmness, NEED_UNDER_WAY);
    return need;
}

/* A runtime may take a lock later than it says, so of several holders any one may be the real. */
static struct need need_of_lock(struct needs *needs, const struct job_member *member,
                                struct need need)
{
    const struct job_operation *lock = need.operation;
    enum purpose purpose = lock->flags & SNAPSHOT_EXCLUSIVE ? FOR_EXCLUSIVE_LOCK : FOR_SHARED_LOCK;
    bool is_new;
    struct awaited_ranks *holders =
        find_set(needs, purpose, lock->group, (uint64_t)lock->peer, &is_new);
    if (is_new) {
        bool on_all = lock->peer == SNAPSHOT_ANY;
        add_holders(needs, lock, SNAPSHOT_ANY, on_all ? RANK_LIMIT : SNAPSHOT_ANY, &holders->ranks);
        add_holders(needs, lock, lock->peer, lock->peer, &holders->ranks);
        link_set(needs, holders, AWAITED_HOLDERS);
    }
    if (!holders || !ranks_count(&holders->ranks))
        return need_of_target(needs, member, need);
    need.awaited = holders;
    need.firmness = ranks_count(&holders->left) ? NEED_UNDER_WAY : NEED_FIRM;
    need.node = holders->any_node;
    return need;
}

struct need need_of_operation(struct needs *needs, const struct job_member *member, uint32_t index)
{
    const struct job_operation *operation = job_operation(needs->job, member->operations, index);
    struct need need = {.operation = operation, .peer = -1};
    if (operation->flags & (SNAPSHOT_CANCELLED | SNAPSHOT_BUFFERED))
        return need;
    switch (operation->kind) {
    case SNAPSHOT_SEND:
    case SNAPSHOT_RECEIVE:
    case SNAPSHOT_PROBE:
        return need_of_message(needs, member, need,
                               &needs->matches[member->operations.first + index]);
    case SNAPSHOT_COLLECTIVE:
        return need_of_collective(needs, member, need);
    case SNAPSHOT_PEER:
        return need_of_rank(needs, need, operation->peer, NEED_UNDER_WAY);
    case SNAPSHOT_LOCK:
        return need_of_lock(needs, member, need);
    case SNAPSHOT_SPIN:
        return need_of_anyone(needs, member, need);
    default:
        return need;
    }
}

static void add_lost_ranks(struct ranks *ranks, const struct job *job)
{
    for (size_t i = 0; i < job_member_count(job); i++)
        if (job_has_lost(job, job_member_at(job, i)))
            ranks_add(ranks, job_member_at(job, i)->rank);
}

/* The need for every rank that has not come to `phase`, as no rank without data has. */
static struct need need_of_phase(struct needs *needs, enum snapshot_phase phase)
{
    const struct job *job = needs->job;
    bool is_new;
    struct awaited_ranks *awaited = find_set(needs, FOR_PHASE, NULL, phase, &is_new);
    if (is_new) {
        ranks_add_all(&awaited->ranks, &job->absent);
        for (size_t i = 0; i < job_member_count(job); i++) {
            const struct job_member *member = job_member_at(job, i);
            bool has_failed = member->failure && !member->gave_up;
            if (phase == SNAPSHOT_STARTING
                    ? !member->runtime || has_failed
                    : !member_has_left(member) && member->state != RANK_COMPLETE)
                ranks_add(&awaited->ranks, member->rank);
        }
        /* Those that have come may give up on one that has not, and are then no cause. */
        if (phase == SNAPSHOT_STARTING && !ranks_count(&awaited->ranks))
            add_lost_ranks(&awaited->ranks, job);
        link_set(needs, awaited, AWAITED_ABSENT);
    }
    if (!awaited || ranks_count(&awaited->ranks) == 0)
        return (struct need){.peer = -1};
    return (struct need){
        .firmness = NEED_FIRM, .peer = -1, .awaited = awaited, .node = awaited->all_node};
}

struct need need_to_start(struct needs *needs, const struct job_member *member)
{
    struct need need = need_of_phase(needs, SNAPSHOT_STARTING);
    bool is_awaited = need.awaited && ranks_contain(&need.awaited->ranks, member->rank);
    return is_awaited ? (struct need){.peer = -1} : need; /* it has been lost on the way */
}

struct need need_to_finish(struct needs *needs)
{
    return need_of_phase(needs, SNAPSHOT_FINALIZING);
}

static void list_locks(struct needs *needs, const struct job_member *member)
{
    for (uint32_t i = 0; i < member->operations.count; i++) {
        const struct job_operation *operation = job_operation(needs->job, member->operations, i);
        struct held_lock lock = {operation->group, operation->peer, member->rank,
                                 operation->flags & SNAPSHOT_EXCLUSIVE};
        if (operation->kind == SNAPSHOT_LOCK && operation->flags & SNAPSHOT_HELD &&
            !operation->waiter && operation->group)
            buffer_append(&needs->locks, &lock, sizeof(lock));
    }
}

int needs_init(struct needs *needs, const struct job *job)
{
    *needs = (struct needs){.job = job, .matches = matching_make(job)};
    for (size_t i = 0; i < job_member_count(job); i++) {
        graph_add(&needs->graph, GRAPH_ANY, false);
        list_locks(needs, job_member_at(job, i));
    }
    needs->always_node = graph_add(&needs->graph, GRAPH_ALL, false);
    needs->never_node = graph_add(&needs->graph, GRAPH_ANY, false);
    sorted_sort(&needs->locks, sizeof(struct held_lock), compare_locks);
    return needs->matches ? buffer_error(&needs->locks) : -ENOMEM;
}

void needs_free(struct needs *needs)
{
    for (size_t i = 0; i < BUFFER_COUNT(&needs->sets.slots, struct set_slot); i++) {
        struct awaited_ranks *awaited =
            BUFFER_ITEMS(&needs->sets.slots, struct set_slot)[i].awaited;
        if (!awaited)
            continue;
        ranks_free(&awaited->ranks);
        ranks_free(&awaited->left);
        buffer_free(&awaited->strays);
        free(awaited);
    }
    table_free(&needs->sets);
    buffer_free(&needs->locks);
    graph_free(&needs->graph);
    free(needs->matches);
}
