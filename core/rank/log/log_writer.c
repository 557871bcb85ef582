#include "rank/log/log_writer.h"

#include "rank/guest/wakeup.h"
#include "rank/log/rings.h"
#include "rank/log/types.h"

/* A backlog is written, and its room freed, after this much of the rings. */
#define BATCH_WORDS (RING_WORDS / 2)
#define SLOW_BACKLOG_WORDS (RING_WORDS / 4 * 3) /* for a ring that takes seconds to fill */
#define TYPES_BLOCK_SIZE (32 << 10)

/* A block takes about this part of the size cap at most, so that a small cap is kept too. */
#define BLOCKS_IN_CAP 32

/* `out` is bound for `offset` in the segment that has `header`. */
static void put_types(struct buffer *out, const struct header *header, uint64_t offset,
                      uint32_t known, uint32_t types)
{
    while (known < types && !out->failed) {
        size_t start = block_start(out);
        while (known < types && out->size - start < TYPES_BLOCK_SIZE) {
            const struct definition *definition = types_defined[++known];
            type_pack(out, known, definition->text, definition->size);
        }
        block_finish(out, start, BLOCK_TYPES, header, offset);
    }
}

static void summarize_types(struct log_writer *log, uint32_t types)
{
    while (log->types < types) {
        const struct definition *definition = types_defined[++log->types];
        log->summary.needs_repair |= events_text_needs_repair(definition->text, definition->size);
    }
}

static void put_new_types(struct log_writer *log)
{
    uint32_t types = types_count();
    struct segment_writer *segment = &log->segment;
    put_types(&segment->tail, &segment->header, segment->tail_offset, log->types, types);
    summarize_types(log, types);
}

/* It is born with the types so far: what a kill leaves in the rings may need any of them. */
static int begin_next_segment(struct log_writer *log)
{
    struct header header = log->segment.header;
    header.segment++;
    header.first_event = log->checkpoint.events;
    if (header.segment >= 2)
        stored_file_remove(&log->segment.trace->store, FILE_LOG, header.segment - 2);

    struct buffer blocks = {0};
    uint32_t types = types_count();
    put_types(&blocks, &header, sizeof(header), 0, types);
    int error = segment_begin(&log->segment, &header, &blocks);
    if (log->segment.header.segment == header.segment) {
        log->summary = (struct log_summary){.segment = header.segment};
        log->types = 0;
        summarize_types(log, types);
    }
    buffer_free(&blocks);
    return error;
}

int log_writer_open(struct log_writer *log, struct trace *trace, uint64_t max_size)
{
    *log = (struct log_writer){.max_size = max_size ? max_size : UINT64_MAX};
    struct header header = trace->state.header;
    header.kind = FILE_LOG;

    /* The ranks start together and fill their rings together, but should not write together. */
    log->drained_at = time_now(CLOCK_MONOTONIC);
    if (trace->write_interval)
        log->drained_at -= (int64_t)(header.trace % (uint64_t)trace->write_interval);

    int error = segment_open(&log->segment, trace);
    if (!error)
        error = segment_begin(&log->segment, &header, &(struct buffer){0});
    log->checkpoint.written = segment_size(&log->segment);
    return error;
}

void log_writer_close(struct log_writer *log)
{
    segment_close(&log->segment);
}

static int flush(struct log_writer *log)
{
    int error = segment_write(&log->segment);
    if (error)
        return error;
    log->checkpoint.segment = log->segment.header.segment;
    log->checkpoint.written = segment_size(&log->segment);
    log->summary.size = log->checkpoint.written;
    log->segment.trace->state.heartbeat.summaries[log->summary.segment % 2] = log->summary;
    rings_commit(&log->checkpoint);
    wakeup_program();
    return 0;
}

static int rotate(struct log_writer *log)
{
    int error = flush(log);
    if (!error)
        error = segment_sync(&log->segment);
    if (!error)
        error = begin_next_segment(log);
    return error ? error : flush(log);
}

int log_writer_start_over(struct log_writer *log)
{
    struct segment_writer *segment = &log->segment;
    uint32_t emptied = segment->header.segment;
    segment_give_up(segment);
    int error = begin_next_segment(log);
    if (error)
        return error;
    stored_file_remove(&segment->trace->store, FILE_LOG, emptied);
    return flush(log);
}

bool log_writer_allow_gaps(struct log_writer *log)
{
    if (!log->checkpoint.gap_type)
        log->checkpoint.gap_type = label_type(types_try_to_define(GAP_TYPE));
    return log->checkpoint.gap_type;
}

static bool segment_is_full(const struct log_writer *log)
{
    const struct segment_writer *segment = &log->segment;
    return segment_size(segment) + log->max_size / BLOCKS_IN_CAP > log->max_size / 2 &&
           log->checkpoint.events > segment->header.first_event;
}

