#include "formats/foreign/input.h"

#include <stdlib.h>
#include <zlib.h>

#include "base/file.h"
#include "base/task.h"
#include "formats/foreign/bounds.h"

#define GZIP_WINDOW_BITS (16 + MAX_WBITS) /* zlib's way to ask for a gzip wrapper */
#define GZIP_READ_SIZE (16 << 10)
#define GZIP_SKIP_SIZE (256 << 10)

/* An inflater takes 60 KB. Past this many idle ones, a file that grows is inflated afresh. */
#define IDLE_GZIP_LIMIT 256

struct gzip {
    z_stream stream;
    uint64_t read_offset; /* in the file, of the byte after `compressed` */
    uint64_t inflated;
    bool in_member;
    bool starved; /* it has used all that the file has */
    bool idle;
    const char *failure;
    unsigned char compressed[GZIP_READ_SIZE];
};

static _Atomic int idle_gzips;

static void gzip_free(struct input *input)
{
    if (!input->gzip)
        return;
    idle_gzips -= input->gzip->idle;
    inflateEnd(&input->gzip->stream);
    free(input->gzip);
    input->gzip = NULL;
}

static int gzip_start(struct input *input)
{
    gzip_free(input);
    input->window.size = input->window_offset = 0;
    input->gzip = calloc(1, sizeof(*input->gzip));
    if (input->gzip && inflateInit2(&input->gzip->stream, GZIP_WINDOW_BITS) == Z_OK)
        return 0;
    gzip_free(input);
    return -ENOMEM;
}

static ssize_t read_file(const struct input *input, void *data, size_t size, uint64_t offset)
{
    if (offset >= input->file_size)
        return 0;
    return file_read(input->fd, data, MIN(size, input->file_size - offset), offset);
}

static int gzip_feed(const struct input *input, struct gzip *gzip)
{
    ssize_t count = read_file(input, gzip->compressed, GZIP_READ_SIZE, gzip->read_offset);
    if (count < 0)
        return (int)count;
    gzip->stream.next_in = gzip->compressed;
    gzip->stream.avail_in = (uInt)count;
    gzip->read_offset += (size_t)count;
    gzip->starved = count == 0;
    return 0;
}

/* Inflates until `stream` has no room or no input. Members may follow each other, or zeros. */
static void gzip_inflate(struct gzip *gzip)
{
    z_stream *stream = &gzip->stream;
    for (; !gzip->in_member && stream->avail_in && !*stream->next_in; stream->next_in++)
        stream->avail_in--;
    if (!gzip->in_member && !stream->avail_in)
        return;

    uInt room = stream->avail_out;
    int result = inflate(stream, Z_NO_FLUSH);
    gzip->inflated += room - stream->avail_out;
    gzip->in_member = result != Z_STREAM_END;
    if (result == Z_STREAM_END)
        inflateReset(stream);
    else if (result != Z_OK && result != Z_BUF_ERROR)
        gzip->failure = "the gzip stream is damaged";

    uint64_t used = gzip->read_offset - stream->avail_in;
    if (gzip->inflated > EXPANSION_ALLOWANCE && gzip->inflated / EXPANSION_LIMIT > used)
        gzip->failure = EXPANSION_LIMIT_TEXT;
}

/* Adds `size` inflated bytes to the window, or as many as there are. */
static int gzip_fill(struct input *input, size_t size)
{
    struct gzip *gzip = input->gzip;
    z_stream *stream = &gzip->stream;
    stream->next_out = (Bytef *)buffer_reserve(&input->window, size);
    stream->avail_out = (uInt)size;
    int error = stream->next_out ? task_check() : -ENOMEM;
    gzip->starved = false;
    while (!error && stream->avail_out && !gzip->failure && !gzip->starved) {
        if (!stream->avail_in)
            error = gzip_feed(input, gzip);
        if (!error)
            gzip_inflate(gzip);
    }
    input->window.size += size - stream->avail_out;
    return error;
}

/* Moves the window's start forwards, at most to its end. */
static void drop_before(struct input *input, uint64_t offset)
{
    struct buffer *window = &input->window;
    size_t dropped = MIN(offset - input->window_offset, window->size);
    window->size -= dropped;
    input->window_offset += dropped;
    if (dropped)
        memmove(window->data, window->data + dropped, window->size);
}

static int gzip_move(struct input *input, uint64_t offset, size_t size)
{
    int error = !input->gzip || offset < input->window_offset ? gzip_start(input) : 0;
    if (!error)
        drop_before(input, offset);
    while (!error && input->window_offset < offset) {
        error = gzip_fill(input, MIN(offset - input->window_offset, GZIP_SKIP_SIZE));
        if (!input->window.size)
            return error;
        drop_before(input, offset);
    }
    return error ? error : gzip_fill(input, size - input->window.size);
}

static int plain_move(struct input *input, uint64_t offset, size_t size)
{
    struct buffer *window = &input->window;
    if (offset < input->window_offset)
        window->size = 0;
    drop_before(input, offset);
    input->window_offset = offset;

    size_t missing = MIN(size - window->size, input->file_size);
    char *end = buffer_reserve(window, missing);
    ssize_t count = end ? read_file(input, end, missing, offset + window->size) : -ENOMEM;
    if (count < 0)
        return (int)count;
    window->size += (size_t)count;
    return 0;
}

ssize_t input_view(struct input *input, uint64_t offset, size_t size, const char **data)
{
    struct buffer *window = &input->window;
    uint64_t skipped = offset - input->window_offset;
    if (offset < input->window_offset || skipped > window->size || window->size - skipped < size) {
        int error = (input->compressed ? gzip_move : plain_move)(input, offset, size);
        if (error)
            return error;
        skipped = 0;
    }
    char *end = buffer_reserve(window, INPUT_PADDING);
    if (!end)
        return -ENOMEM;
    memset(end, 0, INPUT_PADDING);
    *data = window->data + skipped;
    return (ssize_t)(window->size - skipped);
}

int input_attach(struct input *input, int fd, uint64_t file_size)
{
    static const unsigned char gzip_magic[] = {0x1f, 0x8b};
    bool kind_known = input->file_size >= sizeof(gzip_magic);
    input->fd = fd;
    input->file_size = file_size;
    if (input->gzip) {
        idle_gzips -= input->gzip->idle;
        input->gzip->idle = false;
    }
    if (kind_known)
        return 0;

    /* The magic's first byte alone already rules out every other format. */
    unsigned char start[sizeof(gzip_magic)];
    ssize_t count = read_file(input, start, sizeof(start), 0);
    input->compressed = count > 0 && !memcmp(start, gzip_magic, (size_t)count);
    return count < 0 ? (int)count : 0;
}

void input_detach(struct input *input, uint64_t offset)
{
    struct buffer kept = {0};
    input->fd = -1;
    if (input->gzip && offset >= input->window_offset && idle_gzips < IDLE_GZIP_LIMIT) {
        drop_before(input, offset);
        buffer_append(&kept, input->window.data, input->window.size);
        input->gzip->idle = true;
        idle_gzips++;
    }
    if (kept.failed || (input->gzip && !input->gzip->idle))
        gzip_free(input);
    buffer_free(&input->window);
    if (input->gzip)
        input->window = kept;
}

void input_free(struct input *input)
{
    gzip_free(input);
    buffer_free(&input->window);
}

bool input_is_cut(const struct input *input)
{
    return input->gzip && input->gzip->starved && input->gzip->in_member;
}

const char *input_damage(const struct input *input)
{
    return input->gzip ? input->gzip->failure : NULL;
}
