#include "formats/native/index.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/task.h"
#include "store/checksum.h"

#define PAGE_TEXT_SIZE (64 << 10)

#define THREAD_LIMIT 8
#define THREAD_SHARE (256 << 10) /* bytes of blocks that repay starting a thread */

struct index_batch_item {
    struct block block;
    struct tally tally;
    int error; /* as from render_measure */
};

/*
 * Blocks of events that are measured at once, on as many processors as they can keep busy. A long
 * log must be measured to its end before its size is known, and its blocks are independent.
 */
struct index_batch {
    struct buffer items; /* of struct index_batch_item, in the order of adding */
    struct buffer payloads;
};

struct index_work {
    struct index_batch_item *items;
    size_t count;
    atomic_size_t next;
    const struct templates *templates;
    int rank;
};

/* Copies the block. Returns whether there is room for another. */
static bool batch_add(struct index_batch *batch, const struct block *block)
{
    buffer_append(&batch->items, &(struct index_batch_item){.block = *block},
                  sizeof(struct index_batch_item));
    buffer_append(&batch->payloads, block->payload, block->size);
    return batch->items.size + batch->payloads.size < THREAD_LIMIT * THREAD_SHARE;
}

static void *measure_items(void *context)
{
    struct index_work *work = context;
    for (size_t i; (i = work->next++) < work->count;) {
        struct index_batch_item *item = &work->items[i];
        item->error = render_measure(work->templates, work->rank, &item->block, &item->tally);
    }
    return NULL;
}

static size_t count_threads(const struct index_batch *batch)
{
    cpu_set_t processors;
    size_t useful = MIN(batch->payloads.size / THREAD_SHARE, THREAD_LIMIT);
    if (useful < 2 || sched_getaffinity(0, sizeof(processors), &processors))
        return 1;
    return MIN(useful, (size_t)CPU_COUNT(&processors));
}

/* Fills in every item's tally and error. */
static int batch_measure(struct index_batch *batch, const struct templates *templates, int rank)
{
    if (batch->items.failed || batch->payloads.failed)
        return -ENOMEM;
    struct index_work work = {
        .items = BUFFER_ITEMS(&batch->items, struct index_batch_item),
        .count = BUFFER_COUNT(&batch->items, struct index_batch_item),
        .templates = templates,
        .rank = rank,
    };
    const char *payload = buffer_string(&batch->payloads);
    for (size_t i = 0; i < work.count; payload += work.items[i++].block.size)
        work.items[i].block.payload = payload;

    /* What a thread that cannot be started would have done is left to the others. */
    pthread_t helpers[THREAD_LIMIT];
    size_t started = 0;
    for (size_t wanted = count_threads(batch) - 1; wanted; wanted--)
        started += !pthread_create(&helpers[started], NULL, measure_items, &work);
    measure_items(&work);
    while (started)
        pthread_join(helpers[--started], NULL);
    return 0;
}

void index_init(struct index *index)
{
    *index = (struct index){.end = MARK_START};
}

void index_free(struct index *index)
{
    index_finish(index);
    buffer_free(&index->marks);
    buffer_free(&index->type_blocks);
}

void index_finish(struct index *index)
{
    templates_free(&index->templates);
}

static void pass_block(struct index_mark *mark, const struct block *block, uint64_t text_size)
{
    mark->log = block->offset + sizeof(struct block_header) + block->size;
    mark->text += text_size;
    mark->hash = checksum(&block->checksum, sizeof(block->checksum), mark->hash);
}

static struct index_mark last_mark(const struct index *index)
{
    size_t count = BUFFER_COUNT(&index->marks, struct index_mark);
    return count ? BUFFER_ITEMS(&index->marks, struct index_mark)[count - 1] : MARK_START;
}

