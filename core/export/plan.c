#include "export/plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "formats/native/native.h"
#include "json/write.h"

/*
 * Kineto counts from the start of the quarter year, so ranks agree on a base without conferring,
 * and a reader's doubles keep their nanoseconds. Other formats are given the same base.
 */
#define KINETO_BASE_INTERVAL (7889238 * SECOND)

/* Which of a channel's sends belongs to which receive. */
enum alignment {
    ALIGNED_AT_START,
    ALIGNED_AT_END, /* the first ones have expired, but both ranks ran to their end */
    NOT_ALIGNED,
};

struct plan_channel {
    uint64_t key;
    uint64_t sent, received;
    uint64_t unsure_from; /* the first number that may be wrong at either end, or UINT64_MAX */
    uint64_t first_arrow;
    int sender, receiver;
};

static int compare_rank(const void *rank, const void *planned)
{
    return *(const int *)rank - ((const struct planned_rank *)planned)->input.rank;
}

static const struct planned_rank *find_rank(const struct plan *plan, int rank)
{
    return bsearch(&rank, plan->ranks.data, BUFFER_COUNT(&plan->ranks, struct planned_rank),
                   sizeof(struct planned_rank), compare_rank);
}

static enum alignment channel_alignment(const struct plan *plan, const struct plan_channel *channel)
{
    const struct planned_rank *from = find_rank(plan, channel->sender);
    const struct planned_rank *to = find_rank(plan, channel->receiver);
    if (!from || !to || from->dropped || to->dropped)
        return NOT_ALIGNED;
    if (!from->expired && !to->expired)
        return ALIGNED_AT_START;
    bool is_sure = channel->unsure_from == UINT64_MAX;
    return from->complete && to->complete && is_sure ? ALIGNED_AT_END : NOT_ALIGNED;
}

uint64_t plan_arrow(const struct plan *plan, const struct message *message)
{
    const struct plan_channel *channel =
        TABLE_FIND(&plan->channels, struct plan_channel, message->channel);
    enum alignment alignment = channel ? channel_alignment(plan, channel) : NOT_ALIGNED;
    if (alignment == NOT_ALIGNED)
        return 0;
    uint64_t arrows = MIN(channel->sent, channel->received);
    uint64_t ends = message->is_send ? channel->sent : channel->received;
    uint64_t first = alignment == ALIGNED_AT_END ? ends - arrows : 0;
    if (message->number < first || message->number >= MIN(first + arrows, channel->unsure_from))
        return 0;
    return channel->first_arrow + message->number - first;
}

static void add_ends(struct plan *plan, int rank, const struct message_ends *ends)
{
    struct plan_channel *channel = TABLE_FIND(&plan->channels, struct plan_channel, ends->channel);
    if (!channel && plan->channels.count < CHANNEL_LIMIT &&
        (channel = TABLE_ADD(&plan->channels, struct plan_channel, ends->channel)))
        channel->unsure_from = UINT64_MAX;
    if (!channel)
        return;
    channel->sender = ends->is_send ? rank : ends->peer;
    channel->receiver = ends->is_send ? ends->peer : rank;
    *(ends->is_send ? &channel->sent : &channel->received) = ends->count;
    channel->unsure_from = MIN(channel->unsure_from, ends->unsure_from);
}

/* Calls at trace level 0 leave no line, and no mark of where they were. */
static bool has_been_untraced(struct run *run, int rank)
{
    struct observation seen;
    struct snapshot snapshot = {0};
    native_observe(run, rank, &seen, &snapshot, NULL);
    const struct snapshot_times *times = snapshot_row(&snapshot, SNAPSHOT_TIMES, 1);
    bool untraced = times && times->untimed > 0;
    snapshot_free(&snapshot);
    return untraced;
}

static void add_messages(struct plan *plan, struct planned_rank *rank, struct messages *messages)
{
    messages_finish(messages);
    const struct buffer *slots = &messages->ends.slots;
    for (size_t i = 0; i < BUFFER_COUNT(slots, struct message_ends); i++)
        if (BUFFER_ITEMS(slots, struct message_ends)[i].key)
            add_ends(plan, messages->rank, BUFFER_ITEMS(slots, struct message_ends) + i);
    rank->dropped |= messages->ends.count && has_been_untraced(plan->run, messages->rank);
}

