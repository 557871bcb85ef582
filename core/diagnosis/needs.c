#include "diagnosis/needs.h"

#include <search.h>

#include "base/sorted.h"

/* No MPI buffers a standard send larger than this by default; most stop at 64 KiB or less. */
#define EAGER_LIMIT (1 << 20)

/* Bytes a second: slower than any transfer that is moving at all. */
#define SLOWEST_TRANSFER 1e6

static bool may_be_transferring(int64_t bytes, const struct member *member)
{
    return bytes > EAGER_LIMIT &&
           (double)bytes / SLOWEST_TRANSFER > (double)member->seen.waited / SECOND;
}

static int compare_assemblies(const void *left, const void *right)
{
    const struct assembly *a = left, *b = right;
    return COMPARE(a->key, b->key);
}

static int compare_crowds(const void *left, const void *right)
{
    const struct crowd *a = left, *b = right;
    return COMPARE(a->comm, b->comm) ?: COMPARE(a->sequence, b->sequence)
           ?: COMPARE(a->lowest_sender, b->lowest_sender);
}

/* Finds `key` in a search tree, or else adds a copy of it and sets `*is_new`. */
static void *intern(struct waits *waits, void **tree, const void *key, size_t size,
                    sorted_order *order, bool *is_new)
{
    void **known = tfind(key, tree, order);
    *is_new = !known;
    if (known)
        return *known;
    void *copy = malloc(size);
    if (copy && tsearch(memcpy(copy, key, size), tree, order))
        return copy;
    free(copy);
    waits->failed = true;
    return NULL;
}

static struct crowd *find_crowd(struct waits *waits, struct crowd key, bool *is_new)
{
    return intern(waits, &waits->crowds, &key, sizeof(key), compare_crowds, is_new);
}

/* Gives a crowd whose ranks are filled in its nodes. */
static void link_crowd(struct waits *waits, struct crowd *crowd)
{
    crowd->all_node = graph_add(&waits->graph, GRAPH_ALL, false);
    crowd->any_node = graph_add(&waits->graph, GRAPH_ANY, false);
    const struct rank_range *ranges;
    size_t count = ranks_ranges(&crowd->ranks, &ranges);
    for (size_t i = 0; i < count; i++) {
        for (int rank = ranges[i].first; rank <= ranges[i].last; rank++) {
            graph_link(&waits->graph, crowd->all_node, (uint32_t)rank);
            graph_link(&waits->graph, crowd->any_node, (uint32_t)rank);
            if (member_has_left(job_member(waits->job, rank)))
                ranks_add(&crowd->left, rank);
        }
    }
    waits->failed |= crowd->ranks.ranges.failed || crowd->left.ranges.failed;
}

static struct need need_of_wildcard(struct waits *waits, int rank, struct need need)
{
    struct crowd key = {.comm = member_comm_key(job_member(waits->job, rank), need.request->comm)};
    bool is_new = false;
    if (job_comm_ranks(waits->job, rank, need.request->comm, COMM_SENDERS, &key.ranks)) {
        key.lowest_sender = ranks_lowest(&key.ranks);
        need.crowd = find_crowd(waits, key, &is_new);
    }
    if (need.crowd && is_new)
        link_crowd(waits, need.crowd);
    else
        ranks_free(&key.ranks);
    if (need.crowd) {
        need.grip = GRIP_FIRM;
        need.node = need.crowd->any_node;
    }
    return need;
}

static struct need need_of_rank(struct need need, int rank, enum grip grip)
{
    need.grip = grip;
    need.peer = rank;
    need.node = (uint32_t)rank;
    return need;
}

static struct need need_of_message(struct waits *waits, int rank, struct need need,
                                   const struct match *match)
{
    const struct snapshot_request *request = need.request;
    need.backlog = match->unmatched ? match->backlog : NULL;
    if (request->peer == SNAPSHOT_ANY && match->unmatched)
        return need_of_wildcard(waits, rank, need);
    if (!job_has_rank(waits->job, request->peer))
        return need;
    if (!match->unmatched)
        return need_of_rank(need, request->peer, GRIP_FLOWING);
    bool may_be_buffered = request->kind == SNAPSHOT_SEND && request->bytes <= EAGER_LIMIT &&
                           !(request->flags & SNAPSHOT_SYNCHRONOUS);
    return need_of_rank(need, request->peer, may_be_buffered ? GRIP_LOOSE : GRIP_FIRM);
}

static struct assembly *find_assembly(struct waits *waits, int rank, uint32_t comm)
{
    struct assembly key = {.key = member_comm_key(job_member(waits->job, rank), comm)};
    bool is_new;
    struct assembly *assembly =
        intern(waits, &waits->assemblies, &key, sizeof(key), compare_assemblies, &is_new);
    if (assembly && is_new && assembly_init(assembly, waits->job, rank, comm))
        waits->failed = true;
    return assembly && assembly->whole ? assembly : NULL;
}

/* Those that are still in a collective but not seen to be waiting in it. */
static void add_laggards(const struct job *job, struct crowd *crowd)
{
    const struct seat *seats = BUFFER_ITEMS(&crowd->assembly->seats, struct seat);
    for (size_t i = 0; i < BUFFER_COUNT(&crowd->assembly->seats, struct seat); i++) {
        struct collective_call call = seat_call(&seats[i], job, crowd->sequence);
        if (call.name && !call.ended &&
            (!job_holds_still(job, call.rank) || job_has_lost(job, call.rank)))
            ranks_add(&crowd->ranks, call.rank);
    }
}

