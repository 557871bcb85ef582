#include "diagnosis/inputs/flight_recorder/comparison.h"

#include <inttypes.h>

#include "base/sorted.h"
#include "diagnosis/inputs/runtimes.h"

/* Two launches are at least this far apart. */
#define RELAUNCH_TIME (10 * SECOND)

/* Hosts' clocks may be an hour apart, and no dump is set aside for that alone. */
#define GREATEST_SKEW (7200 * SECOND)

/* Ranks of a healthy job wait for each other at every step, so a shorter wait shows nothing. */
#define LEAST_WAIT SECOND

/* A dump that is written because of a timeout is written within this time of it. */
#define DUMP_TIME (60 * SECOND)

#define NAMELESS "a collective"

/* Whether one rank has ended collectives well past the place where the other has stopped. */
static bool is_past(const struct dump_progress *one, const struct dump_progress *other)
{
    return other->last && one->last_ended > (other->first_pending ?: other->last) + 1;
}

/* How much older `dump` is than `newest`, if it cannot be of the same launch; else 0. */
static int64_t staleness(const struct rank_dump *dump, const struct rank_dump *newest)
{
    const struct dump_progress *own = &dump->in_default, *other = &newest->in_default;
    if (dump->last_time <= 0 || newest->first_time <= dump->last_time)
        return 0;
    int64_t gap = newest->first_time - dump->last_time;
    bool should_overlap = !newest->is_wrapped || (other->first && own->last >= other->first);
    bool has_moved_on = own->first_pending && is_past(other, own);
    bool is_impossible =
        is_past(own, other) || (has_moved_on && (should_overlap || gap > GREATEST_SKEW));
    return (gap > GREATEST_SKEW && should_overlap) || (gap > RELAUNCH_TIME && is_impossible) ? gap
                                                                                             : 0;
}

int64_t dumps_find_stale(const struct dumps *dumps, struct ranks *stale)
{
    const struct rank_dump *all = BUFFER_ITEMS(&dumps->ranks, struct rank_dump), *newest = all;
    size_t count = BUFFER_COUNT(&dumps->ranks, struct rank_dump);
    for (size_t i = 0; i < count; i++)
        newest = all[i].last_time > newest->last_time ? &all[i] : newest;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        int64_t gap = staleness(&all[i], newest);
        if (gap) {
            ranks_add(stale, all[i].rank);
            least = MIN(least, gap);
        }
    }
    return least;
}

/*
 * Whether the rank issued its last collective after the others' timeout had ended it. Its delay is
 * measured against that at the collective before, so that clocks need not agree.
 */
static bool came_too_late(const struct dumps *dumps, const struct dump_progress *progress,
                          int64_t *delay)
{
    struct collective_times times = dumps_times(dumps, progress->group, progress->last);
    struct collective_times before = dumps_times(dumps, progress->group, progress->last - 1);
    if (times.timeout <= 0 || !times.may_have_failed || progress->time_before_last <= 0 ||
        progress->last_time <= 0)
        return false;
    *delay =
        (progress->last_time - times.earliest) - (progress->time_before_last - before.earliest);
    struct group_callers *calls;
    return *delay > times.timeout && group_calls(progress->group, progress->last, &calls) &&
           calls->call.type->shape == SHAPE_ALL;
}

/* A rank that came too late counts as one that never came. */
static void set_back_latecomers(struct dumps *dumps, struct dump_progress *members, size_t count)
{
    struct group *group = members->group;
    struct ranks late = {0};
    int64_t longest = 0, delay;
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < count; i++)
        least = MIN(least, members[i].last);
    for (struct dump_progress *each = members; each < members + count; each++) {
        if (each->last != least || !came_too_late(dumps, each, &delay))
            continue;
        ranks_add(&late, each->rank);
        longest = MAX(longest, delay);
        group_membership(group, each->rank)->issued = --each->last;
    }
    if (ranks_count(&late))
        job_note(dumps->job, &late,
                 texts_format(dumps->job->texts,
                              "came to collective %" PRIu64 " of %s %s after the others, whose "
                              "timeout of %s had ended it",
                              least, group->name, duration_text(longest).text,
                              duration_text(dumps_times(dumps, group, least).timeout).text));
    ranks_free(&late);
}

static void fail_collective(struct dumps *dumps, struct group *group, uint64_t sequence)
{
    struct group_callers *calls;
    const struct rank_range *ranges;
    for (size_t i = 0, count = group_calls(group, sequence, &calls); i < count; i++) {
        const struct group_call *call = &calls[i].call;
        struct issued issued = {.operation = {SNAPSHOT_COLLECTIVE, SNAPSHOT_FAILED,
                                              .peer = SNAPSHOT_NONE, .type = call->type,
                                              .site = call->site, .text = "", .group = group,
                                              .sequence = sequence},
                                .dump_delay = INT64_MAX};
        size_t left = call->state == CALL_ENDED ? ranks_ranges(&calls[i].ranks, &ranges) : 0;
        for (; left; left--, ranges++)
            for (issued.rank = ranges->first; issued.rank <= ranges->last; issued.rank++)
                buffer_append(&dumps->pending, &issued, sizeof(issued));
    }
}

