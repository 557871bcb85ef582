#include "diagnosis/model/group.h"

#include "base/sorted.h"

struct history_slot {
    uint64_t key;
    size_t number; /* from 1 */
};

void group_free(struct group *group)
{
    for (size_t i = 0; i < BUFFER_COUNT(&group->history, struct group_callers); i++)
        ranks_free(&BUFFER_ITEMS(&group->history, struct group_callers)[i].ranks);
    ranks_free(&group->members);
    ranks_free(&group->side);
    ranks_free(&group->presumed);
    buffer_free(&group->memberships);
    buffer_free(&group->history);
    table_free(&group->history_index);
}

bool group_failed(const struct group *group)
{
    return group->members.ranges.failed || group->side.ranges.failed || group->memberships.failed ||
           group->history.failed;
}

void group_join(struct group *group, int rank, uint64_t issued)
{
    struct group_membership *all = BUFFER_ITEMS(&group->memberships, struct group_membership);
    size_t count = BUFFER_COUNT(&group->memberships, struct group_membership);
    if (count && all[count - 1].rank == rank)
        all[count - 1].issued = MAX(all[count - 1].issued, issued);
    else
        buffer_append(&group->memberships, &(struct group_membership){rank, issued, 0},
                      sizeof(*all));
}

static bool are_same_call(const struct group_call *a, const struct group_call *b)
{
    return a->sequence == b->sequence && a->type == b->type && a->signature == b->signature &&
           a->site == b->site && a->bytes == b->bytes && a->root == b->root && a->tag == b->tag &&
           a->state == b->state;
}

/* Its number in the history, from 1; or 0 if memory has run out. */
static size_t find_or_add_call(struct group *group, const struct group_call *call)
{
    const uint64_t facts[] = {
        call->sequence,        (uintptr_t)call->type,
        (uintptr_t)call->site, (uintptr_t)call->signature,
        (uint64_t)call->bytes, (uint64_t)call->root << 32 | (uint32_t)call->tag};
    struct history_slot *slot = TABLE_ADD(&group->history_index, struct history_slot,
                                          table_key(facts, sizeof(facts), call->state));
    if (slot && !slot->number &&
        buffer_append(&group->history, &(struct group_callers){.call = *call},
                      sizeof(struct group_callers)))
        slot->number = BUFFER_COUNT(&group->history, struct group_callers);
    return slot ? slot->number : 0;
}

/* Members mostly add the same calls in one order, so the next in the history is tried first. */
struct group_callers *group_add_call(struct group *group, int rank, const struct group_call *call)
{
    size_t next = group->last_added;
    bool is_next =
        next < BUFFER_COUNT(&group->history, struct group_callers) &&
        are_same_call(&BUFFER_ITEMS(&group->history, struct group_callers)[next].call, call);
    group->last_added = is_next ? next + 1 : find_or_add_call(group, call);
    if (!group->last_added) {
        group->history.failed = true;
        return NULL;
    }
    struct group_callers *callers =
        BUFFER_ITEMS(&group->history, struct group_callers) + group->last_added - 1;
    ranks_add(&callers->ranks, rank);
    group->history.failed |= callers->ranks.ranges.failed;
    return callers;
}

static int compare_sequences(const void *left, const void *right)
{
    const struct group_callers *a = left, *b = right;
    return COMPARE(a->call.sequence, b->call.sequence);
}

size_t group_calls(const struct group *group, uint64_t sequence, struct group_callers **calls)
{
    struct group_callers key = {.call.sequence = sequence};
    size_t first = sorted_find(&group->history, sizeof(key), &key, compare_sequences), end = first;
    struct group_callers *all = BUFFER_ITEMS(&group->history, struct group_callers);
    while (end < BUFFER_COUNT(&group->history, struct group_callers) &&
           all[end].call.sequence == sequence)
        end++;
    *calls = end > first ? all + first : NULL;
    return end - first;
}

static bool differ(int64_t a, int64_t b)
{
    return a >= 0 && b >= 0 && a != b;
}

static struct mismatch compare_calls(const struct group_call *a, const struct group_call *b)
{
    if (a->signature != b->signature)
        return (struct mismatch){.cause = CAUSE_COLLECTIVE_MISMATCH};
    if (differ(a->root, b->root))
        return (struct mismatch){.cause = CAUSE_ROOT_MISMATCH};
    if (differ(a->tag, b->tag))
        return (struct mismatch){.cause = CAUSE_TAG_MISMATCH};
    if (differ(a->bytes, b->bytes))
        return (struct mismatch){.cause = CAUSE_COLLECTIVE_MISMATCH, .in_size_only = true};
    return (struct mismatch){0};
}

