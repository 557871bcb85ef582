#include "diagnosis/traffic.h"

#include "base/sorted.h"

/* One side's count of one channel. The first fields are a backlog's. */
struct entry {
    struct backlog key;
    uint64_t count;   /* sent; or received, negated */
    uint32_t tag_sum; /* of those messages, likewise */
};

struct slice {
    struct backlog *first, *end;
};

static int compare_pairs(const void *left, const void *right)
{
    const struct backlog *a = left, *b = right;
    return COMPARE(a->receiver, b->receiver) ?: COMPARE(a->sender, b->sender);
}

static int compare_links(const void *left, const void *right)
{
    const struct backlog *a = left, *b = right;
    return compare_pairs(a, b) ?: COMPARE(a->comm, b->comm);
}

static int compare_backlogs(const void *left, const void *right)
{
    const struct backlog *a = left, *b = right;
    return compare_links(a, b) ?: COMPARE(a->tag, b->tag);
}

static bool is_receive(const struct snapshot_request *request)
{
    return request->kind == SNAPSHOT_RECEIVE || request->kind == SNAPSHOT_PROBE;
}

/* Marks the ranks whose messages matter. In most hangs they are few. */
static void mark_receivers(const struct job *job, bool *marks)
{
    for (int rank = 0; rank < job->size; rank++) {
        const struct snapshot_request *request;
        for (uint32_t row = 1; (request = member_request(job_member(job, rank), row)); row++) {
            if (is_receive(request))
                marks[rank] = true;
            else if (request->kind == SNAPSHOT_SEND && job_has_rank(job, request->peer))
                marks[request->peer] = true;
        }
    }
}

static void list_entries(const struct job *job, int rank, const bool *marks, struct buffer *entries)
{
    const struct member *member = job_member(job, rank);
    const struct snapshot_channel *channel;
    for (uint32_t row = 1; (channel = member_channel(member, row)); row++) {
        uint64_t comm = member_comm_key(member, channel->comm);
        if (!comm || !job_has_rank(job, channel->peer))
            continue;
        bool shared = channel->tag < 0;
        int tag = shared ? SNAPSHOT_UNKNOWN : channel->tag;
        struct entry sent = {
            .key = {channel->peer, rank, comm, tag, .channel = channel},
            .count = channel->sent,
            .tag_sum = shared ? channel->sent_tags : (uint32_t)tag * (uint32_t)channel->sent,
        };
        struct entry received = {
            .key = {rank, channel->peer, comm, tag, .channel = NULL},
            .count = -channel->received,
            .tag_sum =
                -(shared ? channel->received_tags : (uint32_t)tag * (uint32_t)channel->received),
        };
        if (channel->sent && marks[channel->peer])
            buffer_append(entries, &sent, sizeof(sent));
        if (channel->received && marks[rank])
            buffer_append(entries, &received, sizeof(received));
    }
}

/*
 * Sums the entries from `first` that make one backlog, and returns the next. Where either side has
 * stopped telling tags apart, that is all the entries between the two on one communicator.
 */
static const struct entry *add_backlog(const struct job *job, struct buffer *backlogs,
                                       const struct entry *first, const struct entry *end)
{
    bool shared = first->key.tag == SNAPSHOT_UNKNOWN;
    sorted_order *order = shared ? compare_links : compare_backlogs;
    struct entry sum = {.key = first->key};
    const struct entry *entry = first;
    for (; entry < end && !order(first, entry); entry++) {
        sum.count += entry->count;
        sum.tag_sum += entry->tag_sum;
        sum.key.channel = sum.key.channel ?: entry->key.channel;
    }
    sum.key.unclaimed = (int64_t)sum.count;
    if (shared && sum.count == 1 && sum.tag_sum <= INT32_MAX)
        sum.key.tag = (int)sum.tag_sum;
    if (sum.key.unclaimed > 0 && sum.key.channel) {
        sum.key.on_window =
            member_comm_is_window(job_member(job, sum.key.sender), sum.key.channel->comm);
        buffer_append(backlogs, &sum.key, sizeof(sum.key));
    }
    return entry;
}

static int find_backlogs(struct traffic *traffic, const struct job *job)
{
    bool *marks = calloc((size_t)job->size + 1, sizeof(*marks));
    if (!marks)
        return -ENOMEM;
    mark_receivers(job, marks);
    struct buffer entries = {0};
    for (int rank = 0; rank < job->size; rank++)
        list_entries(job, rank, marks, &entries);
    free(marks);

    sorted_sort(&entries, sizeof(struct entry), compare_backlogs);
    const struct entry *entry = BUFFER_ITEMS(&entries, struct entry);
    const struct entry *end = entry ? entry + BUFFER_COUNT(&entries, struct entry) : NULL;
    while (entry != end)
        entry = add_backlog(job, &traffic->backlogs, entry, end);
    int error = buffer_error(&entries) ?: buffer_error(&traffic->backlogs);
    buffer_free(&entries);
    return error;
}

