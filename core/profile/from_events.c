#include "profile/from_events.h"

#include "base/sorted.h"
#include "formats/open_spans.h"
#include "torch_events/flight_entry.h"
#include "torch_events/kineto_event.h"
#include "torch_events/tensors.h"

/* Calls with further names and sites are summed as `other`. */
#define CALL_LIMIT 65536

#define NO_DESTINATION (-1)

enum event_role {
    EVENT_IGNORED,
    EVENT_CALL,
    EVENT_WAIT,     /* a call whose time is spent waiting for other ranks */
    EVENT_PROFILED, /* no call: it spans a time for which the profiler was on */
};

/* What one event counts as. This is all that differs by format. */
struct event_call {
    enum event_role role;
    struct json_span name; /* with no quotes, and with its escapes */
    const char *site, *function;
    int64_t bytes;   /* or BYTES_UNKNOWN */
    int destination; /* of a send: a rank or PROFILE_OTHER_PEERS; else NO_DESTINATION */
};

struct interval {
    int64_t start, end;
};

/* What the time of a span is added to. */
struct span_use {
    uint32_t call;
    enum event_role role;
};

struct peer_total {
    uint64_t key;
    struct profile_pair pair;
};

/* One pass over one rank's lines. */
struct profile_pass {
    struct profile *profile;
    enum format format;
    int rank;
    unsigned parts;
    struct event_call call;
    struct buffer name; /* the call's, as text */
    struct place place;
    struct open_spans spans; /* each with its struct span_use */
    struct table peers;
    struct buffer waits, profiled; /* of struct interval */
    struct interval extent;        /* of all that has a time */
    bool has_calls;
};

static int rank_or_other(struct json_span value)
{
    return json_rank(value) < 0 ? PROFILE_OTHER_PEERS : json_rank(value);
}

static void read_kineto(struct event_call *call, const struct line *line)
{
    struct kineto_event event = kineto_event_parse(line);
    struct json_span receiver;
    if (line->ph == 'i' || line->ph == 'I' || event.kind == KINETO_GPU_ANNOTATION)
        call->role = EVENT_IGNORED;
    else if (event.kind == KINETO_CYCLE)
        call->role = EVENT_PROFILED;
    else if (event.kind == KINETO_GLOO || event.kind == KINETO_NCCL_KERNEL)
        call->role = EVENT_WAIT;
    call->name = event.call;
    call->bytes = kineto_event_bytes(&event);
    if (kineto_event_sends(&event, &receiver))
        call->destination = rank_or_other(receiver);
}

static void read_flight_recorder(struct event_call *call, const struct line *line,
                                 struct place *place)
{
    struct flight_entry entry;
    flight_entry_parse(&entry, line->args);
    flight_entry_place(&entry, place);
    call->name = entry.call;
    call->site = place->site;
    call->function = place->function;
    call->bytes = tensors_bytes(entry.input_shapes, entry.input_types);
    bool is_rank = json_equals(entry.group_description, "default_pg") && entry.peer < RANK_LIMIT;
    if (entry.kind == ENTRY_SEND && entry.peer >= 0)
        call->destination = is_rank ? (int)entry.peer : PROFILE_OTHER_PEERS;
}

static void read_param(struct event_call *call, const struct line *line)
{
    call->bytes =
        tensor_bytes(json_find(line->args, "in_msg_size"), json_find(line->args, "dtype"));
    if (json_equals(call->name, "send") || json_equals(call->name, "isend"))
        call->destination = rank_or_other(json_find(line->args, "dst_rank"));
}

static void read_parsec(struct event_call *call, const struct line *line)
{
    bool is_send = json_equals(call->name, "MPI_DATA_PLD_SND");
    if (is_send || json_equals(call->name, "MPI_DATA_PLD_RCV"))
        json_integer(json_find(line->args, "msg_size"), &call->bytes);
    if (is_send)
        call->destination = rank_or_other(json_find(line->args, "dst"));
}

