#include "export/messages.h"

#include <stdlib.h>

/* Receives that never complete are forgotten, oldest first, once there are this many. */
#define POSTED_LIMIT 8192

#define UNNUMBERED UINT64_MAX
#define ABSENT INT64_MIN

/* Whom a call addresses. A negative peer or tag is a wildcard, or no rank of the run. */
struct address {
    int64_t peer;
    int64_t tag;
    uint64_t comm;
};

/* What the arguments of an MPI line say. */
struct call {
    struct address address;
    struct address source; /* the receiving half of a send-receive */
    int64_t request;
    bool cancelled;
    struct json_span requests;
};

struct count {
    uint64_t channel;
    uint64_t sent, received;
};

/* An item of `calls` or of `persistent`. */
struct operation {
    uint64_t key;
    struct address address;
    bool sends, receives;
};

struct posted {
    int64_t request;
    struct address address;
    uint64_t number; /* given early if a later receive overtakes it */
};

static struct call parse_call(struct json_span args)
{
    struct call call = {{ABSENT, ABSENT, 0}, {ABSENT, ABSENT, 0}, .request = ABSENT};
    struct json_member member;
    for (struct json_walk walk = json_walk_object(args); json_next_member(&walk, &member);) {
        struct json_span key = member.key, value = member.value;
        if (json_equals(key, "peer"))
            json_integer(value, &call.address.peer);
        else if (json_equals(key, "tag"))
            json_integer(value, &call.address.tag);
        else if (json_equals(key, "comm"))
            call.address.comm = call.source.comm = table_key(value.data, value.size, 0);
        else if (json_equals(key, "source"))
            json_integer(value, &call.source.peer);
        else if (json_equals(key, "recv_tag"))
            json_integer(value, &call.source.tag);
        else if (json_equals(key, "request"))
            json_integer(value, &call.request);
        else if (json_equals(key, "requests") && json_is_string(value))
            call.requests = value;
        else if (json_equals(key, "cancelled"))
            call.cancelled = true;
    }
    return call;
}

static bool is_exact(struct address address)
{
    return address.peer >= 0 && address.peer < RANK_LIMIT && address.tag >= 0;
}

static struct count *find_count(struct messages *messages, struct address address, bool is_send)
{
    if (!is_exact(address))
        return NULL;
    int64_t ends[] = {is_send ? messages->rank : address.peer,
                      is_send ? address.peer : messages->rank, address.tag};
    uint64_t channel = table_key(ends, sizeof(ends), address.comm);
    return messages->counts.count < CHANNEL_LIMIT
               ? TABLE_ADD(&messages->counts, struct count, channel)
               : TABLE_FIND(&messages->counts, struct count, channel);
}

static void note_send(struct messages *messages, struct address to)
{
    struct count *count = find_count(messages, to, true);
    if (count) {
        struct message message = {count->channel, count->sent++, (int)to.peer, true};
        buffer_append(&messages->found, &message, sizeof(message));
    }
}

/* A receive has completed, which was posted after the first `earlier` of those still posted. */
static void note_receive(struct messages *messages, struct address from, size_t earlier,
                         uint64_t number)
{
    struct count *count = find_count(messages, from, false);
    if (!count)
        return;
    struct posted *posted = BUFFER_ITEMS(&messages->posted, struct posted);
    for (size_t i = 0; i < earlier && number == UNNUMBERED; i++)
        if (posted[i].number == UNNUMBERED && !memcmp(&posted[i].address, &from, sizeof(from)))
            posted[i].number = count->received++;
    if (number == UNNUMBERED)
        number = count->received++;
    struct message message = {count->channel, number, (int)from.peer, false};
    buffer_append(&messages->found, &message, sizeof(message));
}

static size_t posted_count(const struct messages *messages)
{
    return BUFFER_COUNT(&messages->posted, struct posted);
}

static void unpost(struct messages *messages, size_t index)
{
    struct posted *posted = BUFFER_ITEMS(&messages->posted, struct posted) + index;
    messages->posted.size -= sizeof(*posted);
    memmove(posted, posted + 1, (posted_count(messages) - index) * sizeof(*posted));
}

static void post(struct messages *messages, int64_t request, struct address from)
{
    if (posted_count(messages) == POSTED_LIMIT)
        unpost(messages, 0);
    struct posted posted = {request, from, UNNUMBERED};
    buffer_append(&messages->posted, &posted, sizeof(posted));
}

