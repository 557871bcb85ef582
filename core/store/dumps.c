#include "store/dumps.h"

/* Appends to `blocks`, as the start of a new file, the dumps in the newer half of the old one. */
static void keep_newer_half(const struct dump_file *file, struct rank_store *store,
                            const struct header *header, struct buffer *blocks)
{
    struct stored_file old;
    if (stored_file_open(&old, store, FILE_DUMPS, 0, NULL))
        return;
    struct block_reader reader = {.from = &old, .file = header, .offset = sizeof(*header)};
    for (struct block block; block_read(&reader, &block) > 0;) {
        if (block.offset + file->limit / 2 < file->size)
            continue;
        size_t start = block_start(blocks);
        buffer_append(blocks, block.payload, block.size);
        block_finish(blocks, start, BLOCK_DUMP, header, sizeof(*header));
    }
    block_reader_free(&reader);
    stored_file_close(&old);
}

int dumps_append(struct dump_file *file, struct rank_store *store, struct header header,
                 const struct dump_header *dump, const struct buffer *snapshot)
{
    struct buffer blocks = {0};
    uint64_t offset = MAX(file->size, sizeof(header));
    header.kind = FILE_DUMPS;
    if (file->size + snapshot->size > file->limit) {
        keep_newer_half(file, store, &header, &blocks);
        offset = sizeof(header);
    }
    size_t start = block_start(&blocks);
    dump_header_put(&blocks, *dump);
    buffer_append(&blocks, snapshot->data, snapshot->size);
    block_finish(&blocks, start, BLOCK_DUMP, &header, offset);

    bool anew = offset == sizeof(header);
    int error = anew ? stored_file_replace(store, header, &blocks)
                     : stored_file_append(store, FILE_DUMPS, &blocks, offset);
    if (!error)
        file->size = offset + blocks.size;
    buffer_free(&blocks);
    if (error != -ENOENT || anew)
        return error;
    file->size = 0;
    return dumps_append(file, store, header, dump, snapshot);
}

/* A dump that cannot be decoded is passed over. */
static int visit_block(struct block *block, struct stored_dump dump, dump_visitor *visit,
                       void *context)
{
    struct dump_header header;
    if (!dump_header_take(block, &header))
        return 0;
    struct snapshot snapshot = {0};
    dump.time = header.time;
    dump.waited = header.waited;
    dump.requested = header.requested;
    dump.snapshot = &snapshot;
    int result = snapshot_decode(&snapshot, block->payload, block->size);
    if (!result)
        result = visit(&dump, context);
    else if (result != -ENOMEM)
        result = 0;
    snapshot_free(&snapshot);
    return result;
}

int dumps_visit(struct rank_store *store, struct stored_dump dump, dump_visitor *visit,
                void *context)
{
    struct header header;
    struct stat status;
    struct stored_file file;
    int result = stored_file_open(&file, store, FILE_DUMPS, 0, &status);
    if (result)
        return result;
    dump.owner = status.st_uid;
    dump.group = status.st_gid;
    struct block_reader reader = {.from = &file, .file = &header, .offset = sizeof(header)};
    if (!stored_file_read_header(&file, FILE_DUMPS, &header))
        for (struct block block; !result && (result = block_read(&reader, &block)) > 0;)
            result = visit_block(&block, dump, visit, context);
    block_reader_free(&reader);
    stored_file_close(&file);
    return result;
}
