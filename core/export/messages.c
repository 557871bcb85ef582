#include "export/messages.h"

#include <stdlib.h>

/* Receives that never complete are forgotten, oldest first, once there are this many. */
#define POSTED_LIMIT 8192
#define SENT_LIMIT 1024

#define UNNUMBERED UINT64_MAX
#define NOT_RETURNED INT64_MAX
#define ANY (-1)

/* These stand for a request: none; a message that a probe has matched; or a blocking receive. */
#define ABSENT INT64_MIN
#define PROBED 0
#define BLOCKING(thread) (-1 - (int64_t)((thread) >> 2))

/* Whom a call addresses. A peer or tag below ANY is no rank of the run, or is absent. */
struct message_address {
    int64_t peer;
    int64_t tag;
    uint64_t comm;
};

/* What an MPI line says. */
struct message_call {
    struct message_address address;
    struct message_address source; /* the receiving half of a send-receive */
    int64_t request;
    bool cancelled, failed;
    struct json_span requests;
    struct message_thread *thread;
    int64_t time;
};

/* What a thread's current call has done so far. */
struct message_thread {
    uint64_t key;
    uint64_t send;       /* the key of the ends of its last send, or 0 */
    uint64_t last_post;  /* the order of its last receive, or 0 */
    bool blocks, probes; /* that receive ends with the call; it only matches a message */
};

struct persistent_request {
    uint64_t key;
    struct message_address address;
    bool sends, receives;
};

struct posted_receive {
    int64_t request;
    struct message_address address;
    uint64_t order;  /* among the rank's receives, from 1 */
    uint64_t number; /* given early if a later receive overtakes it */
    uint64_t thread;
    int64_t called, returned;
    bool is_cancelled; /* or at least the program has tried */
    bool is_overtaken; /* a wildcard that has a message, since a later receive got one for it */
};

struct sent_request {
    int64_t request;
    uint64_t key, number;
};

static struct message_call parse_call(struct json_span args)
{
    struct message_call call = {{ABSENT, ABSENT, 0}, {ABSENT, ABSENT, 0}, .request = ABSENT};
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
        else if (json_equals(key, "error"))
            call.failed = true;
    }
    return call;
}

static bool is_exact(struct message_address address)
{
    return address.peer >= 0 && address.peer < RANK_LIMIT && address.tag >= 0;
}

static bool accepts(struct message_address wanted, struct message_address message)
{
    return wanted.comm == message.comm && (wanted.peer == ANY || wanted.peer == message.peer) &&
           (wanted.tag == ANY || wanted.tag == message.tag);
}

static struct message_ends *find_ends(struct messages *messages, struct message_address address,
                                      bool is_send)
{
    if (!is_exact(address))
        return NULL;
    int64_t facts[] = {is_send ? messages->rank : address.peer,
                       is_send ? address.peer : messages->rank, address.tag};
    uint64_t channel = table_key(facts, sizeof(facts), address.comm);
    uint64_t key = (channel | 2) ^ is_send; /* a rank may send to itself */
    struct message_ends *ends = messages->ends.count < CHANNEL_LIMIT
                                    ? TABLE_ADD(&messages->ends, struct message_ends, key)
                                    : TABLE_FIND(&messages->ends, struct message_ends, key);
    if (ends && !ends->channel)
        *ends = (struct message_ends){key, channel, (int)address.peer, is_send,
                                      .unsure_from = UINT64_MAX};
    return ends;
}

static void mark_unsure(struct message_ends *ends, uint64_t number)
{
    if (ends)
        ends->unsure_from = MIN(ends->unsure_from, number);
}

/* Marks as unsure as many of the last numbers as receives posted after the one of that `order` can
 * have. */
static void mark_later_posts(struct message_ends *ends, uint64_t order)
{
    if (ends->order > order)
        mark_unsure(ends, ends->count - MIN(ends->count, ends->order - order));
}

static void lose(struct messages *messages, const struct posted_receive *receive)
{
    if (receive->number == UNNUMBERED)
        messages->first_lost = MIN(messages->first_lost ?: UINT64_MAX, receive->order);
}

