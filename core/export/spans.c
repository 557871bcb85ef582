#include "export/spans.h"

#define NOT_FOUND SIZE_MAX

static struct span *span_at(const struct spans *spans, size_t index)
{
    return BUFFER_ITEMS(&spans->open, struct span) + index;
}

size_t spans_count(const struct spans *spans)
{
    return BUFFER_COUNT(&spans->open, struct span);
}

static int append(struct spans *spans, struct span span, struct json_span text)
{
    span.text = (struct buffer){0};
    json_put(&span.text, text);
    if (!span.text.failed)
        buffer_append(&spans->open, &span, sizeof(span));
    if (!span.text.failed && !spans->open.failed)
        return 0;
    buffer_free(&span.text);
    return -ENOMEM;
}

int spans_begin(struct spans *spans, const struct line *line, int64_t track)
{
    struct span span = {
        .identity = line_span_identity(line, spans->format), .track = track, .start = line->ts};
    return append(spans, span, line->text);
}

bool spans_end(struct spans *spans, const struct line *line, int64_t track, struct span *span,
               bool *crosses)
{
    uint64_t identity = line_span_identity(line, spans->format);
    size_t found = NOT_FOUND;
    *crosses = false;
    for (size_t i = spans_count(spans); i--;) {
        const struct span *open = span_at(spans, i);
        if (open->identity == identity && open->track == track) {
            found = i;
            break;
        }
        /* A PaRSEC interval may end on another thread: failing its own, take the oldest. */
        if (open->identity == identity && spans->format == FORMAT_PARSEC)
            found = i;
        *crosses |= open->track == track;
    }
    if (found != NOT_FOUND)
        *span = spans_take(spans, found);
    return found != NOT_FOUND;
}

struct span spans_take(struct spans *spans, size_t index)
{
    struct span *place = span_at(spans, index);
    struct span span = *place;
    spans->open.size -= sizeof(span);
    memmove(place, place + 1, (spans_count(spans) - index) * sizeof(span));
    return span;
}

int spans_copy(struct spans *copy, const struct spans *spans)
{
    int error = 0;
    copy->format = spans->format;
    for (size_t i = 0; i < spans_count(spans) && !error; i++)
        error = append(copy, *span_at(spans, i), json_in_buffer(&span_at(spans, i)->text));
    return error;
}

void spans_free(struct spans *spans)
{
    for (size_t i = 0; i < spans_count(spans); i++)
        buffer_free(&span_at(spans, i)->text);
    buffer_free(&spans->open);
}

size_t spans_weight(const struct spans *spans)
{
    size_t weight = spans->open.size;
    for (size_t i = 0; i < spans_count(spans); i++)
        weight += span_at(spans, i)->text.size;
    return weight;
}
