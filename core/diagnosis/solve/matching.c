#include "diagnosis/solve/matching.h"

#include <stdlib.h>

struct backlog_list {
    struct backlog *items;
    size_t count;
};

static struct backlog_list find_backlogs(const struct job *job, int receiver, int sender)
{
    struct backlog_list found;
    found.count = backlogs_find(&job->backlogs, receiver, sender, &found.items);
    return found;
}

static bool tag_may_fit(const struct backlog *backlog, int tag)
{
    return tag < 0 || backlog->tag < 0 || backlog->tag == tag;
}

static bool may_fit(const struct backlog *backlog, const struct job_operation *operation)
{
    return backlog->unclaimed > 0 && backlog->group == operation->group &&
           tag_may_fit(backlog, operation->tag);
}

static bool is_stray(const struct backlog *backlog)
{
    return backlog->unclaimed > 0 && !backlog->contested;
}

/*
 * A cancel can come too late. And while any rank is at work, a wildcard may have taken a message
 * that its sender's data does not show yet.
 */
static bool takes_what_fits(const struct job *job, const struct job_operation *receive)
{
    return !(receive->flags & SNAPSHOT_CANCELLED) && (receive->peer >= 0 || job->at_rest);
}

/*
 * Lets `wanted` equal receives take what fits them. Returns how many messages fit, up to that, and
 * sets `*sure` to one that is known to.
 */
static uint32_t claim(const struct job *job, struct backlog_list backlogs,
                      const struct job_operation *receive, uint32_t wanted,
                      const struct backlog **sure)
{
    uint64_t available = 0;
    size_t candidates = 0;
    for (size_t i = 0; i < backlogs.count; i++) {
        const struct backlog *backlog = &backlogs.items[i];
        if (!may_fit(backlog, receive))
            continue;
        available += (uint64_t)MIN(backlog->unclaimed, UINT32_MAX);
        candidates++;
        if (!backlog->contested && (backlog->tag >= 0 || receive->tag < 0))
            *sure = backlog;
    }
    if (receive->kind == SNAPSHOT_PROBE)
        return available ? wanted : 0;

    for (size_t i = 0; i < backlogs.count; i++) {
        struct backlog *backlog = &backlogs.items[i];
        if (!may_fit(backlog, receive))
            continue;
        bool sure_to_fit = backlog->tag >= 0 || receive->tag < 0;
        if (sure_to_fit && takes_what_fits(job, receive) &&
            (candidates == 1 || available <= wanted))
            backlog->unclaimed -= MIN(backlog->unclaimed, wanted);
        else
            backlog->contested = true;
    }
    return (uint32_t)MIN(available, wanted);
}

/* Whether the counts that this rank and its peer keep for a group can be set side by side. */
static bool can_compare(const struct job *job, const struct job_member *member,
                        const struct job_operation *operation)
{
    if (!operation->group || member->incomplete ||
        !group_membership(operation->group, member->rank))
        return false;
    const struct job_member *peer = job_member(job, operation->peer);
    return operation->peer == SNAPSHOT_ANY ||
           (job->is_post_mortem && peer->state == RANK_MISSING) ||
           (!peer->incomplete && group_membership(operation->group, operation->peer));
}

/*
 * How many operations from `index` on are alike. They are matched together, as a master's may be.
 */
static uint32_t count_alike(const struct job *job, const struct job_member *member, uint32_t index)
{
    const struct job_operation *a = job_operation(job, member->operations, index), *b = a + 1;
    while (b < a + (member->operations.count - index) && a->kind == b->kind &&
           a->group == b->group && a->peer == b->peer && a->tag == b->tag && a->flags == b->flags)
        b++;
    return (uint32_t)(b - a);
}

/* Here and below, `matches` are the member's own. */
static void match_receives(const struct job *job, const struct job_member *member,
                           struct match *matches)
{
    for (uint32_t index = 0, alike; index < member->operations.count; index += alike) {
        const struct job_operation *receive = job_operation(job, member->operations, index);
        alike = count_alike(job, member, index);
        if (!operation_receives(receive) ||
            !(receive->peer == SNAPSHOT_ANY || job_has_rank(job, receive->peer)))
            continue;
        const struct backlog *sure = NULL;
        uint32_t matched =
            claim(job, find_backlogs(job, member->rank, receive->peer), receive, alike, &sure);
        if (can_compare(job, member, receive) &&
            !(receive->flags & (SNAPSHOT_MATCHED | SNAPSHOT_CANCELLED)))
            for (uint32_t i = 0; i < alike; i++)
                matches[index + i] = (struct match){i >= matched, i >= matched ? NULL : sure};
    }
}

/* Notes the stray messages that differ from `receive` in the tag or the group alone. */
static const struct backlog *find_near_miss(struct backlog_list backlogs,
                                            const struct job_operation *receive)
{
    const struct backlog *best = NULL;
    for (size_t i = 0; i < backlogs.count; i++) {
        struct backlog *backlog = &backlogs.items[i];
        bool same_group = backlog->group == receive->group;
        if (!is_stray(backlog) || backlog->group->is_window ||
            same_group == tag_may_fit(backlog, receive->tag))
            continue;
        backlog->mistaken_for = backlog->mistaken_for ?: receive;
        if (!best || (same_group && best->group != receive->group))
            best = backlog;
    }
    return best;
}

static void find_near_misses(const struct job *job, const struct job_member *member,
                             struct match *matches)
{
    for (uint32_t index = 0, alike; index < member->operations.count; index += alike) {
        const struct job_operation *receive = job_operation(job, member->operations, index);
        alike = count_alike(job, member, index);
        if (!matches[index + alike - 1].unmatched || receive->group->is_window)
            continue;
        const struct backlog *miss =
            find_near_miss(find_backlogs(job, member->rank, receive->peer), receive);
        for (uint32_t i = index; i < index + alike; i++)
            if (matches[i].unmatched)
                matches[i].backlog = miss;
    }
}

/* Messages match in the order sent, so those left unclaimed are of the last sends. */
static void match_sends(const struct job *job, const struct job_member *member,
                        struct match *matches)
{
    for (uint32_t index = member->operations.count; index--;) {
        const struct job_operation *send = job_operation(job, member->operations, index);
        if (send->kind != SNAPSHOT_SEND || !job_has_rank(job, send->peer) ||
            !can_compare(job, member, send))
            continue;
        struct backlog_list backlogs = find_backlogs(job, send->peer, member->rank);
        size_t i = 0;
        while (i < backlogs.count && !may_fit(&backlogs.items[i], send))
            i++;
        struct backlog *own = i < backlogs.count ? &backlogs.items[i] : NULL;
        if (own && is_stray(own) && own->later_sends++ < own->unclaimed)
            matches[index] = (struct match){true, own};
    }
}

struct match *matching_make(const struct job *job)
{
    struct match *matches =
        calloc(BUFFER_COUNT(&job->operations, struct job_operation) + 1, sizeof(*matches));
    for (size_t i = 0; matches && i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        match_receives(job, member, matches + member->operations.first);
        find_near_misses(job, member, matches + member->operations.first);
    }
    for (size_t i = 0; matches && i < job_member_count(job); i++)
        match_sends(job, job_member_at(job, i), matches + job_member_at(job, i)->operations.first);
    return matches;
}

const struct backlog *matching_find_stray(const struct job *job, int receiver)
{
    struct backlog_list backlogs = find_backlogs(job, receiver, SNAPSHOT_ANY);
    for (size_t i = 0; i < backlogs.count; i++)
        if (is_stray(&backlogs.items[i]) && !backlogs.items[i].group->is_window)
            return &backlogs.items[i];
    return NULL;
}