/*
 * Two threads' calls have an order only if one returned before the other began. A rank file is in
 * order only within each thread, so a call may even belong before all that have been numbered.
 */
static uint64_t take_number(struct message_ends *ends, uint64_t thread, int64_t called,
                            int64_t returned)
{
    if (ends->count && thread != ends->thread && called < ends->returned)
        mark_unsure(ends, 0);
    ends->thread = thread;
    ends->returned = returned;
    return ends->count++;
}

static size_t sent_count(const struct messages *messages)
{
    return BUFFER_COUNT(&messages->sent, struct sent_request);
}

static void note_send(struct messages *messages, const struct message_call *call, int64_t request,
                      struct message_address to)
{
    struct message_ends *ends = find_ends(messages, to, true);
    if (!ends)
        return;
    uint64_t number = take_number(ends, call->thread->key, call->time, NOT_RETURNED);
    buffer_append(&messages->found, &(struct message){ends->channel, number, true},
                  sizeof(struct message));
    call->thread->send = ends->key;
    if (request <= 0)
        return;
    size_t slot = (size_t)(request % SENT_LIMIT);
    while (sent_count(messages) <= slot)
        if (!buffer_append(&messages->sent, &(struct sent_request){0}, sizeof(struct sent_request)))
            return;
    struct sent_request *sent = BUFFER_ITEMS(&messages->sent, struct sent_request);
    sent[slot] = (struct sent_request){request, ends->key, number};
}

static void number_receive(struct message_ends *ends, struct posted_receive *receive)
{
    mark_later_posts(ends, receive->order);
    ends->order = MAX(ends->order, receive->order);
    receive->number = take_number(ends, receive->thread, receive->called, receive->returned);
}

static size_t posted_count(const struct messages *messages)
{
    return BUFFER_COUNT(&messages->posted, struct posted_receive);
}

static struct posted_receive *first_posted(const struct messages *messages)
{
    return BUFFER_ITEMS(&messages->posted, struct posted_receive);
}

static struct posted_receive *find_posted(const struct messages *messages, int64_t request)
{
    for (size_t i = 0; i < posted_count(messages); i++)
        if (first_posted(messages)[i].request == request)
            return first_posted(messages) + i;
    return NULL;
}

static void unpost(struct messages *messages, struct posted_receive *receive)
{
    messages->posted.size -= sizeof(*receive);
    size_t later = posted_count(messages) - (size_t)(receive - first_posted(messages));
    memmove(receive, receive + 1, later * sizeof(*receive));
}

static void post(struct messages *messages, const struct message_call *call, int64_t request,
                 struct message_address from)
{
    if (from.peer < ANY || from.tag < ANY)
        return;
    if (posted_count(messages) == POSTED_LIMIT) {
        lose(messages, first_posted(messages));
        unpost(messages, first_posted(messages));
    }
    call->thread->last_post = ++messages->posts;
    struct posted_receive receive = {
        request,           from,       messages->posts,         UNNUMBERED,
        call->thread->key, call->time, .returned = NOT_RETURNED};
    buffer_append(&messages->posted, &receive, sizeof(receive));
}

/* MPI_Mrecv takes over the place of its probe. The lines do not say which, if several are alike. */
static void adopt_probed(struct messages *messages, int64_t request, struct message_address from)
{
    size_t alike = 0;
    for (size_t i = 0; i < posted_count(messages); i++) {
        struct posted_receive *each = first_posted(messages) + i;
        if (each->request == PROBED && accepts(each->address, from) && !alike++)
            each->request = request;
    }
    if (alike != 1)
        mark_unsure(find_ends(messages, from, false), 0);
}

/* Every earlier receive that would have accepted the message must have got another before it. */
static void number_overtaken(struct messages *messages, const struct posted_receive *receive,
                             struct message_ends *ends)
{
    for (struct posted_receive *each = first_posted(messages); each < receive; each++) {
        if (each->number != UNNUMBERED || !accepts(each->address, receive->address))
            continue;
        if (each->is_cancelled)
            mark_unsure(ends, ends->count);
        if (is_exact(each->address))
            number_receive(ends, each);
        else
            each->is_overtaken = true;
    }
}

