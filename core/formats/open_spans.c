#include "formats/open_spans.h"

#include <stdlib.h>

#include "base/table.h"

#define FIRST_BUCKETS 16

static uint64_t add_to_key(uint64_t key, struct json_span text)
{
    return table_key(text.data, text.size, key);
}

/* What a B line and its E line have in common. */
static uint64_t key_of(const struct open_spans *spans, const struct line *line, int64_t thread)
{
    /* In the Trace Event Format an E line ends its thread's innermost span, whatever its name. */
    if (spans->format == FORMAT_KINETO)
        return (uint64_t)thread;
    if (spans->format != FORMAT_PARSEC)
        return add_to_key((uint64_t)thread, line->name);
    /* A PaRSEC interval may end on another thread than it began on. */
    uint64_t key = add_to_key(add_to_key(0, line->name), json_find(line->args, "event_id"));
    return add_to_key(key, json_find(line->args, "taskpool"));
}

static struct open_span **bucket_of(const struct open_spans *spans, uint64_t key)
{
    return &spans->buckets[key & (spans->bucket_count - 1)];
}

/* A bucket lists its newest first. */
static void push(struct open_spans *spans, struct open_span *span)
{
    span->next_in_bucket = *bucket_of(spans, span->key);
    *bucket_of(spans, span->key) = span;
}

static int grow(struct open_spans *spans)
{
    size_t count = MAX(2 * spans->bucket_count, FIRST_BUCKETS);
    struct open_span **buckets = calloc(count, sizeof(struct open_span *));
    if (!buckets)
        return -ENOMEM;
    free(spans->buckets);
    spans->buckets = buckets;
    spans->bucket_count = count;
    for (struct open_span *span = spans->oldest; span; span = span->newer)
        push(spans, span);
    return 0;
}

static int append(struct open_spans *spans, const struct open_span *like, const void *data)
{
    if (spans->count == spans->bucket_count && grow(spans))
        return -ENOMEM;
    struct open_span *span = malloc(sizeof(*span) + like->size);
    if (!span)
        return -ENOMEM;
    *span = *like;
    memcpy(span->data, data, like->size);
    span->older = spans->newest;
    span->newer = NULL;
    *(spans->newest ? &spans->newest->newer : &spans->oldest) = span;
    spans->newest = span;
    push(spans, span);
    spans->count++;
    spans->weight += sizeof(*span) + span->size;
    return 0;
}

int open_spans_add(struct open_spans *spans, const struct line *line, int64_t thread,
                   const void *data, size_t size)
{
    struct open_span span = {.thread = thread,
                             .time = line->ts,
                             .is_end = line->ph == 'E',
                             .key = key_of(spans, line, thread),
                             .size = size};
    return append(spans, &span, data);
}

/* The newest on the same thread; failing that, the oldest. All of one key are of one kind. */
struct open_span *open_spans_find(const struct open_spans *spans, const struct line *line,
                                  int64_t thread)
{
    if (!spans->count)
        return NULL;
    uint64_t key = key_of(spans, line, thread);
    struct open_span *found = NULL;
    for (struct open_span *span = *bucket_of(spans, key); span; span = span->next_in_bucket) {
        if (span->key != key)
            continue;
        if (span->is_end == (line->ph == 'E'))
            return NULL;
        found = span;
        if (span->thread == thread)
            break;
    }
    return found;
}

void open_spans_remove(struct open_spans *spans, struct open_span *span)
{
    struct open_span **link = bucket_of(spans, span->key);
    while (*link != span)
        link = &(*link)->next_in_bucket;
    *link = span->next_in_bucket;
    *(span->older ? &span->older->newer : &spans->oldest) = span->newer;
    *(span->newer ? &span->newer->older : &spans->newest) = span->older;
    spans->count--;
    spans->weight -= sizeof(*span) + span->size;
    free(span);
}

int open_spans_copy(struct open_spans *copy, const struct open_spans *spans)
{
    int error = 0;
    copy->format = spans->format;
    for (const struct open_span *span = spans->oldest; span && !error; span = span->newer)
        error = append(copy, span, span->data);
    return error;
}

void open_spans_free(struct open_spans *spans)
{
    for (struct open_span *span = spans->oldest, *newer; span; span = newer) {
        newer = span->newer;
        free(span);
    }
    free(spans->buckets);
    *spans = (struct open_spans){.format = spans->format};
}
