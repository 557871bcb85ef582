#include "diagnosis/model/job.h"

#include "base/sorted.h"

/* The ranks on one host start within this long of one another. */
#define LAUNCH_TIME (10 * SECOND)

static const struct job_site unknown_site = {.text = "", .function = ""};

struct job_shared_item {
    uint64_t key;
    void *item;
};

void job_init(struct job *job, struct texts *texts)
{
    *job = (struct job){.texts = texts};
}

void job_free(struct job *job)
{
    for (size_t i = 0; i < BUFFER_COUNT(&job->groups, struct group *); i++)
        group_free(BUFFER_ITEMS(&job->groups, struct group *)[i]);
    for (size_t i = 0; i < BUFFER_COUNT(&job->allocations, void *); i++)
        free(BUFFER_ITEMS(&job->allocations, void *)[i]);
    buffer_free(&job->members);
    buffer_free(&job->waiters);
    buffer_free(&job->operations);
    buffer_free(&job->groups);
    backlogs_free(&job->backlogs);
    timings_free(&job->timings);
    time_uses_free(&job->uses);
    ranks_free(&job->lost);
    buffer_free(&job->notes);
    ranks_free(&job->absent);
    table_free(&job->shared);
    buffer_free(&job->allocations);
}

struct job_member *job_add_member(struct job *job, int rank)
{
    struct job_member member = {.rank = rank, .phase = SNAPSHOT_WORKING, .host = ""};
    buffer_append(&job->members, &member, sizeof(member));
    job->size = MAX(job->size, rank + 1);
    return job->members.failed ? NULL : job_member_at(job, job_member_count(job) - 1);
}

static void extend(struct slice *slice, struct buffer *items, const void *item, size_t size)
{
    if (slice->count == 0)
        slice->first = (uint32_t)(items->size / size);
    buffer_append(items, item, size);
    slice->count += !items->failed;
}

uint32_t job_add_waiter(struct job *job, struct job_member *member, const struct job_waiter *waiter)
{
    extend(&member->waiters, &job->waiters, waiter, sizeof(*waiter));
    return member->waiters.count;
}

void job_add_operation(struct job *job, struct slice *slice, const struct job_operation *operation)
{
    extend(slice, &job->operations, operation, sizeof(*operation));
}

void *job_allocate(struct job *job, size_t size)
{
    void *item = buffer_reserve(&job->allocations, sizeof(item)) ? calloc(1, size) : NULL;
    if (item)
        buffer_append(&job->allocations, &item, sizeof(item));
    else
        job->allocations.failed = true;
    return item;
}

void *job_share(struct job *job, uint64_t key, size_t size, bool *is_new)
{
    struct job_shared_item *shared = TABLE_ADD(&job->shared, struct job_shared_item, key);
    *is_new = shared && !shared->item && (shared->item = job_allocate(job, size));
    return shared ? shared->item : NULL;
}

struct group *job_group(struct job *job, uint64_t key, bool *is_new)
{
    struct group *group =
        job_share(job, table_key("group", strlen("group"), key), sizeof(*group), is_new);
    if (*is_new)
        buffer_append(&job->groups, &group, sizeof(struct group *));
    return group;
}

const struct job_site *job_site(struct job *job, const struct place *place)
{
    if (!*place->site)
        return &unknown_site;
    struct job_site site = {
        .text = texts_keep(job->texts, place->site),
        .function = texts_keep(job->texts, place->function),
        .caller_count = MIN(place->caller_count, CALLER_LIMIT),
        .is_users = place->is_users,
    };
    for (size_t i = 0; i < site.caller_count; i++)
        site.callers[i] = texts_keep(job->texts, place->callers[i]);

    bool is_new;
    uint64_t key = table_key(&site, offsetof(struct job_site, is_users), site.is_users);
    struct job_site *shared = job_share(job, key, sizeof(site), &is_new);
    if (is_new)
        *shared = site;
    return shared ?: &unknown_site;
}

const struct member_ending *job_ending(struct job *job, const struct member_ending *ending)
{
    static const struct member_ending unknown = {"",   &unknown_site, &unknown_site, &unknown_site,
                                                 NULL, NULL};
    bool is_new;
    struct member_ending *shared =
        job_share(job, table_key(ending, sizeof(*ending), 0), sizeof(*ending), &is_new);
    if (is_new)
        *shared = *ending;
    return shared ?: &unknown;
}

void job_note(struct job *job, struct ranks *subject, const char *predicate)
{
    struct buffer sentence = {0};
    if (subject) {
        ranks_put_text(&sentence, subject);
        buffer_putc(&sentence, ' ');
    }
    buffer_puts(&sentence, predicate);
    const char *note = texts_keep(job->texts, buffer_string(&sentence));
    if (!subject || ranks_count(subject))
        buffer_append(&job->notes, &note, sizeof(note));
    buffer_free(&sentence);
}

static double opening_time(const struct job_member *member)
{
    return time_between(member->uptime, member->heartbeat);
}

static int compare_openings(const void *left, const void *right)
{
    const struct job_member *a = *(struct job_member *const *)left,
                            *b = *(struct job_member *const *)right;
    return COMPARE((uintptr_t)a->host, (uintptr_t)b->host)
               ?: COMPARE(opening_time(a), opening_time(b));
}