/* `from` has the sender and tag of the message that arrived. It is not exact if none did. */
static void complete(struct messages *messages, int64_t request, struct message_address from)
{
    struct posted_receive *receive = find_posted(messages, request);
    if (!receive)
        return;
    from.comm = receive->address.comm;
    receive->address = from;
    struct message_ends *ends = find_ends(messages, from, false);
    if (ends && receive->number == UNNUMBERED) {
        number_overtaken(messages, receive, ends);
        number_receive(ends, receive);
    }
    if (ends)
        buffer_append(&messages->found, &(struct message){ends->channel, receive->number, false},
                      sizeof(struct message));
    unpost(messages, receive);
}

static void cancel(struct messages *messages, int64_t request)
{
    struct posted_receive *receive = find_posted(messages, request);
    if (receive)
        receive->is_cancelled = true;
    size_t slot = (size_t)(request % SENT_LIMIT);
    if (request <= 0 || slot >= sent_count(messages))
        return;
    const struct sent_request *send = BUFFER_ITEMS(&messages->sent, struct sent_request) + slot;
    if (send->request == request)
        mark_unsure(TABLE_FIND(&messages->ends, struct message_ends, send->key), send->number);
    else if (send->request && !receive)
        messages->lacks_sends = true;
}

static uint64_t request_key(int64_t request)
{
    return table_key(&request, sizeof(request), 0);
}

static void start(struct messages *messages, const struct message_call *call, int64_t request)
{
    struct persistent_request *known =
        TABLE_FIND(&messages->persistent, struct persistent_request, request_key(request));
    if (!known) {
        messages->lacks_sends = true;
        messages->first_lost = messages->first_lost ?: ++messages->posts;
    } else if (known->sends) {
        note_send(messages, call, request, known->address);
    } else if (known->receives) {
        post(messages, call, request, known->address);
    }
}

/* Takes a string such as "4,5=0:7:8,6=cancelled", where a receive is REQUEST=PEER:TAG:BYTES. */
static void follow_list(struct messages *messages, const struct message_call *call, bool starts)
{
    const char *end = call->requests.data + call->requests.size;
    /* The string's closing quote stops every strtoll. */
    for (const char *next = call->requests.data; next;
         next = memchr(next, ',', (size_t)(end - next))) {
        char *rest;
        int64_t request = strtoll(++next, &rest, 10);
        struct message_address from = {ABSENT, ABSENT, 0};
        if (starts && rest > next) {
            start(messages, call, request);
        } else if (*rest == '=') {
            from.peer = strtoll(rest + 1, &rest, 10);
            from.tag = *rest == ':' ? strtoll(rest + 1, NULL, 10) : ABSENT;
            complete(messages, request, from);
        }
    }
}

static void follow_begin(struct messages *messages, struct json_span name,
                         const struct message_call *call)
{
    struct message_thread *thread = call->thread;
    bool sends = json_search(name, "send") || json_search(name, "Send");
    bool receives = json_search(name, "recv") || json_search(name, "Recv");
    bool probes = json_starts(name, "\"MPI_Mprobe") || json_starts(name, "\"MPI_Improbe");
    bool blocks = probes || (receives && call->request == ABSENT);
    int64_t request = blocks ? BLOCKING(thread->key) : call->request;
    *thread = (struct message_thread){thread->key, .blocks = blocks, .probes = probes};

    if (json_starts(name, "\"MPI_Start")) {
        if (call->requests.size)
            follow_list(messages, call, true);
        else if (call->request != ABSENT)
            start(messages, call, call->request);
    } else if (json_search(name, "_init")) {
        struct persistent_request *known = NULL;
        if (messages->persistent.count < CHANNEL_LIMIT)
            known = TABLE_ADD(&messages->persistent, struct persistent_request,
                              request_key(call->request));
        if (known)
            *known = (struct persistent_request){known->key, call->address, sends, receives};
    } else if (json_starts(name, "\"MPI_Cancel")) {
        cancel(messages, call->request);
    } else if (json_starts(name, "\"MPI_Mrecv") || json_starts(name, "\"MPI_Imrecv")) {
        adopt_probed(messages, request, call->address);
    } else {
        if (sends)
            note_send(messages, call, call->request, call->address);
        if (receives || probes)
            post(messages, call, request, sends ? call->source : call->address);
    }
}

