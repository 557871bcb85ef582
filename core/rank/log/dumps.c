#include "rank/log/dumps.h"

#include "base/file.h"
#include "store/block.h"
#include "store/layout.h"

static struct header file_header(const struct trace *trace)
{
    struct header header = trace->state.header;
    header.kind = FILE_DUMPS;
    return header;
}

/* Appends to `blocks`, as the start of a new file, the dumps in the newer half of the old one. */
static void keep_newer_half(const struct dump_file *file, const struct trace *trace,
                            struct buffer *blocks)
{
    struct header header = file_header(trace);
    struct block_reader reader = {
        .fd = file_open(trace->run, layout_rank_file(header.rank, "dumps").text, O_RDONLY, NULL),
        .file = &header,
        .offset = sizeof(header),
    };
    for (struct block block; reader.fd >= 0 && block_read(&reader, &block) > 0;) {
        if (block.offset + file->limit / 2 < file->size)
            continue;
        size_t start = block_start(blocks);
        buffer_append(blocks, block.payload, block.size);
        block_finish(blocks, start, BLOCK_DUMP, &header, sizeof(header));
    }
    block_reader_free(&reader);
    file_close(&reader.fd);
}

static int write_blocks(const struct trace *trace, const struct buffer *blocks, uint64_t offset)
{
    struct header header = file_header(trace);
    struct layout_name name = layout_rank_file(header.rank, "dumps");
    struct layout_name staging = layout_rank_file(header.rank, "dumps.new");
    bool anew = offset == sizeof(header);
    struct stat status;
    int fd = anew ? file_open(trace->run, staging.text, O_WRONLY | O_CREAT | O_TRUNC, &status)
                  : file_open(trace->run, name.text, O_WRONLY, &status);
    int error = fd >= 0 && !anew && (uint64_t)status.st_size < offset ? -ENOENT : MIN(fd, 0);
    if (!error)
        error = file_write(fd, blocks->data, blocks->size, offset);
    if (!error && anew)
        error = header_commit(fd, header);
    if (!error && trace->shared)
        error = file_sync(fd);
    file_close(&fd);
    if (!error && anew && renameat(trace->run, staging.text, trace->run, name.text))
        error = -errno;
    if (error && anew)
        unlinkat(trace->run, staging.text, 0);
    return error;
}

int dump_file_append(struct dump_file *file, const struct trace *trace,
                     const struct dump_header *dump, const struct buffer *snapshot)
{
    struct header header = file_header(trace);
    struct buffer blocks = {0};
    uint64_t offset = MAX(file->size, sizeof(header));
    if (file->size + snapshot->size > file->limit) {
        keep_newer_half(file, trace, &blocks);
        offset = sizeof(header);
    }
    size_t start = block_start(&blocks);
    dump_header_put(&blocks, *dump);
    buffer_append(&blocks, snapshot->data, snapshot->size);
    block_finish(&blocks, start, BLOCK_DUMP, &header, offset);

    int error = blocks.failed ? -ENOMEM : write_blocks(trace, &blocks, offset);
    if (!error)
        file->size = offset + blocks.size;
    buffer_free(&blocks);
    if (error != -ENOENT || offset == sizeof(header))
        return error;
    file->size = 0; /* someone has deleted or emptied it */
    return dump_file_append(file, trace, dump, snapshot);
}