/*
 * Whether a collective that a member has not issued ended by a failure, and not because that
 * member issued it after its dump. Gloo ends both alike, so there it must be able to have timed
 * out. If the rank has ended later ones too, up to `most`, something must show that it did.
 */
static bool has_failed(const struct dumps *dumps, const struct group *group, uint64_t sequence,
                       uint64_t most)
{
    struct collective_times times = dumps_times(dumps, group, sequence);
    if (!times.is_only_retired || times.timeout <= 0)
        return times.may_have_failed;
    struct collective_times next = dumps_times(dumps, group, sequence + 1);
    if (next.earliest - times.earliest >= times.timeout)
        return true;
    if (dumps->lacks_file_times)
        return most == sequence;
    double after_timeout = time_between(times.timeout, times.dump_delay);
    return after_timeout > -FILE_TIME_STEP && (most == sequence || after_timeout < DUMP_TIME);
}

/* Stands for the collective that a dump with no entries shows to be pending in its counters. */
static void add_nameless(struct dumps *dumps, const struct dump_progress *progress)
{
    struct job *job = dumps->job;
    static const struct place nowhere;
    struct issued issued = {
        .rank = progress->rank,
        .dump_delay = INT64_MAX,
        .operation = {.kind = SNAPSHOT_COLLECTIVE,
                      .flags = SNAPSHOT_SYNCHRONOUS,
                      .peer = SNAPSHOT_UNKNOWN,
                      .type = runtime_call_type(job, NAMELESS, strlen(NAMELESS)),
                      .site = job_site(job, &nowhere),
                      .text = "",
                      .group = progress->group,
                      .sequence = progress->completed + 1}};
    buffer_append(&dumps->pending, &issued, sizeof(issued));
}

/*
 * A dump may be asked for with only its unfinished entries, or with none. Its counters stand in for
 * the rest, except in a group that may carry messages, as they count those too. An abort completes
 * everything, so they show success only on a rank that still waits.
 */
static void take_counters(struct dumps *dumps, struct dump_progress *members, size_t count)
{
    bool has_messages = false, has_collectives = members->group->is_default;
    for (size_t i = 0; i < count; i++) {
        has_messages |= members[i].has_messages;
        has_collectives |= members[i].last > 0;
    }
    for (struct dump_progress *each = members; each < members + count; each++) {
        const struct rank_dump *dump = dumps_of_rank(dumps, each->rank);
        struct group_membership *own = group_membership(each->group, each->rank);
        if (!own)
            continue;
        own->finished = each->last_finished;
        if (has_messages || !has_collectives || !dump->is_wrapped || each->last > each->enqueued)
            continue;
        if (dump->has_pending && !each->last_ended)
            own->finished = each->completed;
        if (each->last)
            continue;
        own->issued = each->last = each->enqueued;
        each->last_ended = each->completed;
        dumps->has_counters |= each->enqueued > 0;
        if (!dump->latest.type && each->completed < each->enqueued)
            add_nameless(dumps, each);
    }
}

/* A member has issued every collective in which another has succeeded, whatever its dump says. */
static void find_early(struct dumps *dumps, const struct dump_progress *members, size_t count)
{
    uint64_t last_success = 0;
    for (size_t i = 0; i < count; i++)
        last_success = MAX(last_success, members[i].last_success);
    for (const struct dump_progress *each = members; each < members + count; each++)
        if (each->last < last_success &&
            (each->last || !dumps_of_rank(dumps, each->rank)->is_wrapped))
            ranks_add(&dumps->early, each->rank);
}

/* A collective has not succeeded if a member never issued it, or issued another in its place. */
static bool add_group_failure(struct dumps *dumps, struct dump_progress *members, size_t count)
{
    struct group *group = members->group;
    take_counters(dumps, members, count);
    group_compare(group);
    find_early(dumps, members, count);
    set_back_latecomers(dumps, members, count);
    uint64_t least = UINT64_MAX, most = 0;
    for (size_t i = 0; i < count; i++) {
        if (members[i].last || !dumps_of_rank(dumps, members[i].rank)->is_wrapped)
            least = MIN(least, members[i].last);
        most = MAX(most, members[i].last_ended);
    }
    struct mismatch mismatch = group->mismatch;
    dumps->has_mismatch |= mismatch.cause && !mismatch.is_past;
    if (mismatch.cause && !mismatch.is_past && !mismatch.in_size_only)
        fail_collective(dumps, group, mismatch.sequence);
    else if (least < most && has_failed(dumps, group, least + 1, most))
        fail_collective(dumps, group, least + 1);
    else
        return least < most;
    return false;
}