/* Programs get away with sizes that differ, so any other mismatch is the likelier to hang them. */
static bool is_more_telling(struct mismatch mismatch, struct mismatch other)
{
    if (!mismatch.cause || !other.cause)
        return mismatch.cause;
    if (mismatch.in_size_only != other.in_size_only)
        return other.in_size_only;
    return mismatch.in_size_only ? mismatch.sequence > other.sequence
                                 : mismatch.sequence < other.sequence;
}

/* Compares the `count` calls at one place. `*all_ended` says whether every member is past it. */
static struct mismatch compare_place(struct group *group, struct group_callers *calls, size_t count,
                                     bool *all_ended)
{
    struct mismatch found = {0};
    struct group_call known = calls->call;
    size_t callers = 0, ended = 0;
    uint64_t balance = 0;
    int64_t volume = 0;
    for (struct group_callers *each = calls; each < calls + count; each++) {
        struct mismatch mismatch = compare_calls(&known, &each->call);
        if (is_more_telling(mismatch, found))
            found = mismatch;
        known.root = known.root < 0 ? each->call.root : known.root;
        known.tag = known.tag < 0 ? each->call.tag : known.tag;
        callers += ranks_count(&each->ranks);
        ended += each->call.state == CALL_ENDED ? ranks_count(&each->ranks) : 0;
        balance += each->balance;
        volume = MAX(volume, each->volume);
    }
    if (!found.cause && balance && callers == ranks_count(&group->members))
        found =
            (struct mismatch){CAUSE_COLLECTIVE_MISMATCH, .in_size_only = true, .in_counts = true};
    found.sequence = known.sequence;
    found.volume = volume;
    *all_ended = ended >= BUFFER_COUNT(&group->memberships, struct group_membership);
    return found;
}

void group_compare(struct group *group)
{
    const struct group_membership *all = BUFFER_ITEMS(&group->memberships, struct group_membership);
    for (size_t i = 0; i < BUFFER_COUNT(&group->memberships, struct group_membership); i++)
        group->most_finished = MAX(group->most_finished, all[i].finished);

    table_free(&group->history_index);
    sorted_sort(&group->history, sizeof(struct group_callers), compare_sequences);
    group->mismatch = (struct mismatch){0};
    struct group_callers *calls = BUFFER_ITEMS(&group->history, struct group_callers);
    size_t left =
        ranks_count(&group->members) ? BUFFER_COUNT(&group->history, struct group_callers) : 0;
    for (size_t count; left; calls += count, left -= count) {
        for (count = 1; count < left && !compare_sequences(calls, calls + count);)
            count++;
        bool all_ended;
        struct mismatch here = compare_place(group, calls, count, &all_ended);
        /* A strict group that got past a mismatch was not harmed by it. */
        if (is_more_telling(here, group->mismatch) ||
            (here.cause && group->is_strict && group->mismatch.is_past))
            group->mismatch = here;
        else if (!here.cause && all_ended && group->mismatch.cause)
            group->mismatch.is_past = true;
    }
}

static int compare_memberships(const void *left, const void *right)
{
    const struct group_membership *a = left, *b = right;
    return COMPARE(a->rank, b->rank);
}

struct group_membership *group_membership(const struct group *group, int rank)
{
    size_t count = BUFFER_COUNT(&group->memberships, struct group_membership);
    return count ? bsearch(&(struct group_membership){.rank = rank}, group->memberships.data, count,
                           sizeof(struct group_membership), compare_memberships)
                 : NULL;
}

void group_add_issuers(const struct group *group, uint64_t sequence, struct ranks *issuers)
{
    const struct group_membership *all = BUFFER_ITEMS(&group->memberships, struct group_membership);
    for (size_t i = 0; i < BUFFER_COUNT(&group->memberships, struct group_membership); i++)
        if (all[i].issued >= sequence)
            ranks_add(issuers, all[i].rank);
}

void group_add_finishers(const struct group *group, uint64_t sequence, struct ranks *finishers)
{
    const struct group_membership *all = BUFFER_ITEMS(&group->memberships, struct group_membership);
    for (size_t i = 0; i < BUFFER_COUNT(&group->memberships, struct group_membership); i++)
        if (all[i].finished >= sequence)
            ranks_add(finishers, all[i].rank);
}
