#include "store/block.h"

#include "store/checksum.h"

/* Payloads are never larger. A damaged size therefore costs little memory. */
#define LOG_BLOCK_LIMIT (256 << 10)
#define DUMP_BLOCK_LIMIT (128 << 20)

#define FIRST_READ (16 << 10)
#define LARGEST_READ (256 << 10)

/* How far past a bad block to look for a good one, and how many false marks to try. */
#define SEARCH_DISTANCE (4 << 20)
#define SEARCH_TRIES 1024

static uint64_t place_seed(const struct header *file, uint64_t offset)
{
    return file->trace + ((uint64_t)file->segment << 44) + offset;
}

size_t block_start(struct buffer *out)
{
    size_t start = out->size;
    buffer_append(out, &(struct block_header){0}, sizeof(struct block_header));
    return start;
}

void block_finish(struct buffer *out, size_t start, enum block_kind kind, const struct header *file,
                  uint64_t offset)
{
    if (out->failed)
        return;
    size_t size = out->size - start;
    struct block_header header = {
        .mark = BLOCK_MARK,
        .kind = (uint16_t)kind,
        .size = (uint32_t)(size - sizeof(header)),
    };
    memcpy(out->data + start, &header, sizeof(header));
    checksum_set(out->data + start, size, place_seed(file, offset + start));
}

static ssize_t read_with_tail(const struct block_reader *reader, char *data, size_t size,
                              uint64_t offset)
{
    if (!reader->tail || !reader->tail->size)
        return stored_file_read(reader->from, data, size, offset);
    if (offset < reader->tail_offset)
        return stored_file_read(reader->from, data, MIN(size, reader->tail_offset - offset),
                                offset);
    size_t skip = MIN(offset - reader->tail_offset, reader->tail->size);
    size = MIN(size, reader->tail->size - skip);
    memcpy(data, reader->tail->data + skip, size);
    return (ssize_t)size;
}

/* Points `*data` at the bytes from `offset` on. Returns how many: `size` or more, if they exist. */
static ssize_t peek(struct block_reader *reader, uint64_t offset, size_t size, const char **data)
{
    struct buffer *window = &reader->window;
    if (offset < reader->window_offset || offset + size > reader->window_offset + window->size) {
        /* Read-ahead grows while reading goes on, so that one block or a small file stays cheap. */
        size_t wanted = MAX(size, MIN(MAX(window->size * 2, FIRST_READ), LARGEST_READ));
        window->size = 0;
        reader->window_offset = offset;
        if (!buffer_reserve(window, wanted))
            return -ENOMEM;
        ssize_t count = read_with_tail(reader, window->data, wanted, offset);
        if (count < 0)
            return count;
        window->size = (size_t)count;
    }
    *data = window->data + (offset - reader->window_offset);
    return (ssize_t)(reader->window_offset + window->size - offset);
}

static int read_at(struct block_reader *reader, uint64_t offset, struct block *block)
{
    struct block_header header;
    const char *data;
    ssize_t count = peek(reader, offset, sizeof(header), &data);
    if (count < (ssize_t)sizeof(header))
        return (int)MIN(count, 0);
    memcpy(&header, data, sizeof(header));
    uint32_t limit = reader->file->kind == FILE_LOG ? LOG_BLOCK_LIMIT : DUMP_BLOCK_LIMIT;
    if (header.mark != BLOCK_MARK || header.size > limit)
        return 0;

    size_t size = sizeof(header) + header.size;
    count = peek(reader, offset, size, &data);
    if (count < (ssize_t)size)
        return (int)MIN(count, 0);
    if (!checksum_holds(data, size, place_seed(reader->file, offset)))
        return 0;
    *block = (struct block){
        .kind = header.kind,
        .payload = data + sizeof(header),
        .size = header.size,
        .offset = offset,
        .checksum = header.checksum,
        .version = reader->file->version,
    };
    return 1;
}

int block_read(struct block_reader *reader, struct block *block)
{
    int found = read_at(reader, reader->offset, block);
    if (found > 0)
        reader->offset += sizeof(struct block_header) + block->size;
    return found;
}

bool block_follows_damage(struct block_reader *reader)
{
    const uint16_t mark = BLOCK_MARK;
    const size_t lead = offsetof(struct block_header, mark);
    uint64_t offset = reader->offset + 1;
    for (int tries = 0; tries < SEARCH_TRIES && offset < reader->offset + SEARCH_DISTANCE;) {
        const char *data;
        ssize_t count = peek(reader, offset, sizeof(struct block_header), &data);
        if (count < (ssize_t)sizeof(struct block_header))
            break;
        const char *found = memmem(data + lead, (size_t)count - lead, &mark, sizeof(mark));
        if (!found) {
            offset += (size_t)count - lead - 1;
            continue;
        }
        struct block block;
        offset += (size_t)(found - data) - lead;
        if (read_at(reader, offset++, &block) > 0)
            return true;
        tries++;
    }
    return false;
}

void block_reader_free(struct block_reader *reader)
{
    buffer_free(&reader->window);
}