/* The backlogs from `sender`, which may be SNAPSHOT_ANY, to `receiver`. */
static struct slice find_slice(const struct traffic *traffic, int receiver, int sender)
{
    struct backlog *all = BUFFER_ITEMS(&traffic->backlogs, struct backlog);
    if (!all)
        return (struct slice){0};
    struct backlog from = {.receiver = receiver, .sender = sender};
    struct backlog to = {.receiver = receiver, .sender = sender < 0 ? RANK_LIMIT : sender + 1};
    return (struct slice){
        all + sorted_find(&traffic->backlogs, sizeof(from), &from, compare_pairs),
        all + sorted_find(&traffic->backlogs, sizeof(to), &to, compare_pairs),
    };
}

static bool tag_may_fit(const struct backlog *backlog, int tag)
{
    return tag < 0 || backlog->tag < 0 || backlog->tag == tag;
}

static bool may_fit(const struct backlog *backlog, uint64_t comm, int tag)
{
    return backlog->unclaimed > 0 && backlog->comm == comm && tag_may_fit(backlog, tag);
}

/*
 * A cancel can come too late. And while any rank is at work, a wildcard may have taken a message
 * that its sender's snapshot does not show yet.
 */
static bool takes_what_fits(const struct job *job, const struct snapshot_request *receive)
{
    return !(receive->flags & SNAPSHOT_CANCELLED) && (receive->peer >= 0 || job->at_rest);
}

/* Lets `wanted` equal receives take what fits them. Returns how many messages fit, up to that. */
static uint32_t claim(const struct job *job, struct slice slice, uint64_t comm,
                      const struct snapshot_request *receive, uint32_t wanted)
{
    uint64_t available = 0;
    size_t candidates = 0;
    for (const struct backlog *backlog = slice.first; backlog != slice.end; backlog++) {
        if (may_fit(backlog, comm, receive->tag)) {
            available += (uint64_t)MIN(backlog->unclaimed, UINT32_MAX);
            candidates++;
        }
    }
    if (receive->kind == SNAPSHOT_PROBE)
        return available ? wanted : 0;

    for (struct backlog *backlog = slice.first; backlog != slice.end; backlog++) {
        if (!may_fit(backlog, comm, receive->tag))
            continue;
        bool sure_to_fit = backlog->tag >= 0 || receive->tag < 0;
        if (sure_to_fit && takes_what_fits(job, receive) &&
            (candidates == 1 || available <= wanted))
            backlog->unclaimed -= MIN(backlog->unclaimed, wanted);
        else
            backlog->contested = true;
    }
    return (uint32_t)MIN(available, wanted);
}

/* Whether the counts that this rank and `peer` keep for a communicator can be set side by side. */
static bool can_compare(const struct job *job, int rank, const struct snapshot_request *request)
{
    const struct member *member = job_member(job, rank), *peer = job_member(job, request->peer);
    uint64_t comm = member_comm_key(member, request->comm);
    if (!comm || member->incomplete)
        return false;
    return request->peer == SNAPSHOT_ANY || (!peer->incomplete && member_find_comm(peer, comm));
}

static bool are_alike(const struct snapshot_request *a, const struct snapshot_request *b)
{
    return b && a->kind == b->kind && a->comm == b->comm && a->peer == b->peer &&
           a->tag == b->tag && a->flags == b->flags;
}

/* How many requests from `row` on are alike. They are matched together, as a master's may be. */
static uint32_t count_alike(const struct member *member, uint32_t row)
{
    uint32_t count = 1;
    while (are_alike(member_request(member, row), member_request(member, row + count)))
        count++;
    return count;
}

static struct match *find_match(const struct traffic *traffic, int rank, uint32_t request)
{
    return &traffic->matches[traffic->first_match[rank] + request - 1];
}

