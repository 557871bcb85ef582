#include "rank/tracker/describe.h"

#include "rank/tracker/thread.h"
#include "rank/tracker/waiters.h"

static uint32_t add_ranges(struct snapshot *snapshot, const struct members *members)
{
    const struct member_run *runs = BUFFER_ITEMS(&members->runs, struct member_run);
    uint32_t count = (uint32_t)BUFFER_COUNT(&members->runs, struct member_run);
    for (uint32_t i = 0; i < count; i++)
        snapshot_add(snapshot, SNAPSHOT_RANGES, &runs[i].range);
    return count;
}

static void add_counts(struct message_counts *sum, const struct message_counts *more)
{
    sum->sent += more->sent;
    sum->received += more->received;
    sum->sent_tags += more->sent_tags;
    sum->received_tags += more->received_tags;
    sum->send_site = sum->send_site ?: more->send_site;
}

/* A shared channel is older than those that are summed in it, so it comes after them. */
static void add_channels(struct description *description, const struct comm *comm, bool brief)
{
    for (struct channel *channel = comm->channels.newest; channel; channel = channel->next) {
        struct message_counts counts = channel->counts;
        if (channel->summed_in &&
            (brief || !snapshot_has_room_for_channel(description->snapshot))) {
            add_counts(&channel->summed_in->summed, &counts);
            continue;
        }
        if (channel->summed.sent || channel->summed.received) {
            add_counts(&counts, &channel->summed);
            channel->summed = (struct message_counts){0};
        }
        if (counts.sent || counts.received)
            snapshot_add(description->snapshot, SNAPSHOT_CHANNELS,
                         &(struct snapshot_channel){
                             .comm = comm->row,
                             .peer = channel->peer,
                             .tag = channel->tag,
                             .send_site = description_site(description, counts.send_site),
                             .sent = counts.sent,
                             .received = counts.received,
                             .sent_tags = counts.sent_tags,
                             .received_tags = counts.received_tags,
                         });
    }
}

static void add_comm(struct description *description, struct comm *comm)
{
    struct snapshot *snapshot = description->snapshot;
    struct snapshot_comm row = {
        .id = comm->id,
        .collectives = comm->collectives,
        .kind = comm->kind,
        .name = snapshot_add_text(snapshot, comm_shown_name(comm)),
        .first_range = snapshot_count(snapshot, SNAPSHOT_RANGES) + 1,
    };
    row.local_ranges = add_ranges(snapshot, &comm->local);
    row.remote_ranges = add_ranges(snapshot, &comm->remote);
    comm->row = snapshot_add(snapshot, SNAPSHOT_COMMS, &row);
    comm->row_serial = description->serial;
}

static void add_history(struct description *description)
{
    uint64_t count = PEEK(history.count);
    for (uint64_t serial = count - MIN(count, HISTORY_LENGTH); serial < count; serial++) {
        struct past_collective past = history.collectives[serial % HISTORY_LENGTH];
        if (!description_is_intact(description) || !past.sequence)
            continue;
        snapshot_add(description->snapshot, SNAPSHOT_COLLECTIVES,
                     &(struct snapshot_collective){
                         .comm = description_comm(description, past.comm),
                         .call = snapshot_add_text(description->snapshot, past.start.call),
                         .site = description_site(description, past.start.site),
                         .root = past.root,
                         .sequence = past.sequence,
                         .age = description_age(description, &past.start),
                         .duration = past.ended
                                         ? ticks_between(description->scale, 0, past.blocked_ticks)
                                         : -1,
                         .bytes = past.bytes,
                         .balance = past.balance,
                         .volume = past.volume,
                         .flags = past.failed ? SNAPSHOT_FAILED : 0,
                         .datatype = snapshot_add_text(description->snapshot, past.datatype),
                     });
    }
}

/* A callback that communicates from inside the runtime's last call has not left the job. */
static bool waits_in_callback(void)
{
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct call *call = thread_innermost_call(thread);
        if (call && call->blocked ? call != thread->calls
                                  : thread->polling && PEEK(thread->streak.number))
            return true;
    }
    return false;
}

static void add_runtime(struct description *description)
{
    struct snapshot *snapshot = description->snapshot;
    struct snapshot_runtime row = {.phase = state.phase,
                                   .incomplete =
                                       state.incomplete || snapshot_omitted_requests(snapshot),
                                   .kind = runtime.kind};
    if (row.phase == SNAPSHOT_FINALIZING && waits_in_callback())
        row.phase = SNAPSHOT_WORKING;
    const struct failure *failure = state.failure;
    if (failure) {
        row.phase = failure->phase;
        row.code = failure->code;
        row.call = snapshot_add_text(snapshot, failure->start.call);
        row.site = description_site(description, failure->start.site);
        row.message = snapshot_add_text(snapshot, failure->message);
        row.time = failure->time;
    }
    snapshot_add(snapshot, SNAPSHOT_RUNTIMES, &row);
}

bool describe_state(struct snapshot *snapshot, const struct tick_scale *scale, bool brief)
{
    static uint64_t serial;
    struct description description = {
        .snapshot = snapshot, .scale = scale, .version = state_version(), .serial = ++serial};
    if (description.version % 2)
        return false;

    for (struct link *link = link_next(&comms); link != &comms; link = link_next(link)) {
        struct comm *comm = CONTAINER_OF(link, struct comm, link);
        add_comm(&description, comm);
        add_channels(&description, comm, brief);
    }
    add_history(&description);
    bool whole = waiters_describe(&description);
    add_runtime(&description);
    return whole && description_is_intact(&description);
}
