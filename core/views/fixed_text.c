#include "views/fixed_text.h"

#include <stdlib.h>

struct fixed_text {
    struct stream stream;
    struct buffer text;
    int64_t made;
};

static int fixed_text_measure(struct stream *stream, struct stream_extent *extent)
{
    const struct fixed_text *fixed = CONTAINER_OF(stream, struct fixed_text, stream);
    *extent = (struct stream_extent){fixed->text.size, fixed->made, .final = true};
    return 0;
}

static int fixed_text_read(struct stream *stream, void *cursor, char *data, size_t size,
                           uint64_t offset)
{
    (void)cursor;
    memcpy(data, CONTAINER_OF(stream, struct fixed_text, stream)->text.data + offset, size);
    return 0;
}

static void fixed_text_destroy(struct stream *stream)
{
    struct fixed_text *fixed = CONTAINER_OF(stream, struct fixed_text, stream);
    buffer_free(&fixed->text);
    free(fixed);
}

static const struct stream_ops fixed_text_ops = {
    .measure = fixed_text_measure,
    .read = fixed_text_read,
    .destroy = fixed_text_destroy,
};

int fixed_text_create(struct buffer *text, struct stream **stream)
{
    struct fixed_text *fixed = text->failed ? NULL : malloc(sizeof(*fixed));
    if (!fixed) {
        buffer_free(text);
        return -ENOMEM;
    }
    stream_init(&fixed->stream, &fixed_text_ops);
    fixed->text = *text;
    fixed->made = time_now(CLOCK_REALTIME);
    *text = (struct buffer){0};
    *stream = &fixed->stream;
    return 0;
}
