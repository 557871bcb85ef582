#include "formats/native/cursor.h"

struct cursor {
    struct segment *segment;
    struct block_reader reader; /* with its own descriptor, so that it outlasts a deletion */
    struct templates templates;
    size_t type_blocks; /* how many of the index's are in `templates` */
    struct buffer text; /* the lines just before `end` */
    struct mark end;
};

/* What a cursor takes from its segment to print one page. */
struct page {
    struct mark from, to;
    struct buffer type_blocks; /* those that the cursor lacks */
};

static void open_log(struct cursor *cursor)
{
    struct segment *segment = cursor->segment;
    const struct rank_files *files = &segment->files;
    file_close(&cursor->reader.fd);
    block_reader_free(&cursor->reader);
    cursor->reader.fd = rank_files_open(files, LOG_FILE(files->rank, segment->number), NULL);
    if (cursor->reader.fd != -ENOENT)
        return;
    pthread_mutex_lock(&segment->mutex);
    if (segment->pins && (cursor->reader.fd = fcntl(segment->pinned_log, F_DUPFD_CLOEXEC, 0)) < 0)
        cursor->reader.fd = -errno;
    pthread_mutex_unlock(&segment->mutex);
}

struct cursor *cursor_create(struct segment *segment)
{
    struct cursor *cursor = malloc(sizeof(*cursor));
    if (cursor) {
        *cursor = (struct cursor){
            .segment = segment,
            .reader = {.fd = -1, .file = &segment->header},
            .end = MARK_START,
        };
        open_log(cursor);
    }
    return cursor;
}

void cursor_destroy(struct cursor *cursor)
{
    file_close(&cursor->reader.fd);
    block_reader_free(&cursor->reader);
    templates_free(&cursor->templates);
    buffer_free(&cursor->text);
    free(cursor);
}

static void find_page(struct cursor *cursor, uint64_t offset, struct page *page)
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

static int load_types(struct cursor *cursor, const struct buffer *offsets)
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

static int print_page(struct cursor *cursor, uint64_t offset)
{
    if (cursor->reader.fd < 0)
        return cursor->reader.fd == -ENOENT ? -ESTALE : cursor->reader.fd;
    struct page page = {0};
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

int cursor_read(struct cursor *cursor, char *data, size_t size, uint64_t offset)
{
    while (size) {
        bool at_hand = offset < cursor->end.text && cursor->end.text - offset <= cursor->text.size;
        if (!at_hand && print_page(cursor, offset)) {
            /* What was read ahead, or a network filesystem's descriptor, may be out of date. */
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
