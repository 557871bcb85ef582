#include "diagnosis/job.h"

#include "base/sorted.h"

/* The ranks on one host start within this long of one another. */
#define LAUNCH_TIME (10 * SECOND)

int job_init(struct job *job, int size)
{
    *job = (struct job){.members = calloc((size_t)size + 1, sizeof(struct member *))};
    if (!job->members)
        return -ENOMEM;
    job->size = size;
    return 0;
}

void job_free(struct job *job)
{
    for (int rank = 0; rank < job->size; rank++) {
        struct member *member = job->members[rank];
        if (member) {
            snapshot_free(&member->seen.snapshot);
            free(member->comm_keys);
            free(member);
        }
    }
    free(job->members);
    *job = (struct job){0};
}

static const struct snapshot_range *comm_range(const struct member *member,
                                               const struct snapshot_comm *comm, uint64_t index)
{
    if (index >= (uint64_t)comm->local_ranges + comm->remote_ranges)
        return NULL;
    return snapshot_row(&member->seen.snapshot, SNAPSHOT_RANGES,
                        comm->first_range + (uint32_t)index);
}

static int64_t range_last(const struct snapshot_range *range)
{
    return range->first + (int64_t)range->stride * ((int64_t)range->count - 1);
}

/* The parts of one split may share an id, but never their lowest rank. */
static uint64_t make_comm_key(const struct member *member, const struct snapshot_comm *comm)
{
    int64_t lowest = RANK_LIMIT;
    const struct snapshot_range *range;
    for (uint64_t i = 0; (range = comm_range(member, comm, i)); i++)
        lowest = MIN(lowest, MIN(range->first, range_last(range)));
    const uint64_t large_odd_number = 0x9e3779b97f4a7c15;
    return comm->id ? comm->id + (uint64_t)lowest * large_odd_number : 0;
}

int job_add(struct job *job, int rank, struct observation *observation)
{
    uint32_t comms = snapshot_count(&observation->snapshot, SNAPSHOT_COMMS);
    struct member *member = calloc(1, sizeof(*member));
    if (!member) {
        snapshot_free(&observation->snapshot);
        return -ENOMEM;
    }
    job->members[rank] = member;
    member->seen = *observation;
    job->live += observation->state == RANK_RUNNING || observation->state == RANK_STALLED;

    const struct snapshot_mpi *mpi = snapshot_row(&member->seen.snapshot, SNAPSHOT_MPI, 1);
    member->is_mpi = mpi;
    member->incomplete = mpi && mpi->incomplete;
    member->phase = mpi ? mpi->phase : SNAPSHOT_WORKING;

    member->comm_keys = calloc((size_t)comms + 1, sizeof(uint64_t));
    if (!member->comm_keys)
        return -ENOMEM;
    for (uint32_t row = 1; row <= comms; row++)
        member->comm_keys[row - 1] = make_comm_key(member, member_comm(member, row));
    return 0;
}

static double opening_time(const struct member *member)
{
    return time_between(member->seen.uptime, member->seen.heartbeat_time);
}

static int compare_openings(const void *left, const void *right)
{
    const struct member *a = *(struct member *const *)left, *b = *(struct member *const *)right;
    return strcmp(a->seen.host, b->seen.host) ?: COMPARE(opening_time(a), opening_time(b));
}

/* Machines may share a name, but then their ranks seem to have started at different times. */
static bool share_clock(const struct member *earlier, const struct member *later)
{
    return !strcmp(earlier->seen.host, later->seen.host) &&
           opening_time(later) - opening_time(earlier) < LAUNCH_TIME;
}

static void set_clock(struct member **members, size_t count, size_t clock)
{
    int64_t latest = INT64_MIN;
    for (size_t i = 0; i < count; i++)
        latest = MAX(latest, members[i]->seen.heartbeat_time);
    for (size_t i = 0; i < count; i++) {
        const struct observation *seen = &members[i]->seen;
        members[i]->clock = clock;
        members[i]->lapsed = (seen->state == RANK_DEAD || seen->state == RANK_SILENT) &&
                             time_between(seen->heartbeat_time, latest) > JOB_LONGEST_BEAT + SECOND;
    }
}

