#include "formats/stream.h"

#include <unistd.h>

#include "base/task.h"

#define LINE_CHUNK (256 << 10)

static atomic_long pins;

void stream_init(struct stream *stream, const struct stream_ops *ops)
{
    static _Atomic uint64_t last_id;
    stream->ops = ops;
    stream->id = ++last_id;
    atomic_init(&stream->references, 1);
}

struct stream *stream_hold(struct stream *stream)
{
    stream->references++;
    return stream;
}

void stream_release(struct stream *stream)
{
    if (stream && --stream->references == 0)
        stream->ops->destroy(stream);
}

int stream_measure(struct stream *stream, struct stream_extent *extent)
{
    *extent = (struct stream_extent){0};
    return stream->ops->measure(stream, extent) ?: task_check();
}

int stream_pin(struct stream *stream)
{
    if (!stream->ops->pin)
        return 0;
    int error = pins < sysconf(_SC_OPEN_MAX) / 2 ? stream->ops->pin(stream) : -EMFILE;
    pins += !error;
    return error;
}

void stream_unpin(struct stream *stream)
{
    if (!stream->ops->pin)
        return;
    stream->ops->unpin(stream);
    pins--;
}

int stream_reader_open(struct stream_reader *reader, struct stream *stream)
{
    *reader = (struct stream_reader){.mutex = PTHREAD_MUTEX_INITIALIZER};
    int error = stream->ops->open ? stream->ops->open(stream, &reader->cursor) : 0;
    if (!error)
        reader->stream = stream_hold(stream);
    return error;
}

void stream_reader_close(struct stream_reader *reader)
{
    if (reader->stream && reader->stream->ops->close)
        reader->stream->ops->close(reader->stream, reader->cursor);
    stream_release(reader->stream);
    reader->stream = NULL;
}

ssize_t stream_reader_read(struct stream_reader *reader, void *data, size_t size, uint64_t offset)
{
    struct stream *stream = reader->stream;
    int error = task_lock(&reader->mutex);
    if (error)
        return error;
    if (offset + size > reader->known_size) {
        struct stream_extent extent;
        error = stream_measure(stream, &extent);
        if (!error)
            reader->known_size = extent.size;
        if (!error && extent.damaged && offset >= extent.size)
            error = -EIO;
    }
    size = offset < reader->known_size ? MIN(size, reader->known_size - offset) : 0;
    if (!error && size)
        error = stream->ops->read(stream, reader->cursor, data, size, offset);
    pthread_mutex_unlock(&reader->mutex);
    return error ?: task_check() ?: (ssize_t)size;
}

int stream_each_line(struct stream *stream, int (*visit)(char *line, size_t size, void *context),
                     void *context)
{
    struct stream_extent extent;
    struct stream_reader reader = {0};
    struct buffer text = {0};
    int result = stream_measure(stream, &extent);
    if (!result)
        result = stream_reader_open(&reader, stream);

    for (uint64_t offset = 0; !result && offset < extent.size;) {
        size_t size = MIN(LINE_CHUNK, extent.size - offset);
        char *fresh = buffer_reserve(&text, size);
        ssize_t count = fresh ? stream_reader_read(&reader, fresh, size, offset) : -ENOMEM;
        if (count <= 0) {
            result = count ? (int)count : -ESTALE;
            break;
        }
        offset += (size_t)count;

        char *line = text.data;
        char *end = fresh + count;
        for (char *newline; !result && (newline = memchr(fresh, '\n', (size_t)(end - fresh)));) {
            *newline = '\0';
            result = visit(line, (size_t)(newline - line), context);
            line = fresh = newline + 1;
        }
        text.size = (size_t)(end - line);
        if (line != text.data)
            memmove(text.data, line, text.size);
    }
    buffer_free(&text);
    stream_reader_close(&reader);
    return result;
}