static void match_receives(struct traffic *traffic, const struct job *job, int rank)
{
    const struct member *member = job_member(job, rank);
    const struct snapshot_request *request;
    for (uint32_t row = 1, alike; (request = member_request(member, row)); row += alike) {
        alike = count_alike(member, row);
        if (!is_receive(request) ||
            !(request->peer == SNAPSHOT_ANY || job_has_rank(job, request->peer)))
            continue;
        uint32_t matched = claim(job, find_slice(traffic, rank, request->peer),
                                 member_comm_key(member, request->comm), request, alike);
        if (can_compare(job, rank, request) &&
            !(request->flags & (SNAPSHOT_MATCHED | SNAPSHOT_CANCELLED)))
            for (uint32_t i = matched; i < alike; i++)
                find_match(traffic, rank, row + i)->unmatched = true;
    }
}

static bool is_stray(const struct backlog *backlog)
{
    return backlog->unclaimed > 0 && !backlog->contested;
}

/* Notes the stray messages that differ from `receive` in the tag or the communicator alone. */
static const struct backlog *find_near_miss(struct slice slice, uint64_t comm,
                                            const struct snapshot_request *receive)
{
    const struct backlog *best = NULL;
    for (struct backlog *backlog = slice.first; backlog != slice.end; backlog++) {
        if (!is_stray(backlog) || backlog->on_window ||
            (backlog->comm == comm) == tag_may_fit(backlog, receive->tag))
            continue;
        backlog->mistaken_for = backlog->mistaken_for ?: receive;
        if (!best || (backlog->comm == comm && best->comm != comm))
            best = backlog;
    }
    return best;
}

static void find_near_misses(struct traffic *traffic, const struct job *job, int rank)
{
    const struct member *member = job_member(job, rank);
    const struct snapshot_request *request;
    for (uint32_t row = 1, alike; (request = member_request(member, row)); row += alike) {
        alike = count_alike(member, row);
        if (!is_receive(request) || member_comm_is_window(member, request->comm) ||
            !find_match(traffic, rank, row + alike - 1)->unmatched)
            continue;
        const struct backlog *miss =
            find_near_miss(find_slice(traffic, rank, request->peer),
                           member_comm_key(member, request->comm), request);
        for (uint32_t i = 0; i < alike; i++)
            find_match(traffic, rank, row + i)->backlog = miss;
    }
}

/* Messages match in the order sent, so those left unclaimed are of the last sends. */
static void match_sends(struct traffic *traffic, const struct job *job, int rank)
{
    const struct member *member = job_member(job, rank);
    for (uint32_t row = snapshot_count(&member->seen.snapshot, SNAPSHOT_REQUESTS); row; row--) {
        const struct snapshot_request *request = member_request(member, row);
        if (request->kind != SNAPSHOT_SEND || !job_has_rank(job, request->peer) ||
            !can_compare(job, rank, request))
            continue;
        struct slice slice = find_slice(traffic, request->peer, rank);
        uint64_t comm = member_comm_key(member, request->comm);
        while (slice.first != slice.end && !may_fit(slice.first, comm, request->tag))
            slice.first++;
        if (slice.first != slice.end && is_stray(slice.first) &&
            slice.first->later_sends++ < slice.first->unclaimed)
            *find_match(traffic, rank, row) = (struct match){true, slice.first};
    }
}

int traffic_match(struct traffic *traffic, const struct job *job)
{
    *traffic = (struct traffic){.first_match = calloc((size_t)job->size + 1, sizeof(size_t))};
    if (!traffic->first_match)
        return -ENOMEM;
    size_t requests = 0;
    for (int rank = 0; rank < job->size; rank++) {
        traffic->first_match[rank] = requests;
        requests += snapshot_count(&job_member(job, rank)->seen.snapshot, SNAPSHOT_REQUESTS);
    }
    traffic->matches = calloc(requests + 1, sizeof(struct match));
    int error = traffic->matches ? find_backlogs(traffic, job) : -ENOMEM;
    if (error)
        return error;

    for (int rank = 0; rank < job->size; rank++) {
        match_receives(traffic, job, rank);
        find_near_misses(traffic, job, rank);
    }
    for (int rank = 0; rank < job->size; rank++)
        match_sends(traffic, job, rank);
    return 0;
}

void traffic_free(struct traffic *traffic)
{
    buffer_free(&traffic->backlogs);
    free(traffic->matches);
    free(traffic->first_match);
}

const struct match *traffic_find(const struct traffic *traffic, int rank, uint32_t request)
{
    return find_match(traffic, rank, request);
}

const struct backlog *traffic_find_stray(const struct traffic *traffic, int receiver)
{
    struct slice slice = find_slice(traffic, receiver, SNAPSHOT_ANY);
    for (; slice.first != slice.end; slice.first++)
        if (is_stray(slice.first) && !slice.first->on_window)
            return slice.first;
    return NULL;
}
