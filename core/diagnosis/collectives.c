#include "diagnosis/collectives.h"

#include <strings.h>

#include "diagnosis/solve/stragglers.h"

/* Calls are compared within this many places of one another: more than a snapshot reaches back. */
#define COMPARED_PLACES 256

static const struct {
    const char *name;
    enum collective_shape shape;
} shapes[] = {
    {"allreduce", COLLECTIVE_ALL},
    {"barrier", COLLECTIVE_ALL},
    {"bcast", COLLECTIVE_FROM_ROOT},
    {"reduce", COLLECTIVE_TO_ROOT},
    {"allgather", COLLECTIVE_ALL},
    {"allgatherv", COLLECTIVE_ALL},
    {"alltoall", COLLECTIVE_ALL},
    {"gather", COLLECTIVE_TO_ROOT},
    {"scatter", COLLECTIVE_FROM_ROOT},
    {"scan", COLLECTIVE_PREFIX},
    {"exscan", COLLECTIVE_PREFIX},
    {"reduce_scatter", COLLECTIVE_ALL},
    {"reduce_scatter_block", COLLECTIVE_ALL},
    {"comm_create", COLLECTIVE_ALL},
    {"comm_dup", COLLECTIVE_ALL},
    {"comm_split", COLLECTIVE_ALL},
    {"comm_split_type", COLLECTIVE_ALL},
    {"cart_create", COLLECTIVE_ALL},
    {"intercomm_create", COLLECTIVE_ALL},
    {"file_open", COLLECTIVE_ALL},
    {"win_allocate", COLLECTIVE_ALL},
    {"win_create", COLLECTIVE_ALL},
    {"win_fence", COLLECTIVE_PARTNERS},
    {"alltoallv", COLLECTIVE_PARTNERS},
    {"alltoallw", COLLECTIVE_PARTNERS},
    {"neighbor_allgather", COLLECTIVE_PARTNERS},
    {"neighbor_allgatherv", COLLECTIVE_PARTNERS},
    {"neighbor_alltoall", COLLECTIVE_PARTNERS},
    {"neighbor_alltoallv", COLLECTIVE_PARTNERS},
    {"neighbor_alltoallw", COLLECTIVE_PARTNERS},
};

struct stem {
    char text[48];
};

static void drop_word(char *name, const char *word)
{
    size_t length = strlen(word);
    char *found = strstr(name, word);
    if (found && (found[length] == '\0' || found[length] == '_'))
        memmove(found, found + length, strlen(found + length) + 1);
}

/*
 * A call's name without what members are free to differ in: its large-count form, an explicit
 * offset in a file, and hints.
 */
static struct stem stem_of(const char *call)
{
    struct stem stem;
    *stpncpy(stem.text, call, sizeof(stem.text) - 1) = '\0';
    size_t length = strlen(stem.text);
    if (length > 2 && !strcmp(stem.text + length - 2, "_c"))
        stem.text[length - 2] = '\0';
    drop_word(stem.text, "_at");
    drop_word(stem.text, "_with_info");
    return stem;
}

static bool are_one_call(const char *a, const char *b)
{
    return !strcmp(a, b) || !strcmp(stem_of(a).text, stem_of(b).text);
}

enum collective_shape collective_shape(const char *call)
{
    if (!strncmp(call, "MPI_", strlen("MPI_")))
        call += strlen("MPI_");
    if (*call == 'I' && strncmp(call, "Inter", strlen("Inter"))) /* the non-blocking form */
        call++;
    struct stem stem = stem_of(call);
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (!strcasecmp(stem.text, shapes[i].name))
            return shapes[i].shape;
    return COLLECTIVE_LOOSE;
}

static struct collective_call past_call(const struct member *member, int rank,
                                        const struct snapshot_collective *past)
{
    return (struct collective_call){
        .rank = rank,
        .name = member_text(member, past->call),
        .site = past->site,
        .root = past->root,
        .bytes = past->bytes,
        .volume = MAX(past->bytes, past->volume),
        .ended = past->duration >= 0,
    };
}

struct collective_call seat_call(const struct seat *seat, const struct job *job, uint64_t sequence)
{
    const struct member *member = job_member(job, seat->rank);
    const struct snapshot_collective *past;
    for (uint32_t row = 1; sequence <= seat->started && (past = member_collective(member, row));
         row++)
        if (past->comm == seat->comm && past->sequence == sequence)
            return past_call(member, seat->rank, past);
    return (struct collective_call){.rank = seat->rank};
}

static bool has_one_size(const char *call)
{
    enum collective_shape shape = collective_shape(call);
    return shape != COLLECTIVE_LOOSE && shape != COLLECTIVE_PARTNERS;
}

static struct dispute compare_calls(const struct collective_call *a,
                                    const struct collective_call *b)
{
    if (!are_one_call(a->name, b->name))
        return (struct dispute){.cause = CAUSE_COLLECTIVE_MISMATCH};
    if (a->root >= 0 && b->root >= 0 && a->root != b->root)
        return (struct dispute){.cause = CAUSE_ROOT_MISMATCH};
    if (a->bytes >= 0 && b->bytes >= 0 && a->bytes != b->bytes && has_one_size(a->name))
        return (struct dispute){.cause = CAUSE_COLLECTIVE_MISMATCH, .in_size_only = true};
    return (struct dispute){0};
}

/* Programs get away with sizes that differ, so any other dispute is the likelier to hang them. */
static bool is_more_telling(struct dispute dispute, struct dispute other)
{
    if (!dispute.cause || !other.cause)
        return dispute.cause;
    if (dispute.in_size_only != other.in_size_only)
        return other.in_size_only;
    return dispute.in_size_only ? dispute.sequence > other.sequence
                                : dispute.sequence < other.sequence;
}

