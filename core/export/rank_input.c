#include "export/rank_input.h"

/* A reader's stretches share this much text between them. */
#define READ_AHEAD (256 << 10)
#define LEAST_READ (4 << 10)

struct stretch {
    uint64_t offset; /* of its next line */
    uint64_t end;
    int64_t time;       /* its next line is no earlier */
    struct buffer text; /* read ahead, */
    size_t used;        /* of which this much comes before `offset` */
};

int rank_input_pin(struct rank_input *input)
{
    bool lost = false;
    for (size_t i = 0; input->may_rotate && i < COUNT_OF(input->parts); i++) {
        int error = input->parts[i] && !input->pinned[i] ? stream_pin(input->parts[i]) : -EEXIST;
        input->pinned[i] |= !error;
        lost |= error == -ENOENT && input->sizes[i];
    }
    return lost ? -ESTALE : 0;
}

void rank_input_unpin(struct rank_input *input)
{
    for (size_t i = 0; i < COUNT_OF(input->parts); i++) {
        if (input->pinned[i])
            stream_unpin(input->parts[i]);
        input->pinned[i] = false;
    }
}

void rank_input_take(struct rank_input *input, struct run *run, int rank, bool may_rotate)
{
    struct stream *current, *rotated;
    run_lines(run, rank, RANK_CURRENT, &current);
    run_lines(run, rank, RANK_ROTATED, &rotated);
    if (rotated == current) { /* the files rotated between the two calls */
        stream_release(rotated);
        rotated = NULL;
    }
    *input = (struct rank_input){rank, {rotated, current}, .may_rotate = may_rotate};
    rank_input_pin(input);
    for (size_t i = 0; i < COUNT_OF(input->parts); i++) {
        struct stream_extent extent;
        if (input->parts[i] && !stream_measure(input->parts[i], &extent)) {
            input->sizes[i] = extent.size;
            input->modified = MAX(input->modified, extent.modified);
        }
    }
}

void rank_input_free(struct rank_input *input)
{
    rank_input_unpin(input);
    stream_release(input->parts[0]);
    stream_release(input->parts[1]);
    buffer_free(&input->breaks);
}

static size_t stretch_count(const struct rank_reader *reader)
{
    return BUFFER_COUNT(&reader->stretches, struct stretch);
}

int rank_reader_open(struct rank_reader *reader, const struct rank_input *input)
{
    const uint64_t *breaks = BUFFER_ITEMS(&input->breaks, uint64_t);
    size_t count = BUFFER_COUNT(&input->breaks, uint64_t);
    reader->input = input;
    for (size_t i = 0; i <= count; i++) {
        struct stretch stretch = {
            .offset = i ? breaks[i - 1] : 0,
            .end = i < count ? breaks[i] : input->sizes[0] + input->sizes[1],
            .time = INT64_MIN,
        };
        buffer_append(&reader->stretches, &stretch, sizeof(stretch));
    }
    return buffer_error(&reader->stretches);
}

int rank_reader_copy(struct rank_reader *copy, const struct rank_reader *reader)
{
    copy->input = reader->input;
    for (size_t i = 0; i < stretch_count(reader); i++) {
        const struct stretch *from = BUFFER_ITEMS(&reader->stretches, struct stretch) + i;
        struct stretch stretch = {.offset = from->offset, .end = from->end, .time = from->time};
        buffer_append(&copy->stretches, &stretch, sizeof(stretch));
    }
    return buffer_error(&copy->stretches);
}

void rank_reader_close(struct rank_reader *reader)
{
    for (size_t i = 0; i < stretch_count(reader); i++)
        buffer_free(&BUFFER_ITEMS(&reader->stretches, struct stretch)[i].text);
    buffer_free(&reader->stretches);
    stream_reader_close(&reader->opened);
}

/* Appends up to `size` bytes from `offset` to `text`, and at least one. */
static int read_more(struct rank_reader *reader, struct buffer *text, uint64_t offset, size_t size)
{
    const struct rank_input *input = reader->input;
    int part = offset >= input->sizes[0];
    offset -= part ? input->sizes[0] : 0;
    size = MIN(size, input->sizes[part] - offset);
    if (reader->opened.stream != input->parts[part]) {
        stream_reader_close(&reader->opened);
        int error = stream_reader_open(&reader->opened, input->parts[part]);
        if (error)
            return error;
    }
    char *room = buffer_reserve(text, size);
    ssize_t count = room ? stream_reader_read(&reader->opened, room, size, offset) : -ENOMEM;
    if (count <= 0)
        return count ? (int)count : -ESTALE;
    text->size += (size_t)count;
    return 0;
}

/* Finds the next line of a stretch that has one. */
static int peek(struct rank_reader *reader, struct stretch *stretch, struct json_span *line)
{
    struct buffer *text = &stretch->text;
    for (size_t searched = 0;;) {
        size_t unused = text->size - stretch->used;
        const char *start = unused ? text->data + stretch->used : NULL;
        const char *newline = start ? memchr(start + searched, '\n', unused - searched) : NULL;
        if (newline) {
            *line = json_between(start, newline);
            return 0;
        }
        if (start)
            memmove(text->data, start, unused);
        searched = text->size = unused;
        stretch->used = 0;

        uint64_t offset = stretch->offset + unused;
        size_t share = MAX(READ_AHEAD / stretch_count(reader), LEAST_READ);
        int error = read_more(reader, text, offset, MIN(share, stretch->end - offset));
        if (error)
            return error;
    }
}

static void sink_top(struct stretch *heap, size_t count)
{
    for (size_t parent = 0, child; (child = 2 * parent + 1) < count; parent = child) {
        child += child + 1 < count && heap[child + 1].time < heap[child].time;
        if (heap[parent].time <= heap[child].time)
            return;
        struct stretch lower = heap[parent];
        heap[parent] = heap[child];
        heap[child] = lower;
    }
}

int rank_reader_next(struct rank_reader *reader, struct line *line)
{
    struct stretch *top = BUFFER_ITEMS(&reader->stretches, struct stretch);
    for (size_t count; (count = stretch_count(reader)); sink_top(top, stretch_count(reader))) {
        if (top->offset == top->end) {
            buffer_free(&top->text);
            *top = top[count - 1];
            reader->stretches.size -= sizeof(*top);
            continue;
        }
        struct json_span text;
        int error = peek(reader, top, &text);
        if (error)
            return error;
        line_parse(line, text);
        if (count > 1 && line->ts > top->time) {
            top->time = line->ts;
            continue;
        }
        reader->offset = top->offset;
        top->offset += text.size + 1;
        top->used += text.size + 1;
        return 1;
    }
    return 0;
}