/* `from` has the sender and tag of the message that arrived. It is not exact if none did. */
static void complete(struct messages *messages, int64_t request, struct address from)
{
    const struct posted *posted = BUFFER_ITEMS(&messages->posted, struct posted);
    for (size_t i = 0; i < posted_count(messages); i++) {
        if (posted[i].request == request) {
            from.comm = posted[i].address.comm;
            note_receive(messages, from, i, posted[i].number);
            unpost(messages, i);
            return;
        }
    }
}

static uint64_t request_key(int64_t request)
{
    return table_key(&request, sizeof(request), 0);
}

static void start(struct messages *messages, int64_t request)
{
    struct operation *operation =
        TABLE_FIND(&messages->persistent, struct operation, request_key(request));
    if (operation && operation->sends)
        note_send(messages, operation->address);
    else if (operation)
        post(messages, request, operation->address);
}

/* Takes a string such as "4,5=0:7:8,6=cancelled", where a receive is REQUEST=PEER:TAG:BYTES. */
static void follow_list(struct messages *messages, struct json_span list, bool starts)
{
    const char *end = list.data + list.size;
    /* The string's closing quote stops every strtoll. */
    for (const char *next = list.data; next; next = memchr(next, ',', (size_t)(end - next))) {
        char *rest;
        int64_t request = strtoll(++next, &rest, 10);
        struct address from = {ABSENT, ABSENT, 0};
        if (starts) {
            start(messages, request);
        } else if (*rest == '=') {
            from.peer = strtoll(rest + 1, &rest, 10);
            from.tag = *rest == ':' ? strtoll(rest + 1, NULL, 10) : ABSENT;
            complete(messages, request, from);
        }
    }
}

static void follow_begin(struct messages *messages, struct json_span name, const struct call *call,
                         struct operation *blocking)
{
    bool sends = json_search(name, "send") || json_search(name, "Send");
    bool receives = json_search(name, "recv") || json_search(name, "Recv");
    struct address from = sends ? call->source : call->address;
    blocking->receives = receives && call->request == ABSENT;
    blocking->address = from;

    if (json_search(name, "MPI_Start")) {
        if (call->requests.size)
            follow_list(messages, call->requests, true);
        else
            start(messages, call->request);
    } else if (json_search(name, "_init")) {
        struct operation *operation = NULL;
        if ((sends || receives) && messages->persistent.count < CHANNEL_LIMIT)
            operation =
                TABLE_ADD(&messages->persistent, struct operation, request_key(call->request));
        if (operation)
            *operation = (struct operation){operation->key, call->address, sends, receives};
    } else {
        if (sends)
            note_send(messages, call->address);
        if (receives && call->request != ABSENT)
            post(messages, call->request, from);
    }
}

static void follow_end(struct messages *messages, const struct call *call,
                       struct operation *blocking)
{
    struct address from = call->address;
    if (blocking->receives) {
        from.comm = blocking->address.comm;
        note_receive(messages, from, posted_count(messages), UNNUMBERED);
    } else if (call->requests.size) {
        follow_list(messages, call->requests, false);
    } else if (call->request != ABSENT && (from.peer != ABSENT || call->cancelled)) {
        complete(messages, call->request, from);
    }
    blocking->receives = false;
}

static int messages_error(const struct messages *messages)
{
    bool failed = messages->counts.slots.failed || messages->calls.slots.failed ||
                  messages->persistent.slots.failed || messages->posted.failed;
    return failed ? -ENOMEM : buffer_error(&messages->found);
}

int messages_follow(struct messages *messages, const struct line *line)
{
    messages->found.size = 0;
    if (!json_equals(line->cat, "\"mpi\"") || !line->name.size)
        return 0;
    uint64_t thread = table_key(line->tid.data, line->tid.size, 0);
    struct operation *blocking = TABLE_ADD(&messages->calls, struct operation, thread);
    struct call call = parse_call(line->args);
    if (blocking && line->ph == 'B')
        follow_begin(messages, line->name, &call, blocking);
    else if (blocking && line->ph == 'E')
        follow_end(messages, &call, blocking);
    return messages_error(messages);
}

int messages_copy(struct messages *copy, const struct messages *messages)
{
    copy->rank = messages->rank;
    table_copy(&copy->counts, &messages->counts);
    table_copy(&copy->calls, &messages->calls);
    table_copy(&copy->persistent, &messages->persistent);
    buffer_append(&copy->posted, messages->posted.data, messages->posted.size);
    return messages_error(copy);
}

void messages_free(struct messages *messages)
{
    table_free(&messages->counts);
    table_free(&messages->calls);
    table_free(&messages->persistent);
    buffer_free(&messages->posted);
    buffer_free(&messages->found);
}

size_t messages_weight(const struct messages *messages)
{
    return messages->counts.slots.size + messages->calls.slots.size +
           messages->persistent.slots.size + messages->posted.size;
}
