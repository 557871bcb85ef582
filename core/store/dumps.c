#include "store/dumps.h"

#include "store/run_folder.h"

/* Appends to `blocks`, as the start of a new file, the dumps in the newer half of the old one. */
static void keep_newer_half(const struct dump_file *file, int run, const struct header *header,
                            struct buffer *blocks)
{
    struct block_reader reader = {
        .fd = run_file_open(run, RANK_FILE(FILE_DUMPS, header->rank), O_RDONLY, NULL),
        .file = header,
        .offset = sizeof(*header),
    };
    for (struct block block; reader.fd >= 0 && block_read(&reader, &block) > 0;) {
        if (block.offset + file->limit / 2 < file->size)
            continue;
        size_t start = block_start(blocks);
        buffer_append(blocks, block.payload, block.size);
        block_finish(blocks, start, BLOCK_DUMP, header, sizeof(*header));
    }
    block_reader_free(&reader);
    file_close(&reader.fd);
}

/* Returns -ENOENT if someone has deleted or emptied the file. */
static int extend(int run, int rank, const struct buffer *blocks, uint64_t offset, bool sync)
{
    struct stat status;
    int fd =
        buffer_error(blocks) ?: run_file_open(run, RANK_FILE(FILE_DUMPS, rank), O_WRONLY, &status);
    int error = fd >= 0 && (uint64_t)status.st_size < offset ? -ENOENT : MIN(fd, 0);
    if (!error)
        error = file_write(fd, blocks->data, blocks->size, offset);
    if (!error && sync)
        error = file_sync(fd);
    file_close(&fd);
    return error;
}

int dumps_append(struct dump_file *file, int run, struct header header, bool sync,
                 const struct dump_header *dump, const struct buffer *snapshot)
{
    struct buffer blocks = {0};
    uint64_t offset = MAX(file->size, sizeof(header));
    header.kind = FILE_DUMPS;
    if (file->size + snapshot->size > file->limit) {
        keep_newer_half(file, run, &header, &blocks);
        offset = sizeof(header);
    }
    size_t start = block_start(&blocks);
    dump_header_put(&blocks, *dump);
    buffer_append(&blocks, snapshot->data, snapshot->size);
    block_finish(&blocks, start, BLOCK_DUMP, &header, offset);

    bool anew = offset == sizeof(header);
    int error = anew ? run_file_replace(run, header, &blocks, sync)
                     : extend(run, header.rank, &blocks, offset, sync);
    if (!error)
        file->size = offset + blocks.size;
    buffer_free(&blocks);
    if (error != -ENOENT || anew)
        return error;
    file->size = 0;
    return dumps_append(file, run, header, sync, dump, snapshot);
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

int dumps_visit(int run, int rank, struct stored_dump dump, dump_visitor *visit, void *context)
{
    struct header header;
    struct stat status;
    struct block_reader reader = {
        .fd = run_file_open(run, RANK_FILE(FILE_DUMPS, rank), O_RDONLY, &status),
        .file = &header,
        .offset = sizeof(header),
    };
    if (reader.fd < 0)
        return reader.fd;
    dump.owner = status.st_uid;
    dump.group = status.st_gid;
    int result = 0;
    if (!header_read(reader.fd, FILE_DUMPS, &header))
        for (struct block block; !result && (result = block_read(&reader, &block)) > 0;)
            result = visit_block(&block, dump, visit, context);
    block_reader_free(&reader);
    close(reader.fd);
    return result;
}
