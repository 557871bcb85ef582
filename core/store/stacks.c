#include "store/stacks.h"

#include "store/block.h"

/* Older captures are kept while the file stays within this size. */
#define KEPT_SIZE (256 << 10)

const char *stack_state_name(uint32_t state)
{
    static const char *const names[] = {"unknown", "running", "blocked", "stopped", "crashed"};
    return names[state < COUNT_OF(names) ? state : STACK_UNKNOWN];
}

static void append_older(struct rank_store *store, const struct header *header,
                         struct buffer *blocks)
{
    struct stored_file old;
    if (stored_file_open(&old, store, FILE_STACKS, 0, NULL))
        return;
    struct block_reader reader = {.from = &old, .file = header, .offset = sizeof(*header)};
    for (struct block block;
         block_read(&reader, &block) > 0 && blocks->size + block.size <= KEPT_SIZE;) {
        size_t start = block_start(blocks);
        buffer_append(blocks, block.payload, block.size);
        block_finish(blocks, start, block.kind, header, sizeof(*header));
    }
    block_reader_free(&reader);
    stored_file_close(&old);
}

int stacks_store(struct rank_store *store, struct header header, const struct snapshot *stacks)
{
    header.kind = FILE_STACKS;
    struct buffer blocks = {0};
    size_t start = block_start(&blocks);
    int error = snapshot_encode(stacks, &blocks);
    block_finish(&blocks, start, BLOCK_STACKS, &header, sizeof(header));
    append_older(store, &header, &blocks);

    if (!error)
        error = stored_file_replace(store, header, &blocks);
    buffer_free(&blocks);
    return error;
}

bool stacks_exist(struct rank_store *store)
{
    return stored_file_version(store, FILE_STACKS);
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

int stacks_visit(struct rank_store *store, int (*visit)(struct snapshot *stacks, void *context),
                 void *context)
{
    struct header header;
    struct stored_file file;
    int result = stored_file_open(&file, store, FILE_STACKS, 0, NULL)
                     ?: stored_file_read_header(&file, FILE_STACKS, &header);
    struct block_reader reader = {.from = &file, .file = &header, .offset = sizeof(header)};
    for (struct block block; !result && (result = block_read(&reader, &block)) > 0;) {
        struct snapshot stacks = {0};
        result = 0;
        if (block.kind == BLOCK_STACKS && !snapshot_decode(&stacks, block.payload, block.size) &&
            stacks_capture(&stacks) && has_frames_in_order(&stacks))
            result = visit(&stacks, context);
        snapshot_free(&stacks);
    }
    block_reader_free(&reader);
    stored_file_close(&file);
    return result;
}

static int take_first(struct snapshot *stacks, void *taken)
{
    *(struct snapshot *)taken = *stacks;
    *stacks = (struct snapshot){0};
    return 1;
}

int stacks_read_latest(struct rank_store *store, struct snapshot *stacks)
{
    int result = stacks_visit(store, take_first, stacks);
    return result > 0 ? 0 : result ?: -EBADMSG;
}
