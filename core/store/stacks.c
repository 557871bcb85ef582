#include "store/stacks.h"

#include "base/file.h"
#include "store/block.h"
#include "store/run_folder.h"

/* Older captures are kept while the file stays within this size. */
#define KEPT_SIZE (256 << 10)

const char *stack_state_name(uint32_t state)
{
    static const char *const names[] = {"unknown", "running", "blocked", "stopped", "crashed"};
    return names[state < COUNT_OF(names) ? state : STACK_UNKNOWN];
}

static void append_older(int run, const struct header *header, struct buffer *blocks)
{
    struct block_reader reader = {
        .fd = run_file_open(run, RANK_FILE(FILE_STACKS, header->rank), O_RDONLY, NULL),
        .file = header,
        .offset = sizeof(*header),
    };
    for (struct block block; reader.fd >= 0 && block_read(&reader, &block) > 0 &&
                             blocks->size + block.size <= KEPT_SIZE;) {
        size_t start = block_start(blocks);
        buffer_append(blocks, block.payload, block.size);
        block_finish(blocks, start, block.kind, header, sizeof(*header));
    }
    block_reader_free(&reader);
    file_close(&reader.fd);
}

int stacks_store(int run, struct header header, const struct snapshot *stacks)
{
    header.kind = FILE_STACKS;
    struct buffer blocks = {0};
    size_t start = block_start(&blocks);
    int error = snapshot_encode(stacks, &blocks);
    block_finish(&blocks, start, BLOCK_STACKS, &header, sizeof(header));
    append_older(run, &header, &blocks);

    if (!error)
        error = run_file_replace(run, header, &blocks, false);
    buffer_free(&blocks);
    return error;
}

bool stacks_exist(int run, int rank)
{
    return !faccessat(run, run_file_name(RANK_FILE(FILE_STACKS, rank)).text, F_OK, 0);
}

/* Threads that shared frames could make a small file stand for a vast text. */
static bool has_frames_in_order(const struct snapshot *stacks)
{
    uint64_t next = 1;
    const struct stack *thread;
    for (uint32_t row = 1; (thread = stacks_thread(stacks, row)); row++) {
        if (thread->frames && thread->first_frame != next)
            return false;
        next += thread->frames;
    }
    return next - 1 <= snapshot_count(stacks, SNAPSHOT_FRAMES);
}

int stacks_visit(int run, int rank, int (*visit)(struct snapshot *stacks, void *context),
                 void *context)
{
    struct header header;
    int fd = run_file_open(run, RANK_FILE(FILE_STACKS, rank), O_RDONLY, NULL);
    int result = fd < 0 ? fd : header_read(fd, FILE_STACKS, &header);
    struct block_reader reader = {.fd = fd, .file = &header, .offset = sizeof(header)};
    for (struct block block; !result && (result = block_read(&reader, &block)) > 0;) {
        struct snapshot stacks = {0};
        result = 0;
        if (block.kind == BLOCK_STACKS && !snapshot_decode(&stacks, block.payload, block.size) &&
            stacks_capture(&stacks) && has_frames_in_order(&stacks))
            result = visit(&stacks, context);
        snapshot_free(&stacks);
    }
    block_reader_free(&reader);
    file_close(&fd);
    return result;
}
