#include "diagnosis/model/backlogs.h"

#include "base/sorted.h"

static int higher_rank(const struct message_count *count)
{
    return MAX(count->rank, count->peer);
}

void backlogs_add(struct backlogs *backlogs, const struct message_count *count)
{
    if (count->peer <= count->rank) {
        buffer_append(&backlogs->ready, count, sizeof(*count));
        return;
    }
    size_t hole = BUFFER_COUNT(&backlogs->counts, struct message_count);
    buffer_append(&backlogs->counts, count, sizeof(*count));
    if (backlogs->counts.failed)
        return;
    struct message_count *heap = BUFFER_ITEMS(&backlogs->counts, struct message_count);
    for (; hole && heap[(hole - 1) / 2].peer > count->peer; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = *count;
}

static void remove_first(struct buffer *counts)
{
    struct message_count *heap = BUFFER_ITEMS(counts, struct message_count);
    counts->size -= sizeof(*heap);
    size_t size = BUFFER_COUNT(counts, struct message_count), hole = 0;
    for (size_t child; (child = 2 * hole + 1) < size; hole = child) {
        child += child + 1 < size && heap[child + 1].peer < heap[child].peer;
        if (heap[child].peer >= heap[size].peer)
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = heap[size];
}

/* A link is two ranks and a group. */
static int compare_links(const void *left, const void *right)
{
    const struct message_count *a = left, *b = right;
    return COMPARE(MIN(a->rank, a->peer), MIN(b->rank, b->peer))
           ?: COMPARE(higher_rank(a), higher_rank(b))
           ?: COMPARE((uintptr_t)a->group, (uintptr_t)b->group);
}

static int compare_counts(const void *left, const void *right)
{
    const struct message_count *a = left, *b = right;
    return compare_links(a, b) ?: COMPARE(a->tag, b->tag);
}

static uint32_t sum_of_tags(int tag, uint64_t messages, uint32_t mixed_sum)
{
    return tag == TAG_MIXED ? mixed_sum : (uint32_t)tag * (uint32_t)messages;
}

/* Sums what the counts from `first` to `end` say of the messages that `sender` sent. */
static void add_backlog(struct backlogs *backlogs, const struct message_count *first,
                        const struct message_count *end, int sender, int receiver)
{
    struct backlog backlog = {receiver, sender, first->group, .tag = first->tag};
    uint64_t count = 0;
    uint32_t tags = 0;
    for (const struct message_count *each = first; each < end; each++) {
        if (each->rank == sender && each->sent) {
            count += each->sent;
            tags += sum_of_tags(each->tag, each->sent, each->sent_tags);
            backlog.site = backlog.site ?: each->send_site;
        }
        if (each->rank == receiver) {
            count -= each->received;
            tags -= sum_of_tags(each->tag, each->received, each->received_tags);
        }
    }
    backlog.count = backlog.unclaimed = (int64_t)count;
    if (backlog.tag == TAG_MIXED && count == 1 && tags <= INT32_MAX)
        backlog.tag = (int)tags;
    if (backlog.count > 0 && backlog.site)
        buffer_append(&backlogs->items, &backlog, sizeof(backlog));
}

/* Where either side has stopped telling one direction's tags apart, they all make one backlog. */
static void add_direction(struct backlogs *backlogs, const struct message_count *first,
                          const struct message_count *end, int sender, int receiver)
{
    bool mixed = false;
    for (const struct message_count *each = first; each < end && each->tag == TAG_MIXED; each++)
        mixed |= (each->rank == sender && each->sent) || (each->rank == receiver && each->received);
    for (const struct message_count *next = first; first < end; first = next) {
        while (next < end && (mixed || next->tag == first->tag))
            next++;
        add_backlog(backlogs, first, next, sender, receiver);
    }
}

static uint64_t weigh_direction(const struct message_count *count, int sender, int receiver)
{
    const uint64_t facts[] = {(uintptr_t)count->group, (uint64_t)sender << 32 | (uint32_t)receiver};
    return table_key(facts, sizeof(facts), (uint32_t)count->tag);
}

/* Whether all that was sent has been received, as it mostly has. A sum of hashes needs no order. */
static bool are_balanced(const struct buffer *ready)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < BUFFER_COUNT(ready, struct message_count); i++) {
        const struct message_count *count = BUFFER_ITEMS(ready, struct message_count) + i;
        sum += count->sent * (weigh_direction(count, count->rank, count->peer) | 1) -
               count->received * (weigh_direction(count, count->peer, count->rank) | 1);
    }
    return !sum;
}

static void add_backlogs(struct backlogs *backlogs)
{
    struct buffer *ready = &backlogs->ready;
    sorted_sort(ready, sizeof(struct message_count), compare_counts);
    const struct message_count *all = BUFFER_ITEMS(ready, struct message_count);
    size_t count = BUFFER_COUNT(ready, struct message_count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !compare_links(all + first, all + end))
            end++;
        add_direction(backlogs, all + first, all + end, all[first].rank, all[first].peer);
        if (all[first].rank != all[first].peer)
            add_direction(backlogs, all + first, all + end, all[first].peer, all[first].rank);
    }
}

void backlogs_settle(struct backlogs *backlogs, int rank)
{
    struct buffer *counts = &backlogs->counts, *ready = &backlogs->ready;
    for (; counts->size && BUFFER_ITEMS(counts, struct message_count)->peer <= rank;
         remove_first(counts))
        buffer_append(ready, counts->data, sizeof(struct message_count));
    if (!are_balanced(ready))
        add_backlogs(backlogs);
    ready->size = 0;
}

static int compare_pairs(const void *left, const void *right)
{
    const struct backlog *a = left, *b = right;
    return COMPARE(a->receiver, b->receiver) ?: COMPARE(a->sender, b->sender);
}

static int compare_backlogs(const void *left, const void *right)
{
    const struct backlog *a = left, *b = right;
    return compare_pairs(a, b) ?: strcmp(a->group->name, b->group->name) ?: COMPARE(a->tag, b->tag);
}

int backlogs_finish(struct backlogs *backlogs)
{
    backlogs_settle(backlogs, RANK_LIMIT);
    sorted_sort(&backlogs->items, sizeof(struct backlog), compare_backlogs);
    return buffer_error(&backlogs->counts)     ?: buffer_error(&backlogs->ready)
           ?: buffer_error(&backlogs->items);
}

void backlogs_free(struct backlogs *backlogs)
{
    buffer_free(&backlogs->items);
    buffer_free(&backlogs->counts);
    buffer_free(&backlogs->ready);
}

size_t backlogs_find(const struct backlogs *backlogs, int receiver, int sender,
                     struct backlog **found)
{
    struct backlog from = {.receiver = receiver, .sender = sender};
    struct backlog to = {.receiver = receiver, .sender = sender < 0 ? RANK_LIMIT : sender + 1};
    size_t first = sorted_find(&backlogs->items, sizeof(from), &from, compare_pairs);
    size_t end = sorted_find(&backlogs->items, sizeof(to), &to, compare_pairs);
    *found = end > first ? BUFFER_ITEMS(&backlogs->items, struct backlog) + first : NULL;
    return end - first;
}