static int compare_progress(const void *left, const void *right)
{
    const struct dump_progress *a = left, *b = right;
    return COMPARE((uintptr_t)a->group, (uintptr_t)b->group) ?: COMPARE(a->rank, b->rank);
}

/* Sorts the records of progress by group, and gives how many from `first` on are of one. */
static size_t count_in_group(struct dumps *dumps, size_t first)
{
    if (first == 0)
        sorted_sort(&dumps->progress, sizeof(struct dump_progress), compare_progress);
    const struct dump_progress *all = BUFFER_ITEMS(&dumps->progress, struct dump_progress);
    size_t end = first;
    while (end < BUFFER_COUNT(&dumps->progress, struct dump_progress) &&
           all[end].group == all[first].group)
        end++;
    return end - first;
}

bool dumps_add_failures(struct dumps *dumps)
{
    bool is_uneven = false;
    for (size_t first = 0, count; (count = count_in_group(dumps, first)); first += count)
        is_uneven |= add_group_failure(
            dumps, BUFFER_ITEMS(&dumps->progress, struct dump_progress) + first, count);
    return is_uneven;
}

bool dumps_show_no_hang(const struct dumps *dumps)
{
    if (dumps->has_mismatch)
        return false;
    if (dumps->early.ranges.size)
        return true;
    for (size_t i = 0; i < BUFFER_COUNT(&dumps->pending, struct issued); i++)
        if (BUFFER_ITEMS(&dumps->pending, struct issued)[i].dump_delay >= LEAST_WAIT)
            return false;
    return dumps->pending.size && !dumps->lacks_file_times;
}

/* The ranks that have used a group in one place among their own. */
struct users {
    uint64_t key;
    struct ranks ranks;
};

static struct users *find_users(struct table *users, int64_t group_place)
{
    return TABLE_ADD(users, struct users, table_key(&group_place, sizeof(group_place), 0));
}

/*
 * A member that never used the group is not known to be in it. The likely ones have used no group
 * in the same place among their own, and are those with nothing pending if there are any.
 */
static void presume(struct group *group, struct ranks *placed, struct ranks *idle,
                    struct ranks *dumped, struct ranks *lost)
{
    struct ranks taken = {0};
    ranks_add_all(&taken, placed);
    ranks_add_all(&taken, &group->members);
    ranks_add_difference(&group->presumed, idle, &taken);
    ranks_add_all(&group->presumed, lost);
    if (!ranks_count(&group->presumed))
        ranks_add_difference(&group->presumed, dumped, &taken);
    ranks_add_all(&group->members, &group->presumed);
    ranks_free(&taken);
}

void dumps_presume_members(struct dumps *dumps, struct ranks *lost)
{
    struct ranks dumped = {0}, busy = {0}, idle = {0};
    struct table users = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&dumps->ranks, struct rank_dump); i++)
        ranks_add(&dumped, BUFFER_ITEMS(&dumps->ranks, struct rank_dump)[i].rank);
    for (size_t i = 0; i < BUFFER_COUNT(&dumps->pending, struct issued); i++)
        ranks_add(&busy, BUFFER_ITEMS(&dumps->pending, struct issued)[i].rank);
    ranks_add_difference(&idle, &dumped, &busy);
    const struct dump_progress *all = BUFFER_ITEMS(&dumps->progress, struct dump_progress);
    struct users *placed;
    for (size_t i = 0; i < BUFFER_COUNT(&dumps->progress, struct dump_progress); i++)
        if ((placed = find_users(&users, all[i].group_place)))
            ranks_add(&placed->ranks, all[i].rank);

    for (size_t first = 0, count; (count = count_in_group(dumps, first)); first += count) {
        struct group *group = all[first].group;
        if (ranks_count(&group->members))
            continue;
        uint64_t least = UINT64_MAX, pending = UINT64_MAX;
        for (const struct dump_progress *each = all + first; each < all + first + count; each++) {
            ranks_add(&group->members, each->rank);
            least = MIN(least, each->last);
            pending = MIN(pending, each->first_pending ?: UINT64_MAX);
        }
        /* Only if the known members do not explain the wait. */
        if (pending <= least && (placed = find_users(&users, all[first].group_place)))
            presume(group, &placed->ranks, &idle, &dumped, lost);
    }

    for (size_t i = 0; i < BUFFER_COUNT(&users.slots, struct users); i++)
        ranks_free(&BUFFER_ITEMS(&users.slots, struct users)[i].ranks);
    table_free(&users);
    ranks_free(&dumped);
    ranks_free(&busy);
    ranks_free(&idle);
}
