#include "diagnosis/pytorch/stalls.h"

struct slot {
    uint64_t key;
    size_t index;
};

struct search {
    struct stalls *stalls;
    struct recording *recording;
    struct table channels; /* those with a message pending at one end, by that end */
    struct ranks busy;     /* the ranks with anything pending */
};

size_t stalls_count(const struct stalls *stalls)
{
    return BUFFER_COUNT(&stalls->all, struct stall);
}

struct stall *stalls_at(const struct stalls *stalls, size_t index)
{
    return BUFFER_ITEMS(&stalls->all, struct stall) + index;
}

struct stall *stalls_join(struct stalls *stalls, const struct operation *operation)
{
    int64_t facts[] = {operation->group, operation->call, operation->site, operation->ended,
                       operation->kind == ENTRY_COLLECTIVE ? operation->sequence : operation->peer};
    size_t known = stalls->places.count;
    struct slot *place =
        TABLE_ADD(&stalls->places, struct slot, table_key(facts, sizeof(facts), 0));
    bool is_new = stalls->places.count > known;
    if (is_new) {
        place->index = stalls_count(stalls);
        buffer_append(&stalls->all, &(struct stall){.operation = *operation}, sizeof(struct stall));
    }
    stalls->all.failed |= !place;
    if (stalls->all.failed)
        return NULL;
    ranks_add(&stalls_at(stalls, place->index)->ranks, operation->rank);
    return is_new ? stalls_at(stalls, place->index) : NULL;
}

static const struct member *member_at(const struct group *group, size_t index)
{
    return BUFFER_ITEMS(&group->members, struct member) + index;
}

static size_t member_count(const struct group *group)
{
    return BUFFER_COUNT(&group->members, struct member);
}

/*
 * Gloo does not list a group's ranks, so one that never used the group is not known to be in it.
 * The likely ones have used no group in the same place among their own, and are idle if any is.
 */
static void presume_members(struct search *search, struct stall *stall, int64_t group_place)
{
    struct recording *recording = search->recording;
    struct ranks placed = {0}, busy = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&recording->groups, struct group); i++) {
        const struct group *group = recording_group(recording, i);
        for (size_t j = 0; j < member_count(group); j++)
            if (i == stall->operation.group || member_at(group, j)->group_place == group_place)
                ranks_add(&placed, member_at(group, j)->rank);
    }
    const struct rank_range *ranges;
    for (size_t i = 0, count = ranks_ranges(&recording->dumped, &ranges); i < count; i++)
        for (int rank = ranges[i].first; rank <= ranges[i].last; rank++)
            if (!ranks_contain(&placed, rank))
                ranks_add(ranks_contain(&search->busy, rank) ? &busy : &stall->on, rank);
    ranks_add_all(&stall->on, &recording->absent);
    ranks_add_all(&stall->on, &recording->unreadable);
    if (!ranks_count(&stall->on))
        ranks_add_all(&stall->on, &busy);
    stall->presumed = true;
    ranks_free(&placed);
    ranks_free(&busy);
}

static void wait_in_collective(struct search *search, const struct operation *operation)
{
    struct stall *stall = stalls_join(search->stalls, operation);
    if (!stall)
        return;
    struct group *group = recording_group(search->recording, operation->group);
    struct ranks unstarted = {0};
    ranks_add_all(&stall->on, &group->lost);
    for (size_t i = 0; i < member_count(group); i++) {
        const struct member *member = member_at(group, i);
        if (member->last < operation->sequence)
            ranks_add(&stall->on, member->rank);
        if (member->last_started < operation->sequence)
            ranks_add(&unstarted, member->rank);
    }
    if (!ranks_count(&stall->on) && !group->is_default && !group->listed.size)
        presume_members(search, stall, member_at(group, 0)->group_place);
    stall->is_missed = ranks_count(&stall->on);

    /* NCCL tells when a GPU starts a collective only if it was asked to time them. */
    if (!stall->is_missed && ranks_count(&unstarted) < member_count(group))
        ranks_add_all(&stall->on, &unstarted);
    ranks_free(&unstarted);
}

static uint64_t channel_key(uint32_t group, int rank, int peer, bool sends)
{
    int ends[] = {rank, peer, sends};
    return table_key(ends, sizeof(ends), group);
}

static void wait_for_message(struct search *search, const struct operation *operation)
{
    uint64_t other_end = channel_key(operation->group, operation->peer, operation->rank,
                                     operation->kind != ENTRY_SEND);
    if (TABLE_FIND(&search->channels, uint64_t, other_end))
        return;
    struct stall *stall = stalls_join(search->stalls, operation);
    if (stall && operation->peer >= 0) {
        ranks_add(&stall->on, operation->peer);
        stall->is_missed = true;
    }
}

