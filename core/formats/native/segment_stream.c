/*
 * A segment as a stream. Each reader's cursor prints a page at a time, and holds no lock meanwhile.
 */
#include "base/task.h"
#include "formats/native/segment.h"

struct segment_cursor {
    struct segment *segment;
    struct stored_file log; /* with its own descriptor, so that it outlasts a deletion */
    struct block_reader reader;
    struct templates templates;
    size_t type_blocks; /* how many of the index's are in `templates` */
    struct buffer text; /* the lines just before `end` */
    struct index_mark end;
};

/* What a cursor takes from its segment to print one page. */
struct segment_page {
    struct index_mark from, to;
    struct buffer type_blocks; /* those that the cursor lacks */
};

static void open_log(struct segment_cursor *cursor)
{
    struct segment *segment = cursor->segment;
    stored_file_close(&cursor->log);
    block_reader_free(&cursor->reader);
    if (rank_files_open_log(&segment->files, segment->number, &cursor->log, NULL) != -ENOENT)
        return;
    pthread_mutex_lock(&segment->mutex);
    if (segment->pins)
        stored_file_copy(&cursor->log, segment->pinned_log);
    pthread_mutex_unlock(&segment->mutex);
}

static void find_page(struct segment_cursor *cursor, uint64_t offset, struct segment_page *page)
{
    struct segment *segment = cursor->segment;
    const struct buffer *type_blocks = &segment->index.type_blocks;
    size_t known = cursor->type_blocks * sizeof(uint64_t);
    pthread_mutex_lock(&segment->mutex);
    index_find(&segment->index, offset, &page->from, &page->to);
    buffer_append(&page->type_blocks, type_blocks->data + known, type_blocks->size - known);
    if (segment->recovered) {
        cursor->reader.tail = &segment->leftovers.blocks;
        cursor->reader.tail_offset = segment->leftovers.offset;
    }
    pthread_mutex_unlock(&segment->mutex);

    /* A follower has printed the start of a growing page already. */
    if (cursor->end.log > page->from.log && cursor->end.text <= offset)
        page->from = cursor->end;
}

static int load_types(struct segment_cursor *cursor, const struct buffer *offsets)
{
    for (size_t i = 0; i < BUFFER_COUNT(offsets, uint64_t); i++) {
        struct block block;
        cursor->reader.offset = BUFFER_ITEMS(offsets, uint64_t)[i];
        int found = block_read(&cursor->reader, &block);
        if (found <= 0 || block.kind != BLOCK_TYPES)
            return found < 0 ? found : -ESTALE;
        int error = templates_add(&cursor->templates, block);
        if (error)
            return error;
        cursor->type_blocks++;
    }
    return buffer_error(offsets);
}

static int print_page(struct segment_cursor *cursor, uint64_t offset)
{
    if (cursor->log.fd < 0)
        return cursor->log.fd == -ENOENT ? -ESTALE : cursor->log.fd;
    struct segment_page page = {0};
    find_page(cursor, offset, &page);
    cursor->text.size = 0;
    int error = load_types(cursor, &page.type_blocks);
    if (!error)
        error = index_print(&cursor->reader, &cursor->templates, page.from, page.to, &cursor->text);
    if (error)
        buffer_free(&cursor->text);
    else
        cursor->end = page.to;
    buffer_free(&page.type_blocks);
    return error;
}

/* Gives bytes that have been measured, or -ESTALE if the log no longer has them. */
static int cursor_read(struct segment_cursor *cursor, char *data, size_t size, uint64_t offset)
{
    while (size) {
        bool at_hand = offset < cursor->end.text && cursor->end.text - offset <= cursor->text.size;
        if (!at_hand && print_page(cursor, offset)) {
            /* What was read ahead, the log's pieces or the descriptor may be out of date. */
            open_log(cursor);
            int error = print_page(cursor, offset);
            if (error)
                return error;
        }
        size_t left = cursor->end.text - offset;
        size_t count = MIN(size, left);
        data = mempcpy(data, cursor->text.data + cursor->text.size - left, count);
        offset += count;
        size -= count;
    }
    return 0;
}

static struct segment *segment_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct segment, stream);
}