static void read_call(struct profile_pass *pass, const struct line *line)
{
    struct event_call *call = &pass->call;
    *call = (struct event_call){EVENT_CALL, json_inside(line->name), "",
                                "",         BYTES_UNKNOWN,           NO_DESTINATION};
    if (!line->ph || !strchr("XBEiI", line->ph))
        call->role = EVENT_IGNORED;
    else if (pass->format == FORMAT_KINETO)
        read_kineto(call, line);
    else if (pass->format == FORMAT_FLIGHT_RECORDER)
        read_flight_recorder(call, line, &pass->place);
    else if (pass->format == FORMAT_PARAM)
        read_param(call, line);
    else if (pass->format == FORMAT_PARSEC)
        read_parsec(call, line);
}

static int64_t interval_length(struct interval interval)
{
    int64_t length;
    if (interval.end <= interval.start)
        return 0;
    return __builtin_sub_overflow(interval.end, interval.start, &length) ? INT64_MAX : length;
}

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(((const struct interval *)left)->start, ((const struct interval *)right)->start);
}

/* Time that several threads or streams share counts once. */
static int64_t union_length(struct buffer *intervals)
{
    sorted_sort(intervals, sizeof(struct interval), compare_starts);
    uint64_t length = 0;
    int64_t covered_to = INT64_MIN;
    for (size_t i = 0; i < BUFFER_COUNT(intervals, struct interval); i++) {
        struct interval next = BUFFER_ITEMS(intervals, struct interval)[i];
        next.start = MAX(next.start, covered_to);
        length += (uint64_t)interval_length(next);
        covered_to = MAX(covered_to, next.end);
    }
    return (int64_t)MIN(length, INT64_MAX);
}

/* Returns 0, which takes no totals, where calls are not wanted. */
static uint32_t find_call(struct profile_pass *pass)
{
    struct event_call *call = &pass->call;
    if (!(pass->parts & PROFILE_CALLS) || call->role == EVENT_PROFILED)
        return 0;
    pass->name.size = 0;
    json_unescape(call->name, &pass->name);
    const char *name = buffer_string(&pass->name), *site = call->site;
    if (BUFFER_COUNT(&pass->profile->calls, struct profile_call) >= CALL_LIMIT &&
        !profile_has_call(pass->profile, name, site))
        return profile_call_number(pass->profile, "other", "", "");
    return profile_call_number(pass->profile, name, site, call->function);
}

static void add_time(struct profile_pass *pass, struct span_use use, struct interval interval)
{
    profile_add_total(pass->profile, use.call,
                      &(struct profile_total){.time = interval_length(interval)});
    if (use.role == EVENT_WAIT || use.role == EVENT_PROFILED)
        buffer_append(use.role == EVENT_WAIT ? &pass->waits : &pass->profiled, &interval,
                      sizeof(interval));
}

/*
 * PaRSEC's file has one thread after another, and an interval may end on another thread than it
 * began on, so there an E line can come before its B line. Elsewhere such a line is left out.
 */
static int pair_up(struct profile_pass *pass, const struct line *line, struct span_use use)
{
    bool is_parsec = pass->format == FORMAT_PARSEC, is_end = line->ph == 'E';
    uint64_t process = table_key(line->pid.data, line->pid.size, 0);
    int64_t thread = is_parsec ? 0 : (int64_t)table_key(line->tid.data, line->tid.size, process);
    struct open_span *other = open_spans_find(&pass->spans, line, thread);
    if (!other)
        return is_end && !is_parsec ? 0
                                    : open_spans_add(&pass->spans, line, thread, &use, sizeof(use));
    if (is_end)
        memcpy(&use, other->data, sizeof(use));
    add_time(pass, use,
             is_end ? (struct interval){other->time, line->ts}
                    : (struct interval){line->ts, other->time});
    open_spans_remove(&pass->spans, other);
    return 0;
}