static void number_arrows(struct plan *plan)
{
    uint64_t next = 1;
    for (size_t i = 0; i < BUFFER_COUNT(&plan->channels.slots, struct plan_channel); i++) {
        struct plan_channel *channel = BUFFER_ITEMS(&plan->channels.slots, struct plan_channel) + i;
        channel->first_arrow = next;
        next += MIN(channel->sent, channel->received);
    }
}

static void note_times(struct plan *plan, struct planned_rank *rank, const struct line *line)
{
    if (!line->has_ts || line->ph == 'M')
        return;
    rank->first_time = MIN(rank->first_time, line->ts);
    plan->first_time = plan->timed ? MIN(plan->first_time, line->ts) : line->ts;
    plan->last_time = plan->timed ? MAX(plan->last_time, line_end(line)) : line_end(line);
    plan->timed = true;
}

/* Reads all of a rank's lines, for its times, its messages and where its threads' lines start. */
static int read_through(struct plan *plan, struct planned_rank *rank)
{
    bool has_arrows = plan->kind == EXPORT_TIMELINE && plan->run->format == FORMAT_RANKFS;
    bool has_breaks = plan->run->format == FORMAT_PARSEC;
    struct messages messages = {.rank = rank->input.rank};
    struct rank_reader reader = {0};
    struct line line;
    int64_t thread = 0, last_thread = 0;
    int result = rank_reader_open(&reader, &rank->input);

    while (result >= 0 && (result = rank_reader_next(&reader, &line)) > 0) {
        note_times(plan, rank, &line);
        rank->dropped |= has_arrows && reader.offset && line_is_gap(&line);
        if (has_breaks && json_integer(line.tid, &thread) && thread != last_thread)
            buffer_append(&rank->input.breaks, &reader.offset, sizeof(reader.offset));
        last_thread = thread;
        if (has_arrows)
            result = messages_follow(&messages, &line);
    }
    add_messages(plan, rank, &messages);
    rank_reader_close(&reader);
    messages_free(&messages);
    return rank->input.breaks.failed || plan->channels.slots.failed ? -ENOMEM : result;
}

/* A header that cannot be read counts as empty, as lines do. */
static int read_header(struct run *run, int rank, struct buffer *header)
{
    if (run_header(run, rank, header))
        header->size = 0;
    return buffer_error(header);
}

static int add_rank(struct plan *plan, int number)
{
    struct planned_rank *rank = (void *)buffer_reserve(&plan->ranks, sizeof(*rank));
    if (!rank)
        return -ENOMEM;
    plan->ranks.size += sizeof(*rank);

    /* The state is taken first: lines that are taken after `complete` are all there are. */
    struct rank_status status;
    run_status(plan->run, number, &status);
    *rank = (struct planned_rank){.complete = status.state == RANK_COMPLETE,
                                  .expired = status.expired > 0,
                                  .dropped = status.dropped > 0,
                                  .first_time = INT64_MAX};
    rank_input_take(&rank->input, plan->run, number, rank_state_is_live(status.state));
    plan->modified = MAX(plan->modified, rank->input.modified);
    if (*status.host)
        json_write_text(&rank->host, NULL, status.host);

    struct buffer header = {0};
    int error = plan->run->format == FORMAT_PARSEC ? read_header(plan->run, number, &header) : 0;
    json_put(&rank->threads, json_find(json_in_buffer(&header), "threads"));
    buffer_free(&header);
    return rank->host.failed || rank->threads.failed ? -ENOMEM : error;
}

int plan_timeline(struct plan *plan, struct run *run)
{
    *plan = (struct plan){.kind = EXPORT_TIMELINE, .run = run_hold(run)};
    struct buffer numbers = {0};
    int size = run_ranks(run, &numbers);
    int error = MIN(size, 0);
    size_t count = BUFFER_COUNT(&numbers, int);

    /* All are taken before any is read, so that a live job's ranks end at nearly one moment. */
    for (size_t i = 0; i < count && !error; i++)
        error = add_rank(plan, BUFFER_ITEMS(&numbers, int)[i]);
    for (size_t i = 0; i < count && !error; i++)
        error = read_through(plan, BUFFER_ITEMS(&plan->ranks, struct planned_rank) + i);
    buffer_free(&numbers);
    number_arrows(plan);
    plan->base = plan->first_time;

    struct buffer *out = &plan->preamble;
    json_begin_object(out, NULL);
    json_begin_object(out, "otherData");
    json_write_text(out, "run", run->name);
    json_write_text(out, "format", format_name(run->format));
    json_write_boolean(out, "timed", plan->timed);
    buffer_puts(out, "},\n");
    json_write_integer(out, "baseTimeNanoseconds", plan->base);
    buffer_puts(out, ",\n");
    json_begin_array(out, "traceEvents");
    return error ? error : buffer_error(out);
}