int job_survey(struct job *job)
{
    struct buffer list = {0};
    job->at_rest = true;
    for (int rank = 0; rank < job->size; rank++) {
        job->at_rest &= member_has_left(job_member(job, rank)) || job_holds_still(job, rank);
        if (job->members[rank])
            buffer_append(&list, &job->members[rank], sizeof(struct member *));
    }

    sorted_sort(&list, sizeof(struct member *), compare_openings);
    struct member **members = BUFFER_ITEMS(&list, struct member *);
    size_t count = BUFFER_COUNT(&list, struct member *);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && share_clock(members[end - 1], members[end]))
            end++;
        set_clock(members + first, end - first, end);
    }
    int error = buffer_error(&list);
    buffer_free(&list);
    return error;
}

const struct member *job_member(const struct job *job, int rank)
{
    static const struct member missing = {.seen.state = RANK_MISSING, .phase = SNAPSHOT_WORKING};
    return job_has_rank(job, rank) && job->members[rank] ? job->members[rank] : &missing;
}

bool job_holds_still(const struct job *job, int rank)
{
    const struct observation *seen = &job_member(job, rank)->seen;
    if (seen->waited <= 0 || seen->state == RANK_COMPLETE)
        return false;
    bool is_last = job->live == 0 || seen->state == RANK_DEAD;
    return seen->waited >= (is_last ? JOB_LAST_HOLD_TIME : JOB_HOLD_TIME) ||
           member_is_stalled(job_member(job, rank));
}

bool job_has_lost(const struct job *job, int rank)
{
    const struct member *member = job_member(job, rank);
    enum rank_state state = member->seen.state;
    return member->lapsed || (job->live > 0 && (state == RANK_SILENT || state == RANK_DEAD));
}

bool member_is_stalled(const struct member *member)
{
    const struct observation *seen = &member->seen;
    return seen->state == RANK_STALLED || (seen->stalled && seen->state != RANK_COMPLETE);
}

bool member_has_left(const struct member *member)
{
    return member->phase == SNAPSHOT_FINALIZING || member->phase == SNAPSHOT_FINALIZED;
}

uint64_t member_comm_key(const struct member *member, uint32_t comm)
{
    return member_comm(member, comm) ? member->comm_keys[comm - 1] : 0;
}

bool member_comm_is_window(const struct member *member, uint32_t comm)
{
    const struct snapshot_comm *row = member_comm(member, comm);
    return row && !strncmp(member_text(member, row->name), "win-", strlen("win-"));
}

uint32_t member_find_comm(const struct member *member, uint64_t key)
{
    uint32_t count = key ? snapshot_count(&member->seen.snapshot, SNAPSHOT_COMMS) : 0;
    for (uint32_t row = 1; row <= count; row++)
        if (member->comm_keys[row - 1] == key)
            return row;
    return 0;
}

static void add_range(struct ranks *ranks, const struct snapshot_range *range)
{
    int last = (int)range_last(range);
    struct rank_range span = {MIN(range->first, last), MAX(range->first, last)};
    int64_t step = llabs(range->stride);
    if (step <= 1)
        ranks_add_range(ranks, span);
    else
        for (int64_t rank = span.first; rank <= span.last; rank += step)
            ranks_add(ranks, (int)rank);
}

bool job_comm_ranks(const struct job *job, int rank, uint32_t comm, enum comm_group group,
                    struct ranks *ranks)
{
    const struct member *member = job_member(job, rank);
    const struct snapshot_comm *row = member_comm(member, comm);
    if (!row)
        return false;
    uint64_t listed = 0;
    const struct snapshot_range *range;
    for (uint64_t i = group == COMM_SENDERS && row->remote_ranges ? row->local_ranges : 0;
         (range = comm_range(member, row, i)); i++) {
        int64_t last = range_last(range);
        listed += range->count;
        if (!job_has_rank(job, range->first) || last < 0 || last >= job->size ||
            listed > (uint64_t)job->size)
            return false;
        add_range(ranks, range);
    }
    return listed > 0;
}