/* What the members did at one place in the order. */
struct slot {
    uint64_t sequence;
    struct collective_call first; /* which the others' calls are compared with */
    struct dispute dispute;
    size_t calls;
    uint64_t balance;
    int64_t volume;
};

static void add_call(struct slot *places, const struct snapshot_collective *past,
                     const struct collective_call *call)
{
    struct slot *place = &places[past->sequence % COMPARED_PLACES];
    if (place->sequence == 0)
        *place = (struct slot){.sequence = past->sequence, .first = *call};
    if (place->sequence != past->sequence)
        return;
    struct dispute dispute = compare_calls(&place->first, call);
    if (is_more_telling(dispute, place->dispute))
        place->dispute = dispute;
    place->calls++;
    place->balance += past->balance;
    place->volume = MAX(place->volume, call->volume);
}

static struct dispute find_dispute(const struct slot *places, size_t members)
{
    const struct dispute imbalance = {
        .cause = CAUSE_COLLECTIVE_MISMATCH, .in_size_only = true, .in_counts = true};
    struct dispute found = {0};
    for (const struct slot *place = places; place < places + COMPARED_PLACES; place++) {
        struct dispute dispute = place->dispute;
        if (!dispute.cause && place->calls == members && place->balance)
            dispute = imbalance;
        dispute.sequence = place->sequence;
        dispute.volume = place->volume;
        if (is_more_telling(dispute, found))
            found = dispute;
    }
    return found;
}

static void take_seat(struct assembly *assembly, const struct job *job, int rank,
                      struct slot *places)
{
    const struct member *member = job_member(job, rank);
    struct seat seat = {.rank = rank, .comm = member_find_comm(member, assembly->key)};
    const struct snapshot_comm *comm = member_comm(member, seat.comm);
    seat.started = comm ? comm->collectives : 0;

    const struct snapshot_collective *past;
    for (uint32_t row = 1; comm && (past = member_collective(member, row)); row++) {
        if (past->comm != seat.comm || past->sequence == 0)
            continue;
        struct collective_call call = past_call(member, rank, past);
        if (comm->remote_ranges) /* each group has its own size */
            call.bytes = -1;
        add_call(places, past, &call);
    }
    buffer_append(&assembly->seats, &seat, sizeof(seat));
}

int assembly_init(struct assembly *assembly, const struct job *job, int rank, uint32_t comm)
{
    *assembly = (struct assembly){.key = member_comm_key(job_member(job, rank), comm)};
    struct ranks members = {0};
    assembly->whole = assembly->key && job_comm_ranks(job, rank, comm, COMM_EVERYONE, &members);

    struct slot places[COMPARED_PLACES] = {0};
    const struct rank_range *ranges;
    size_t count = assembly->whole ? ranks_ranges(&members, &ranges) : 0;
    for (size_t i = 0; i < count; i++)
        for (int member = ranges[i].first; member <= ranges[i].last; member++)
            take_seat(assembly, job, member, places);
    assembly->dispute = find_dispute(places, ranks_count(&members));
    int error = buffer_error(&members.ranges) ?: buffer_error(&assembly->seats);
    ranks_free(&members);
    return error;
}

void assembly_free(struct assembly *assembly)
{
    buffer_free(&assembly->seats);
}

void assembly_absent(const struct assembly *assembly, uint64_t sequence, struct ranks *absent)
{
    const struct seat *seats = BUFFER_ITEMS(&assembly->seats, struct seat);
    for (size_t i = 0; i < BUFFER_COUNT(&assembly->seats, struct seat); i++)
        if (seats[i].started < sequence)
            ranks_add(absent, seats[i].rank);
}

const struct snapshot_collective *collectives_find_stray(const struct job *job, int absent,
                                                         int waiter, uint64_t key, const char *call)
{
    const struct member *member = job_member(job, absent), *other = job_member(job, waiter);
    uint32_t row = snapshot_count(&member->seen.snapshot, SNAPSHOT_COLLECTIVES);
    const struct snapshot_collective *past;
    while ((past = member_collective(member, row)) &&
           !are_one_call(member_text(member, past->call), call))
        row--;
    if (!past)
        return NULL;
    uint64_t stray_key = member_comm_key(member, past->comm);
    const struct snapshot_comm *comm = member_comm(other, member_find_comm(other, stray_key));
    return comm && stray_key != key && comm->collectives < past->sequence ? past : NULL;
}

/*
 * In a reduction or a gather all but the root leave at once, however early they were. Among
 * partners, a slow rank's delay has spread to all the others within a few steps.
 */
static bool tells_arrival(const struct member *member, const struct snapshot_collective *past)
{
    const char *call = member_text(member, past->call);
    enum collective_shape shape = collective_shape(call);
    return past->duration >= 0 && (shape == COLLECTIVE_ALL || shape == COLLECTIVE_FROM_ROOT ||
                                   shape == COLLECTIVE_PARTNERS);
}

void collectives_list_arrivals(const struct job *job, struct buffer *arrivals)
{
    for (int rank = 0; rank < job->size; rank++) {
        const struct member *member = job_member(job, rank);
        const struct snapshot_collective *past;
        for (uint32_t row = 1; (past = member_collective(member, row)); row++) {
            struct arrival arrival = {
                .group = member_comm_key(member, past->comm),
                .sequence = past->sequence,
                .rank = rank,
                .start = -MAX(past->age, 0),
                .duration = past->duration,
            };
            if (arrival.group && tells_arrival(member, past))
                buffer_append(arrivals, &arrival, sizeof(arrival));
        }
    }
}