/* A retired segment has only lost its name, as at a rotation. */
static bool is_damaged(const struct segment *segment)
{
    return !segment->retired && !segment->final &&
           (segment->error || segment->lacks_writer || segment->fault == SEGMENT_DAMAGED);
}

/* A fault is not an error here: the file holds what precedes it, and `status` tells the rest. */
static int measure(struct stream *stream, struct stream_extent *extent)
{
    struct segment *segment = segment_of(stream);
    int error = task_lock(&segment->mutex);
    if (error)
        return error;
    segment_update_locked(segment, NULL, DEPTH_MEASURE);
    *extent = (struct stream_extent){
        .size = segment->index.end.text,
        .modified = segment->stamp.modified,
        .final = segment->final,
        .damaged = is_damaged(segment),
    };
    pthread_mutex_unlock(&segment->mutex);
    return 0;
}

/* A recent look will do for a listing, but whoever opens the file must get the one there now. */
static int open_cursor(struct stream *stream, void **opened)
{
    struct segment *segment = segment_of(stream);
    pthread_mutex_lock(&segment->mutex);
    if (segment->final && !segment_renew_look(segment))
        segment_update_locked(segment, NULL, DEPTH_CHECK);
    bool outlives_deletion = segment->pins && segment->error == -ENOENT;
    pthread_mutex_unlock(&segment->mutex);
    if (segment->retired && !outlives_deletion)
        return -ESTALE;
    struct segment_cursor *cursor = *opened = malloc(sizeof(*cursor));
    if (!cursor)
        return -ENOMEM;
    *cursor = (struct segment_cursor){
        .segment = segment,
        .log = CLOSED_FILE,
        .reader = {.from = &cursor->log, .file = &segment->header},
        .end = MARK_START,
    };
    open_log(cursor);
    return 0;
}

static void close_cursor(struct stream *stream, void *opened)
{
    struct segment_cursor *cursor = opened;
    (void)stream;
    stored_file_close(&cursor->log);
    block_reader_free(&cursor->reader);
    templates_free(&cursor->templates);
    buffer_free(&cursor->text);
    free(cursor);
}

static int read_text(struct stream *stream, void *cursor, char *data, size_t size, uint64_t offset)
{
    int error = cursor_read(cursor, data, size, offset);
    if (error == -ESTALE)
        segment_of(stream)->retired = true;
    return error;
}

static void drop_pinned_log(struct stored_file *log)
{
    if (log)
        stored_file_close(log);
    free(log);
}

static int pin(struct stream *stream)
{
    struct segment *segment = segment_of(stream);
    struct stored_file *log = malloc(sizeof(*log));
    int error = log ? rank_files_open_log(&segment->files, segment->number, log, NULL) : -ENOMEM;
    pthread_mutex_lock(&segment->mutex);
    if (segment->pins) {
        error = 0;
    } else if (!error) {
        segment->pinned_log = log;
        log = NULL;
    }
    segment->pins += !error;
    pthread_mutex_unlock(&segment->mutex);
    drop_pinned_log(log);
    return error;
}

static void unpin(struct stream *stream)
{
    struct segment *segment = segment_of(stream);
    pthread_mutex_lock(&segment->mutex);
    if (--segment->pins == 0)
        drop_pinned_log(segment->pinned_log);
    pthread_mutex_unlock(&segment->mutex);
}

static void destroy(struct stream *stream)
{
    struct segment *segment = segment_of(stream);
    index_free(&segment->index);
    buffer_free(&segment->leftovers.blocks);
    free(segment);
}

static const struct stream_ops segment_ops = {
    .measure = measure,
    .open = open_cursor,
    .close = close_cursor,
    .read = read_text,
    .pin = pin,
    .unpin = unpin,
    .destroy = destroy,
};

struct segment *segment_create(const struct rank_files *files, uint32_t number, uint64_t trace)
{
    size_t run_size = strlen(files->run) + 1;
    struct segment *segment = malloc(sizeof(*segment) + run_size);
    if (!segment)
        return NULL;
    *segment = (struct segment){
        .files = *files,
        .number = number,
        .trace = trace,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    segment->files.run = memcpy(segment->run, files->run, run_size);
    stream_init(&segment->stream, &segment_ops);
    index_init(&segment->index);
    return segment;
}