static int add_block(struct index *index, const struct block *block, struct tally tally)
{
    if (index->end.text - last_mark(index).text >= PAGE_TEXT_SIZE)
        buffer_append(&index->marks, &index->end, sizeof(index->end));
    if (index->marks.failed)
        return -ENOMEM;
    pass_block(&index->end, block, tally.size);
    index->events += tally.skipped ? 0 : tally.lines;
    index->skipped += tally.skipped;
    index->repaired += tally.repaired;
    return 0;
}

static int add_types(struct index *index, const struct block *block)
{
    int error = templates_add(&index->templates, *block);
    if (error)
        return error;
    buffer_append(&index->type_blocks, &block->offset, sizeof(block->offset));
    return index->type_blocks.failed ? -ENOMEM : add_block(index, block, (struct tally){0});
}

/* Empties the batch. */
static int add_events(struct index *index, struct index_batch *batch, int rank)
{
    int error = batch->items.size ? batch_measure(batch, &index->templates, rank) : 0;
    for (size_t i = 0; !error && i < BUFFER_COUNT(&batch->items, struct index_batch_item); i++) {
        const struct index_batch_item *item =
            &BUFFER_ITEMS(&batch->items, struct index_batch_item)[i];
        error = item->error ? item->error : add_block(index, &item->block, item->tally);
    }
    batch->items.size = batch->payloads.size = 0;
    return error;
}

int index_extend(struct index *index, struct block_reader *reader)
{
    struct index_batch batch = {0};
    int error = 0, found = 1;
    for (reader->offset = index->end.log; !error && found > 0;) {
        struct block block;
        found = block_read(reader, &block);
        bool is_events = found > 0 && block.kind == BLOCK_EVENTS;
        if (is_events && batch_add(&batch, &block))
            continue;
        error = add_events(index, &batch, reader->file->rank);
        if (!error && found > 0 && !is_events)
            error = block.kind == BLOCK_TYPES ? add_types(index, &block)
                                              : add_block(index, &block, (struct tally){0});
        if (!error && found > 0)
            error = task_check();
    }
    buffer_free(&batch.items);
    buffer_free(&batch.payloads);
    return error ? error : found;
}

/* For a block that was there when the index was made. */
static int read_again(struct block_reader *reader, struct block *block)
{
    int found = block_read(reader, block);
    return found ? MIN(found, 0) : -ESTALE;
}

int index_verify(const struct index *index, struct block_reader *reader)
{
    struct index_mark mark = MARK_START;
    for (reader->offset = mark.log; mark.log < index->end.log;) {
        struct block block;
        int error = read_again(reader, &block);
        if (error)
            return error;
        pass_block(&mark, &block, 0);
    }
    return mark.hash == index->end.hash ? 0 : -ESTALE;
}

void index_find(const struct index *index, uint64_t offset, struct index_mark *from,
                struct index_mark *to)
{
    const struct index_mark *marks = BUFFER_ITEMS(&index->marks, struct index_mark);
    size_t count = BUFFER_COUNT(&index->marks, struct index_mark);
    size_t next = 0; /* becomes the first mark past `offset` */
    for (size_t limit = count; next < limit;) {
        size_t middle = next + (limit - next) / 2;
        if (marks[middle].text <= offset)
            next = middle + 1;
        else
            limit = middle;
    }
    *from = next ? marks[next - 1] : MARK_START;
    *to = next < count ? marks[next] : index->end;
}

int index_print(struct block_reader *reader, const struct templates *templates,
                struct index_mark from, struct index_mark to, struct buffer *out)
{
    for (reader->offset = from.log; from.log < to.log && from.text <= to.text;) {
        struct block block;
        size_t before = out->size;
        int error = read_again(reader, &block);
        if (!error && block.kind == BLOCK_EVENTS)
            error = render_print(templates, reader->file->rank, &block, out);
        if (error)
            return error == -EBADMSG ? -ESTALE : error;
        pass_block(&from, &block, out->size - before);
    }
    return from.hash == to.hash && from.text == to.text ? 0 : -ESTALE;
}