static struct crowd *find_meeting(struct waits *waits, int rank,
                                  const struct snapshot_request *request)
{
    struct assembly *assembly = find_assembly(waits, rank, request->comm);
    if (!assembly || !request->sequence)
        return NULL;
    bool is_new;
    struct crowd key = {.comm = assembly->key, .sequence = request->sequence, .assembly = assembly};
    struct crowd *crowd = find_crowd(waits, key, &is_new);
    if (crowd && is_new) {
        assembly_absent(assembly, crowd->sequence, &crowd->ranks);
        crowd->all_arrived = ranks_count(&crowd->ranks) == 0;
        if (crowd->all_arrived)
            add_laggards(waits->job, crowd);
        link_crowd(waits, crowd);
    }
    return crowd;
}

/*
 * MPI does not check that calls agree, and a job may run on past a mismatch. So one that lies back
 * in time, or that is only in size, counts when nothing else explains the wait.
 */
static bool is_disputed(const struct need *need, const struct member *member)
{
    struct crowd *crowd = need->crowd;
    struct dispute dispute = crowd->assembly->dispute;
    if (!dispute.cause || dispute.sequence > crowd->sequence)
        return false;
    bool is_here = dispute.sequence == crowd->sequence;
    if (is_here && !dispute.in_size_only)
        return true;
    return (is_here || !dispute.in_size_only) && ranks_count(&crowd->ranks) == 0 &&
           !may_be_transferring(is_here ? dispute.volume : need->request->bytes, member);
}

static struct need need_of_collective(struct waits *waits, int rank, struct need need)
{
    const struct member *member = job_member(waits->job, rank);
    const struct snapshot_request *request = need.request;
    struct crowd *crowd = need.crowd = find_meeting(waits, rank, request);
    if (!crowd)
        return need;
    need.disputed = is_disputed(&need, member);
    if (need.disputed || crowd->all_arrived) {
        need.grip = need.disputed ? GRIP_FIRM : GRIP_FLOWING;
        need.node = waits->never_node;
        return need;
    }

    enum collective_shape shape = member_comm(member, request->comm)->remote_ranges
                                      ? COLLECTIVE_LOOSE
                                      : collective_shape(member_text(member, request->call));
    if (shape == COLLECTIVE_FROM_ROOT && ranks_contain(&crowd->ranks, request->peer))
        return need_of_rank(need, request->peer, GRIP_FIRM);
    bool needs_all =
        shape == COLLECTIVE_ALL || (shape == COLLECTIVE_TO_ROOT && request->peer == rank);
    need.grip = needs_all ? GRIP_FIRM : GRIP_LOOSE;
    need.node = needs_all ? crowd->all_node : crowd->any_node;
    return need;
}

struct need need_of_request(struct waits *waits, int rank, uint32_t row)
{
    const struct snapshot_request *request = member_request(job_member(waits->job, rank), row);
    struct need need = {.request = request, .peer = -1};
    if (request->flags & (SNAPSHOT_CANCELLED | SNAPSHOT_BUFFERED))
        return need;
    switch (request->kind) {
    case SNAPSHOT_SEND:
    case SNAPSHOT_RECEIVE:
    case SNAPSHOT_PROBE:
        return need_of_message(waits, rank, need, traffic_find(&waits->traffic, rank, row));
    case SNAPSHOT_COLLECTIVE:
        return need_of_collective(waits, rank, need);
    case SNAPSHOT_PEER:
        return job_has_rank(waits->job, request->peer)
                   ? need_of_rank(need, request->peer, GRIP_FLOWING)
                   : need;
    default:
        return need;
    }
}

/* The need for every rank that `is_awaited`. No communicator has the key 0. */
static struct need need_of_job(struct waits *waits, enum snapshot_phase phase,
                               bool (*is_awaited)(const struct job *job, int rank))
{
    bool is_new;
    struct crowd *crowd = find_crowd(waits, (struct crowd){.sequence = phase}, &is_new);
    if (crowd && is_new) {
        for (int rank = 0; rank < waits->job->size; rank++)
            if (is_awaited(waits->job, rank))
                ranks_add(&crowd->ranks, rank);
        link_crowd(waits, crowd);
    }
    if (!crowd || ranks_count(&crowd->ranks) == 0)
        return (struct need){.peer = -1};
    return (struct need){.grip = GRIP_FIRM, .peer = -1, .crowd = crowd, .node = crowd->all_node};
}

static bool has_not_started(const struct job *job, int rank)
{
    return job_member(job, rank)->seen.state == RANK_MISSING || job_has_lost(job, rank);
}

static bool has_not_finished(const struct job *job, int rank)
{
    const struct member *member = job_member(job, rank);
    return !member_has_left(member) && member->seen.state != RANK_COMPLETE;
}

struct need need_to_start(struct waits *waits)
{
    return need_of_job(waits, SNAPSHOT_STARTING, has_not_started);
}

struct need need_to_finish(struct waits *waits)
{
    return need_of_job(waits, SNAPSHOT_FINALIZING, has_not_finished);
}

bool need_may_be_transferring(const struct need *need, const struct member *member)
{
    return need->request && may_be_transferring(need->request->bytes, member);
}

static void destroy_assembly(void *assembly)
{
    assembly_free(assembly);
    free(assembly);
}

static void destroy_crowd(void *item)
{
    struct crowd *crowd = item;
    ranks_free(&crowd->ranks);
    ranks_free(&crowd->left);
    buffer_free(&crowd->strays);
    free(crowd);
}

void needs_free(struct waits *waits)
{
    tdestroy(waits->assemblies, destroy_assembly);
    tdestroy(waits->crowds, destroy_crowd);
}