static int drain_ring(struct log_writer *log, uint32_t ring, uint64_t end)
{
    struct segment_writer *segment = &log->segment;
    struct buffer *out = &segment->tail;
    struct checkpoint *checkpoint = &log->checkpoint;
    struct ring_span span = checkpoint_span(checkpoint, ring, rings_memory(ring), end);
    uint64_t block_words = MIN(BLOCK_RING_WORDS, log->max_size / BLOCKS_IN_CAP / 10);
    uint64_t batch_start = span.cursor.position;
    int error = 0;
    while (!error && span.cursor.position < end) {
        if (segment_is_full(log) && (error = rotate(log)))
            break;
        size_t start = block_start(out);
        struct events_header block = events_pack(out, &span, block_words, &checkpoint->scale);
        if (block.count)
            block_finish(out, start, BLOCK_EVENTS, &segment->header, segment->tail_offset);
        else
            out->size = start;
        checkpoint->cursors[ring] = span.cursor;
        checkpoint->ring_events[ring] = span.events;
        checkpoint->events += events_covered(&block);
        log_summary_add(&log->summary, &block);

        if (span.cursor.position - batch_start >= BATCH_WORDS || out->failed) {
            error = flush(log);
            batch_start = span.cursor.position;
        }
    }
    return error;
}

bool log_writer_is_due(const struct log_writer *log)
{
    const struct trace *trace = log->segment.trace;
    int64_t waited = time_now(CLOCK_MONOTONIC) - log->drained_at;
    return waited >= trace->write_interval || trace->state.identity.spool_home == SPOOL_IN_MEMORY ||
           rings_backlog() >= (waited < SECOND ? BACKLOG_WORDS : SLOW_BACKLOG_WORDS);
}

int log_writer_drain(struct log_writer *log, const struct tick_scale *scale, bool with_events)
{
    int error = log->segment.error ? flush(log) : 0;
    if (error)
        return error;
    log->checkpoint.scale = *scale;
    if (with_events)
        log->drained_at = time_now(CLOCK_MONOTONIC);

    /* Pairs with draft_finish. An event's type is defined before it, so types are counted last. */
    uint64_t ends[RING_LIMIT];
    uint32_t rings = with_events ? log->checkpoint.rings : 0;
    for (uint32_t ring = 0; ring < rings; ring++)
        ends[ring] = atomic_load_explicit(&rings_memory(ring)->head, memory_order_acquire);
    put_new_types(log);

    for (uint32_t ring = 0; !error && ring < rings; ring++)
        error = drain_ring(log, ring, ends[ring]);
    return error ? error : flush(log);
}

bool log_writer_has_untold_losses(const struct log_writer *log)
{
    const struct state_file *state = &log->segment.trace->state;
    if (state->identity.spool_home != SPOOL_IN_MEMORY)
        return false;
    return state->heartbeat.error ? log->counted_version != rings_version()
                                  : state->heartbeat.unwritten != 0;
}

/* Counts the events in the tail's blocks, from the first that has not reached the file. */
static uint64_t count_unwritten_in_tail(const struct segment_writer *segment)
{
    struct block_reader reader = {
        .from = &segment->file, .file = &segment->header, .offset = segment->tail_offset};
    struct block block;
    while (reader.offset < segment_size(segment) && block_read(&reader, &block) > 0)
        continue;
    block_reader_free(&reader);
    reader.tail = &segment->tail;
    reader.tail_offset = segment->tail_offset;

    uint64_t count = 0;
    struct events_header events;
    while (reader.offset < segment_size(segment) && block_read(&reader, &block) > 0)
        if (block.kind == BLOCK_EVENTS && events_read_header(&block, &events))
            count += events_covered(&events);
    block_reader_free(&reader);
    return count;
}

uint64_t log_writer_count_unwritten(struct log_writer *log)
{
    log->counted_version = rings_version();
    const struct checkpoint *checkpoint = &log->checkpoint;
    uint64_t count = count_unwritten_in_tail(&log->segment);
    struct buffer scratch = {0};
    for (uint32_t ring = 0; rings_are_protected() && ring < checkpoint->rings; ring++) {
        const struct ring_memory *memory = rings_memory(ring);
        struct ring_span span = checkpoint_span(checkpoint, ring, memory, memory->head);
        for (; span.cursor.position < span.end && !scratch.failed; scratch.size = 0)
            count += events_pack(&scratch, &span, BLOCK_RING_WORDS, &checkpoint->scale).count;
    }
    buffer_free(&scratch);
    return count;
}

struct size_cap size_cap_divide(uint64_t max_size)
{
    const uint64_t kibibyte = 1 << 10, mebibyte = 1 << 20;
    if (!max_size)
        return (struct size_cap){.dumps = 16 * mebibyte, .snapshot = SNAPSHOT_SIZE_LIMIT * 3 / 4};
    struct size_cap cap = {
        .log = max_size,
        .dumps = MIN(MAX(max_size / 16, 256 * kibibyte), 16 * mebibyte),
        .snapshot = MIN(MAX(max_size / 32, 64 * kibibyte), 16 * mebibyte),
    };
    /* A state has room for two snapshots and more. A smaller cap has no room to give. */
    if (max_size >= mebibyte)
        cap.log -= cap.dumps + 3 * cap.snapshot;
    return cap;
}