/* A message of unknown size is left out, since the traffic has no way to say so. */
static void count_send(struct profile_pass *pass)
{
    const struct event_call *call = &pass->call;
    if (!(pass->parts & PROFILE_PAIRS) || call->destination == NO_DESTINATION || call->bytes < 0)
        return;
    uint64_t key = table_key(&call->destination, sizeof(call->destination), 0);
    struct peer_total *peer = TABLE_ADD(&pass->peers, struct peer_total, key);
    if (!peer)
        return;
    uint64_t bytes = peer->pair.bytes + MIN((uint64_t)call->bytes, UINT64_MAX - peer->pair.bytes);
    peer->pair =
        (struct profile_pair){pass->rank, call->destination, peer->pair.messages + 1, bytes};
}

static int take_line(char *text, size_t size, void *context)
{
    struct profile_pass *pass = context;
    struct event_call *call = &pass->call;
    struct line line;
    line_parse(&line, (struct json_span){text, size});
    read_call(pass, &line);
    if (call->role == EVENT_IGNORED)
        return 0;
    if (line.has_ts)
        pass->extent = (struct interval){MIN(pass->extent.start, line.ts),
                                         MAX(pass->extent.end, line_end(&line))};

    bool is_half = line.has_ts && (line.ph == 'B' || line.ph == 'E');
    struct span_use use = {.role = call->role};
    if (line.ph != 'E') {
        use.call = find_call(pass);
        struct profile_total total = {1, MAX(call->bytes, PROFILE_UNKNOWN),
                                      is_half || line.has_dur ? 0 : PROFILE_UNKNOWN,
                                      call->role == EVENT_WAIT};
        profile_add_total(pass->profile, use.call, &total);
        count_send(pass);
        pass->has_calls = true;
    }
    if (is_half)
        return pair_up(pass, &line, use);
    if (line.has_dur)
        add_time(pass, use, (struct interval){line.ts, line_end(&line)});
    return 0;
}

static void finish_rank(struct profile_pass *pass)
{
    for (size_t i = 0; i < BUFFER_COUNT(&pass->peers.slots, struct peer_total); i++) {
        const struct peer_total *peer = &BUFFER_ITEMS(&pass->peers.slots, struct peer_total)[i];
        if (peer->key)
            profile_add_pair(pass->profile, &peer->pair);
    }
    struct profile_rank totals = {pass->rank, PROFILE_UNKNOWN, PROFILE_UNKNOWN};
    if (pass->profiled.size)
        totals.time = union_length(&pass->profiled);
    else if (pass->extent.start <= pass->extent.end)
        totals.time = interval_length(pass->extent);
    if (pass->waits.size)
        totals.waiting = union_length(&pass->waits);
    profile_add_rank(pass->profile, &totals);
}

int profile_add_from_events(struct profile *profile, struct run *run, int rank, unsigned parts)
{
    struct profile_pass pass = {profile,
                                run->format,
                                rank,
                                parts,
                                .spans.format = run->format,
                                .extent = {INT64_MAX, INT64_MIN}};
    struct stream *lines;
    int error =
        run_lines(run, rank, RANK_CURRENT, &lines) ?: stream_each_line(lines, take_line, &pass);
    if (pass.name.failed || pass.waits.failed || pass.profiled.failed || pass.peers.slots.failed)
        error = -ENOMEM;

    /*
     * Totals cannot be taken back, so a file that is replaced meanwhile counts as far as it went.
     */
    if (pass.has_calls)
        finish_rank(&pass);
    if (error != -ENOMEM)
        error = pass.has_calls ? 0 : -ENODATA;

    open_spans_free(&pass.spans);
    table_free(&pass.peers);
    buffer_free(&pass.waits);
    buffer_free(&pass.profiled);
    buffer_free(&pass.name);
    stream_release(lines);
    return error;
}