/* In each group a rank waits in its first collective that another lacks, or else in its first. */
static void find_waits(struct search *search, const struct operation *pending, size_t count)
{
    struct table chosen = {0};
    for (int must_lack = 1; must_lack >= 0; must_lack--) {
        for (const struct operation *each = pending; each < pending + count; each++) {
            if (each->kind != ENTRY_COLLECTIVE)
                continue;
            const struct group *group = recording_group(search->recording, each->group);
            uint64_t key = table_key(&each->rank, sizeof(each->rank), each->group);
            if ((!must_lack || each->sequence > group->least_issued) &&
                !TABLE_FIND(&chosen, uint64_t, key) && TABLE_ADD(&chosen, uint64_t, key))
                wait_in_collective(search, each);
        }
    }
    for (const struct operation *each = pending; each < pending + count; each++)
        if (each->kind != ENTRY_COLLECTIVE)
            wait_for_message(search, each);
    search->stalls->all.failed |= chosen.slots.failed;
    table_free(&chosen);
}

/* Gloo ends a collective that times out just as one that succeeds. Another rank's lack tells. */
static bool has_given_up(struct search *search, const struct operation *latest)
{
    struct group *group = recording_group(search->recording, latest->group);
    return latest->kind == ENTRY_COLLECTIVE && !latest->completed &&
           !ranks_contain(&search->busy, latest->rank) && latest->sequence > group->least_issued;
}

int stalls_find(struct stalls *stalls, struct recording *recording)
{
    struct search search = {.stalls = stalls, .recording = recording};
    const struct operation *pending = BUFFER_ITEMS(&recording->pending, struct operation);
    size_t count = BUFFER_COUNT(&recording->pending, struct operation);
    for (size_t i = 0; i < count; i++) {
        const struct operation *each = &pending[i];
        if (!i || each->rank != pending[i - 1].rank)
            ranks_add(&search.busy, each->rank);
        if (each->kind != ENTRY_COLLECTIVE)
            TABLE_ADD(&search.channels, uint64_t,
                      channel_key(each->group, each->rank, each->peer, each->kind == ENTRY_SEND));
    }
    if (count)
        find_waits(&search, pending, count);
    for (size_t i = 0; i < BUFFER_COUNT(&recording->latest, struct operation); i++)
        if (has_given_up(&search, BUFFER_ITEMS(&recording->latest, struct operation) + i))
            wait_in_collective(&search, BUFFER_ITEMS(&recording->latest, struct operation) + i);

    bool failed = search.channels.slots.failed;
    table_free(&search.channels);
    ranks_free(&search.busy);
    return failed ? -ENOMEM : buffer_error(&stalls->all);
}

void stalls_free(struct stalls *stalls)
{
    for (size_t i = 0; i < stalls_count(stalls); i++) {
        ranks_free(&stalls_at(stalls, i)->ranks);
        ranks_free(&stalls_at(stalls, i)->on);
    }
    buffer_free(&stalls->all);
    table_free(&stalls->places);
}

/* NULL stands for all ranks. */
static struct ranks waited_for_by(const struct stalls *stalls, struct ranks *ranks)
{
    struct ranks waited_for = {0};
    for (size_t i = 0; i < stalls_count(stalls); i++)
        if (!ranks || ranks_overlap(&stalls_at(stalls, i)->ranks, ranks))
            ranks_add_all(&waited_for, &stalls_at(stalls, i)->on);
    return waited_for;
}

bool stalls_blame(const struct stalls *stalls, struct ranks *suspects)
{
    struct ranks waiting = {0}, idle = {0}, waited_for = waited_for_by(stalls, NULL);
    for (size_t i = 0; i < stalls_count(stalls); i++)
        if (ranks_count(&stalls_at(stalls, i)->on))
            ranks_add_difference(&waiting, &stalls_at(stalls, i)->ranks, &stalls_at(stalls, i)->on);
    ranks_add_difference(&idle, &waited_for, &waiting);

    /* Each round drops the ranks that are only queued behind the rest. */
    bool is_cycle = ranks_count(&waited_for) && !ranks_count(&idle);
    for (size_t before = SIZE_MAX; is_cycle && ranks_count(&waited_for) < before;) {
        struct ranks fewer = waited_for_by(stalls, &waited_for);
        before = ranks_count(&waited_for);
        ranks_free(&waited_for);
        waited_for = fewer;
    }
    ranks_add_all(suspects, is_cycle ? &waited_for : &idle);
    ranks_free(&waiting);
    ranks_free(&idle);
    ranks_free(&waited_for);
    return is_cycle;
}
