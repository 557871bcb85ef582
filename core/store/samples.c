#include "store/samples.h"

#include "store/block.h"
#include "store/run_folder.h"

/* Over a year on each of 64 threads, and small enough to be summed over all of a rank's rows. */
#define LONGEST_TIME (INT64_MAX / 4096)

/* The sizes of the two snapshots that follow it in what samples_encode gives. */
struct encoded_sizes {
    uint32_t summary, stacks;
};

void samples_free(struct rank_samples *samples)
{
    snapshot_free(&samples->summary);
    snapshot_free(&samples->stacks);
}

size_t samples_frames(const struct rank_samples *samples, const struct sampled_stack *stack,
                      const struct stack_frame *frames[SAMPLED_DEPTH_LIMIT])
{
    size_t first = SAMPLED_DEPTH_LIMIT;
    const struct stack_link *link;
    for (uint32_t row = stack->link;
         first && (link = snapshot_row(&samples->stacks, SNAPSHOT_LINKS, row));
         row = link->caller < row ? link->caller : 0) {
        const struct stack_frame *frame =
            snapshot_row(&samples->stacks, SNAPSHOT_FRAMES, link->frame);
        if (!frame)
            break;
        frames[--first] = frame;
    }
    size_t count = SAMPLED_DEPTH_LIMIT - first;
    for (size_t i = 0; i < count; i++)
        frames[i] = frames[first + i];
    return count;
}

static bool is_time(int64_t time)
{
    return 0 <= time && time <= LONGEST_TIME;
}

static bool is_usage_sound(const struct usage *usage)
{
    return is_time(usage->running) && is_time(usage->ready) && is_time(usage->main_running) &&
           is_time(usage->main_ready) && is_time(usage->outside_running) &&
           is_time(usage->outside_ready) && is_time(usage->outside_blocked);
}

static bool are_resources_sound(const struct resources *all)
{
    return all && 0 <= all->rank && all->rank < RANK_LIMIT && all->taken >= 0 && all->began >= 0 &&
           is_time(all->elapsed) && is_time(all->unsampled) && is_time(all->period) &&
           is_time(all->loader_time) && is_time(all->loader_busy) &&
           is_time(all->children_running) && is_time(all->watched) && is_time(all->own_busy) &&
           is_time(all->own_idle) && is_time(all->own_stolen) && is_time(all->throttled) &&
           is_usage_sound(&all->total);
}

static bool is_summary_sound(const struct rank_samples *samples)
{
    const struct usage *usage;
    for (uint32_t row = 1; (usage = samples_period(samples, row)); row++)
        if (row > SNAPSHOT_PERIOD_LIMIT || !is_usage_sound(usage))
            return false;
    const struct sampled_place *place;
    for (uint32_t row = 1; (place = samples_place(samples, row)); row++)
        if (row > SAMPLED_PLACE_LIMIT || !is_time(place->time) || !is_time(place->ready) ||
            place->ready > place->time || !is_time(place->before_short_wait) ||
            !is_time(place->before_long_wait))
            return false;
    return are_resources_sound(samples_resources(samples));
}

static bool are_stacks_sound(const struct rank_samples *samples)
{
    const struct sampled_stack *stack;
    for (uint32_t row = 1; (stack = samples_stack(samples, row)); row++)
        if (row > SAMPLED_STACK_LIMIT + SAMPLED_PLACE_LIMIT || !is_time(stack->time) ||
            !samples_place(samples, stack->place))
            return false;
    return true;
}

static void read_next_stacks(struct block_reader *reader, struct rank_samples *samples)
{
    for (struct block block; block_read(reader, &block) > 0;) {
        if (block.kind != BLOCK_SAMPLES)
            continue;
        if (snapshot_decode(&samples->stacks, block.payload, block.size) ||
            !are_stacks_sound(samples))
            snapshot_free(&samples->stacks);
        return;
    }
}

int samples_visit(int fd, enum samples_detail detail, samples_visitor *visit, void *context)
{
    struct header header;
    if (header_read(fd, FILE_SAMPLES, &header))
        return 0;
    struct block_reader summaries = {
        .from = WHOLE_FILE(fd), .file = &header, .offset = sizeof(header)};
    struct block_reader stacks = summaries;
    struct block block;
    int result = 0;
    while (!result && block_read(&summaries, &block) > 0 && block.kind != BLOCK_SAMPLES) {
        if (block.kind != BLOCK_SUMMARY)
            continue;
        struct rank_samples samples = {0};
        int error = snapshot_decode(&samples.summary, block.payload, block.size);
        if (detail == SAMPLES_WHOLE)
            read_next_stacks(&stacks, &samples);
        if (!error && is_summary_sound(&samples))
            result = visit(&samples, context);
        samples_free(&samples);
    }
    block_reader_free(&summaries);
    block_reader_free(&stacks);
    return result;
}

int samples_encode(const struct rank_samples *samples, struct buffer *encoded)
{
    struct encoded_sizes sizes = {0};
    size_t start = encoded->size;
    buffer_append(encoded, &sizes, sizeof(sizes));
    int error = snapshot_encode(&samples->summary, encoded);
    size_t middle = encoded->size;
    error = error ?: snapshot_encode(&samples->stacks, encoded);
    if (error)
        return error;
    sizes.summary = (uint32_t)(middle - start - sizeof(sizes));
    sizes.stacks = (uint32_t)(encoded->size - middle);
    memcpy(encoded->data + start, &sizes, sizeof(sizes));
    return 0;
}

static void add_blocks(struct buffer *blocks, const struct header *header, enum block_kind kind,
                       const struct buffer *encoded)
{
    struct encoded_sizes sizes;
    for (size_t at = 0; encoded->size - at >= sizeof(sizes);) {
        memcpy(&sizes, encoded->data + at, sizeof(sizes));
        at += sizeof(sizes);
        if ((size_t)sizes.summary + sizes.stacks > encoded->size - at)
            return;
        size_t start = block_start(blocks);
        if (kind == BLOCK_SUMMARY)
            buffer_append(blocks, encoded->data + at, sizes.summary);
        else
            buffer_append(blocks, encoded->data + at + sizes.summary, sizes.stacks);
        block_finish(blocks, start, kind, header, sizeof(*header));
        at += (size_t)sizes.summary + sizes.stacks;
    }
}

int samples_store(int run, uint64_t id, const struct buffer *encoded)
{
    struct header header = {.kind = FILE_SAMPLES, .trace = id};
    struct buffer blocks = {0};
    add_blocks(&blocks, &header, BLOCK_SUMMARY, encoded);
    add_blocks(&blocks, &header, BLOCK_SAMPLES, encoded);
    int error = buffer_error(encoded) ?: run_file_replace(run, header, &blocks);
    buffer_free(&blocks);
    return error;
}