/* Machines may share a name, but then their ranks seem to have started at different times. */
static bool share_clock(const struct job_member *earlier, const struct job_member *later)
{
    return earlier->host == later->host &&
           opening_time(later) - opening_time(earlier) < LAUNCH_TIME;
}

static void set_clock(struct job_member **members, size_t count, uint32_t clock)
{
    int64_t latest = INT64_MIN;
    for (size_t i = 0; i < count; i++)
        latest = MAX(latest, members[i]->heartbeat);
    for (size_t i = 0; i < count; i++) {
        struct job_member *member = members[i];
        member->clock = clock;
        member->stopped_early = (member->state == RANK_DEAD || member->state == RANK_SILENT) &&
                                time_between(member->heartbeat, latest) > JOB_LONGEST_BEAT + SECOND;
    }
}

static int find_clocks(struct job *job)
{
    size_t count = job_member_count(job);
    struct job_member **members = calloc(count + 1, sizeof(struct job_member *));
    if (!members)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        members[i] = job_member_at(job, i);
    qsort(members, count, sizeof(struct job_member *), compare_openings);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && share_clock(members[end - 1], members[end]))
            end++;
        set_clock(members + first, end - first, (uint32_t)end);
    }
    free(members);
    return 0;
}

static void survey_members(struct job *job)
{
    int next = 0;
    for (size_t i = 0; i <= job_member_count(job); i++) {
        const struct job_member *member = i < job_member_count(job) ? job_member_at(job, i) : NULL;
        int rank = member ? member->rank : job->size;
        if (next < rank)
            ranks_add_range(&job->absent, (struct rank_range){next, rank - 1});
        next = rank + 1;
        job->live += member && member_is_live(member);
        job->runtime = job->runtime ?: member ? member->runtime : NULL;
    }
    job->at_rest = ranks_count(&job->absent) == 0;
    for (size_t i = 0; i < job_member_count(job); i++)
        job->at_rest &=
            member_has_left(job_member_at(job, i)) || job_holds_still(job, job_member_at(job, i));
}

int job_finish(struct job *job)
{
    survey_members(job);
    bool failed = job->members.failed || job->waiters.failed || job->operations.failed ||
                  job->groups.failed || job->timings.arrivals.failed || job->notes.failed ||
                  job->absent.ranges.failed || job->shared.slots.failed || job->allocations.failed;
    for (size_t i = 0; i < BUFFER_COUNT(&job->groups, struct group *) && !failed; i++) {
        struct group *group = BUFFER_ITEMS(&job->groups, struct group *)[i];
        group_compare(group);
        failed = group_failed(group);
    }
    return failed ? -ENOMEM : backlogs_finish(&job->backlogs) ?: find_clocks(job);
}

static int compare_members(const void *left, const void *right)
{
    const struct job_member *a = left, *b = right;
    return COMPARE(a->rank, b->rank);
}

/* The index of the first member that is not below `rank`. */
static size_t find_member(const struct job *job, int rank)
{
    if ((size_t)rank < job_member_count(job) && job_member_at(job, (size_t)rank)->rank == rank)
        return (size_t)rank;
    struct job_member key = {.rank = rank};
    return sorted_find(&job->members, sizeof(key), &key, compare_members);
}

const struct job_member *job_member(const struct job *job, int rank)
{
    static const struct job_member missing = {
        .rank = -1, .state = RANK_MISSING, .phase = SNAPSHOT_WORKING, .host = ""};
    size_t index = find_member(job, rank);
    bool found = index < job_member_count(job) && job_member_at(job, index)->rank == rank;
    return found ? job_member_at(job, index) : &missing;
}

struct member_walk job_walk(const struct job *job, struct ranks *ranks)
{
    struct member_walk walk = {.job = job};
    walk.ranges_left = ranks_ranges(ranks, &walk.range);
    return walk;
}

const struct job_member *job_next(struct member_walk *walk)
{
    const struct job *job = walk->job;
    while (walk->ranges_left && walk->index < job_member_count(job)) {
        const struct job_member *member = job_member_at(job, walk->index);
        if (member->rank < walk->range->first) {
            walk->index = find_member(job, walk->range->first);
        } else if (member->rank > walk->range->last) {
            walk->range++;
            walk->ranges_left--;
        } else {
            walk->index++;
            return member;
        }
    }
    return NULL;
}

bool job_holds_still(const struct job *job, const struct job_member *member)
{
    if (member->gave_up)
        return true;
    if (member->waited <= 0 || member->state == RANK_COMPLETE)
        return false;
    bool is_last = job->live == 0 || member->state == RANK_DEAD ||
                   (member->failure && member->failure->ended_wait);
    return member->stalled || member->waited >= (is_last ? JOB_LAST_HOLD_TIME : JOB_HOLD_TIME);
}

bool job_has_lost(const struct job *job, const struct job_member *member)
{
    bool is_gone = member->state == RANK_SILENT || member->state == RANK_DEAD;
    return !member->gave_up && (member->stopped_early || (job->live > 0 && is_gone));
}