/* A call that failed may or may not have sent or taken its message. */
static void note_return(struct messages *messages, const struct message_call *call)
{
    const struct message_thread *thread = call->thread;
    struct message_ends *sends =
        thread->send ? TABLE_FIND(&messages->ends, struct message_ends, thread->send) : NULL;
    if (sends && sends->thread == thread->key)
        sends->returned = call->time;
    if (sends && call->failed)
        mark_unsure(sends, sends->count - 1);

    for (size_t i = thread->last_post ? posted_count(messages) : 0; i--;) {
        struct posted_receive *receive = first_posted(messages) + i;
        if (receive->order != thread->last_post)
            continue;
        receive->returned = call->time;
        if (call->failed)
            lose(messages, receive);
        if (thread->probes && is_exact(call->address)) {
            receive->request = PROBED;
            receive->address.peer = call->address.peer;
            receive->address.tag = call->address.tag;
        }
        break;
    }
}

static void follow_end(struct messages *messages, const struct message_call *call)
{
    struct message_thread *thread = call->thread;
    note_return(messages, call);
    if (thread->blocks)
        complete(messages, BLOCKING(thread->key), call->address);
    else if (call->requests.size)
        follow_list(messages, call, false);
    else if (call->request != ABSENT && (call->address.peer != ABSENT || call->cancelled))
        complete(messages, call->request, call->address);
    *thread = (struct message_thread){.key = thread->key};
}

static int messages_error(const struct messages *messages)
{
    bool failed = messages->ends.slots.failed || messages->threads.slots.failed ||
                  messages->persistent.slots.failed || messages->posted.failed ||
                  messages->sent.failed;
    return failed ? -ENOMEM : buffer_error(&messages->found);
}

int messages_follow(struct messages *messages, const struct line *line)
{
    messages->found.size = 0;
    if (!json_equals(line->cat, "\"mpi\"") || !line->name.size)
        return 0;
    struct message_call call = parse_call(line->args);
    call.time = line->ts;
    call.thread = TABLE_ADD(&messages->threads, struct message_thread,
                            table_key(line->tid.data, line->tid.size, 0));
    if (call.thread && line->ph == 'B')
        follow_begin(messages, line->name, &call);
    else if (call.thread && line->ph == 'E')
        follow_end(messages, &call);
    return messages_error(messages);
}

void messages_finish(struct messages *messages)
{
    for (size_t i = 0; i < posted_count(messages); i++)
        if (first_posted(messages)[i].is_overtaken)
            lose(messages, first_posted(messages) + i);
    for (size_t i = 0; i < BUFFER_COUNT(&messages->ends.slots, struct message_ends); i++) {
        struct message_ends *ends = BUFFER_ITEMS(&messages->ends.slots, struct message_ends) + i;
        if (ends->is_send && messages->lacks_sends)
            mark_unsure(ends, 0);
        if (messages->first_lost)
            mark_later_posts(ends, messages->first_lost);
    }
}

int messages_copy(struct messages *copy, const struct messages *messages)
{
    *copy = (struct messages){.rank = messages->rank,
                              .posts = messages->posts,
                              .first_lost = messages->first_lost,
                              .lacks_sends = messages->lacks_sends};
    table_copy(&copy->ends, &messages->ends);
    table_copy(&copy->threads, &messages->threads);
    table_copy(&copy->persistent, &messages->persistent);
    buffer_append(&copy->posted, messages->posted.data, messages->posted.size);
    buffer_append(&copy->sent, messages->sent.data, messages->sent.size);
    return messages_error(copy);
}

void messages_free(struct messages *messages)
{
    table_free(&messages->ends);
    table_free(&messages->threads);
    table_free(&messages->persistent);
    buffer_free(&messages->posted);
    buffer_free(&messages->sent);
    buffer_free(&messages->found);
}

size_t messages_weight(const struct messages *messages)
{
    return messages->ends.slots.size + messages->threads.slots.size +
           messages->persistent.slots.size + messages->posted.size + messages->sent.size;
}