static void put_member(struct buffer *out, const char *before, const struct json_member *member)
{
    buffer_printf(out, "%s\"", before);
    json_put(out, member->key);
    buffer_puts(out, "\": ");
    json_put(out, member->value);
}

/* Holistic Trace Analysis takes the first `"rank": N` in the text, with that space, as the rank. */
static void put_distributed_info(struct buffer *out, struct json_span source, int rank, int size)
{
    buffer_printf(out, "\"distributedInfo\": {\"rank\": %d", rank);
    if (size > 0 && !json_find(source, "world_size").size)
        buffer_printf(out, ", \"world_size\": %d", size);
    struct json_member member;
    for (struct json_walk walk = json_walk_object(source); json_next_member(&walk, &member);)
        if (!json_equals(member.key, "rank"))
            put_member(out, ", ", &member);
    buffer_putc(out, '}');
}

static void put_kineto_preamble(struct plan *plan, struct json_span header, int rank, int size)
{
    struct buffer *out = &plan->preamble;
    bool has_base = plan_is_round_trip(plan);
    buffer_puts(out, json_find(header, "schemaVersion").size ? "{" : "{\"schemaVersion\": 1,\n");
    put_distributed_info(out, json_find(header, "distributedInfo"), rank, size);
    if (!has_base)
        buffer_printf(out, ",\n\"baseTimeNanoseconds\": %" PRId64, plan->base);

    struct json_member member;
    for (struct json_walk walk = json_walk_object(header); json_next_member(&walk, &member);)
        if (!json_equals(member.key, "distributedInfo") &&
            !json_equals(member.key, "traceEvents") &&
            (has_base || !json_equals(member.key, "baseTimeNanoseconds")))
            put_member(out, ",\n", &member);
    buffer_puts(out, ",\n\"traceEvents\": [");
}

int plan_kineto(struct plan *plan, struct run *run, int rank)
{
    *plan = (struct plan){.kind = EXPORT_KINETO, .run = run_hold(run)};
    struct buffer numbers = {0}, header = {0};
    int size = run_ranks(run, &numbers);
    int error = size < 0 ? size : add_rank(plan, rank);
    struct planned_rank *planned = BUFFER_ITEMS(&plan->ranks, struct planned_rank);
    if (!error && !planned->input.parts[0] && !planned->input.parts[1])
        error = -ENOENT;
    if (!error)
        error = read_header(run, rank, &header);

    if (!error && plan_is_round_trip(plan)) {
        json_scaled(json_find(json_in_buffer(&header), "baseTimeNanoseconds"), 0, &plan->base);
    } else if (!error) {
        error = read_through(plan, planned);
        plan->base = plan->first_time - plan->first_time % KINETO_BASE_INTERVAL;
    }
    put_kineto_preamble(plan, json_in_buffer(&header), rank, size);
    buffer_free(&numbers);
    buffer_free(&header);
    return error ? error : buffer_error(&plan->preamble);
}

int plan_pin(struct plan *plan)
{
    int error = 0;
    for (size_t i = 0; !error && i < BUFFER_COUNT(&plan->ranks, struct planned_rank); i++)
        error = rank_input_pin(&BUFFER_ITEMS(&plan->ranks, struct planned_rank)[i].input);
    return error;
}

void plan_unpin(struct plan *plan)
{
    for (size_t i = 0; i < BUFFER_COUNT(&plan->ranks, struct planned_rank); i++)
        rank_input_unpin(&BUFFER_ITEMS(&plan->ranks, struct planned_rank)[i].input);
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < BUFFER_COUNT(&plan->ranks, struct planned_rank); i++) {
        struct planned_rank *rank = BUFFER_ITEMS(&plan->ranks, struct planned_rank) + i;
        rank_input_free(&rank->input);
        buffer_free(&rank->host);
        buffer_free(&rank->threads);
    }
    buffer_free(&plan->ranks);
    buffer_free(&plan->preamble);
    table_free(&plan->channels);
    run_release(plan->run);
}

bool plan_is_round_trip(const struct plan *plan)
{
    return plan->kind == EXPORT_KINETO && plan->run->format == FORMAT_KINETO;
}
