#include "store/spool.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/file.h"
#include "store/part.h"
#include "store/type.h"

/* The places of the two checkpoints. In version 1 they follow the head and each other at once. */
#define CHECKPOINT_ROOM (28 << 10)
#define FIRST_CHECKPOINT (SPOOL_RINGS - 2 * CHECKPOINT_ROOM)

#define FIRST_VERSION_LAP (1 << 16)
#define LONGEST_LAP (1 << 22)

static_assert(sizeof(struct spool_head) <= FIRST_CHECKPOINT, "checkpoints follow the head");
static_assert(PART_PREFIX + sizeof(struct checkpoint) <= CHECKPOINT_ROOM, "rings follow those");
static_assert(sizeof(struct ring_memory) % SPOOL_RINGS == 0, "rings are mapped one by one");

static uint32_t checkpoint_offset(uint64_t sequence)
{
    return FIRST_CHECKPOINT + (uint32_t)(sequence % 2) * CHECKPOINT_ROOM;
}

void spool_save_checkpoint(struct spool_head *head, struct checkpoint *checkpoint)
{
    checkpoint->sequence = atomic_load_explicit(&head->sequence, memory_order_relaxed) + 1;
    part_store((char *)head, checkpoint_offset(checkpoint->sequence), checkpoint,
               sizeof(*checkpoint), head->header.trace);
    /* Pairs with whoever reads the file after a kill: the switch comes after the contents. */
    atomic_store_explicit(&head->sequence, checkpoint->sequence, memory_order_release);
}

struct ring_span checkpoint_span(const struct checkpoint *checkpoint, uint32_t ring,
                                 const struct ring_memory *memory, uint64_t end)
{
    return (struct ring_span){
        .memory = memory,
        .lap = checkpoint->lap,
        .cursor = checkpoint->cursors[ring],
        .events = checkpoint->ring_events[ring],
        .oldest = memory->oldest & ~RING_PROTECTED,
        .end = end,
        .gap_type = checkpoint->gap_type,
    };
}

struct recovery {
    int spool;
    const struct header *log_header;
    struct leftovers *leftovers;
    union {
        struct spool_head head;
        char bytes[SPOOL_RINGS];
    } start;
    struct checkpoint checkpoint;
    struct ring_memory *ring; /* of the spool's own lap */
};

/* Reads `size` bytes, with zeros for what has been cut off. */
static int read_padded(int fd, void *data, size_t size, uint64_t offset)
{
    ssize_t count = file_read(fd, data, size, offset);
    if (count < 0)
        return (int)count;
    memset((char *)data + count, 0, size - (size_t)count);
    return 0;
}

int spool_read_head(int spool, struct spool_head *head)
{
    int error = read_padded(spool, head, sizeof(*head), 0);
    head->run_path[sizeof(head->run_path) - 1] = '\0';
    return error;
}

static struct part_place place_in_first_version(const char *spool, uint64_t sequence)
{
    uint32_t rings;
    size_t offset =
        offsetof(struct spool_head, slot) + sequence % 2 * offsetof(struct checkpoint, lap);
    memcpy(&rings, spool + offset + offsetof(struct checkpoint, rings), sizeof(rings));
    size_t size =
        offsetof(struct checkpoint, cursors) + MIN(rings, RING_LIMIT) * sizeof(struct ring_cursor);
    return (struct part_place){offset, (uint32_t)size};
}

static int find_checkpoint(struct recovery *recovery)
{
    const struct spool_head *head = &recovery->start.head;
    const char *bytes = recovery->start.bytes;
    struct checkpoint *checkpoint = &recovery->checkpoint;
    uint64_t trace = recovery->log_header->trace;
    bool is_first_version = head->header.version == 1;
    struct part_place place = {.offset = checkpoint_offset(head->sequence)};
    if (is_first_version)
        place = place_in_first_version(bytes, head->sequence);
    if (header_check(&head->header, FILE_SPOOL) || head->header.trace != trace ||
        part_decode(bytes, SPOOL_RINGS, place, checkpoint, sizeof(*checkpoint), trace))
        return -EBADMSG;

    uint32_t lap = checkpoint->lap = is_first_version ? FIRST_VERSION_LAP : checkpoint->lap;
    bool sound = checkpoint->sequence == head->sequence && checkpoint->rings <= RING_LIMIT && lap &&
                 lap <= LONGEST_LAP && powerof2(lap) && checkpoint->gap_type <= TYPE_LIMIT;
    return sound ? 0 : -EBADMSG;
}

/* Moves the cursors past the blocks that reached the log after the checkpoint. */
static int follow_log(struct recovery *recovery, const struct stored_file *log)
{
    const struct header *header = recovery->log_header;
    struct checkpoint *checkpoint = &recovery->checkpoint;
    struct block_reader reader = {.from = log, .file = header, .offset = checkpoint->written};
    bool just_rotated =
        checkpoint->segment + 1 == header->segment && checkpoint->events == header->first_event;
    if (just_rotated)
        reader.offset = sizeof(*header);

    int64_t size = stored_file_size(log);
    if (size < 0)
        return (int)size;
    if ((checkpoint->segment != header->segment && !just_rotated) || (uint64_t)size < reader.offset)
        return -EBADMSG;

    struct block block;
    int found;
    while ((found = block_read(&reader, &block)) > 0) {
        struct events_header events;
        if (block.kind == BLOCK_EVENTS && events_read_header(&block, &events) &&
            events.after.ring < RING_LIMIT) {
            checkpoint->cursors[events.after.ring] = events.after;
            checkpoint->ring_events[events.after.ring] += events_covered(&events);
        }
    }
    recovery->leftovers->offset = reader.offset;
    block_reader_free(&reader);
    return found;
}

static bool record_holds(const uint64_t *record, uint64_t position)
{
    if (!label_sound(record[0]))
        return false;
    uint64_t check = check_start(position);
    for (uint32_t i = 1; i < label_words(record[0]); i++)
        check = check_add(check, record[i]);
    return record[0] == check_finish(check, record[0] & LABEL_UNCHECKED);
}

static void finish_block(struct recovery *recovery, size_t start, enum block_kind kind)
{
    struct leftovers *leftovers = recovery->leftovers;
    block_finish(&leftovers->blocks, start, kind, recovery->log_header, leftovers->offset);
}

static void recover_type(struct recovery *recovery, const uint64_t *record)
{
    const uint32_t lead = RECORD_LEAST_WORDS + 1;
    struct buffer *out = &recovery->leftovers->blocks;
    if (label_words(record[0]) <= lead)
        return;
    size_t start = block_start(out);
    type_pack(out, (uint32_t)record[2], (const char *)&record[lead],
              (label_words(record[0]) - lead) * sizeof(*record));
    finish_block(recovery, start, BLOCK_TYPES);
}

/* Finds where the ring's records end. They vouch for themselves, so the head is not needed. */
static void check_records(struct recovery *recovery, struct ring_span *span)
{
    uint64_t start = MAX(span->cursor.position, span->oldest);
    for (span->end = start; span->end - start < span->lap;) {
        const uint64_t *record = &span->memory->words[span->end % span->lap];
        if (!record_holds(record, span->end))
            break;
        bool is_notice = label_type(record[0]) == 0;
        if (span->end == span->oldest && span->oldest > span->cursor.position &&
            (!is_notice || label_phase(record[0]) != NOTICE_THREAD || !span->gap_type))
            break;
        if (is_notice && label_phase(record[0]) == NOTICE_TYPE)
            recover_type(recovery, record);
        span->end += label_words(record[0]);
    }
    if (span->end <= start)
        span->end = span->cursor.position;
}

static int recover_ring(struct recovery *recovery, uint32_t ring)
{
    const struct checkpoint *checkpoint = &recovery->checkpoint;
    uint64_t offset = spool_ring_offset(ring, checkpoint->lap);
    int error = read_padded(recovery->spool, recovery->ring,
                            spool_ring_offset(ring + 1, checkpoint->lap) - offset, offset);
    if (error)
        return error;
    recovery->leftovers->dropped += recovery->ring->dropped;

    struct ring_span span = checkpoint_span(checkpoint, ring, recovery->ring, 0);
    span.version = recovery->log_header->version;
    check_records(recovery, &span);
    struct buffer *out = &recovery->leftovers->blocks;
    while (span.cursor.position < span.end && !out->failed) {
        size_t start = block_start(out);
        if (events_pack(out, &span, BLOCK_RING_WORDS, &checkpoint->scale).count)
            finish_block(recovery, start, BLOCK_EVENTS);
        else
            out->size = start;
    }
    if (out->failed)
        return -ENOMEM;
    return span.end < recovery->ring->head ? -EBADMSG : 0;
}

static int recover(struct recovery *recovery, const struct stored_file *log)
{
    int error = read_padded(recovery->spool, &recovery->start, sizeof(recovery->start), 0);
    if (!error)
        error = find_checkpoint(recovery);
    if (!error)
        error = follow_log(recovery, log);
    if (error)
        return error;

    size_t ring_size = spool_ring_offset(1, recovery->checkpoint.lap) - SPOOL_RINGS;
    recovery->ring = malloc(MAX(ring_size, sizeof(*recovery->ring)));
    error = recovery->ring ? 0 : -ENOMEM;
    for (uint32_t ring = 0; !error && ring < recovery->checkpoint.rings; ring++)
        error = recover_ring(recovery, ring);
    free(recovery->ring);
    return error;
}

int spool_recover(int spool, const struct stored_file *log, const struct header *log_header,
                  struct leftovers *leftovers)
{
    struct recovery *recovery = malloc(sizeof(*recovery));
    if (!recovery)
        return -ENOMEM;
    recovery->spool = spool;
    recovery->log_header = log_header;
    recovery->leftovers = leftovers;
    int error = recover(recovery, log);
    free(recovery);
    leftovers->lost = error == -EBADMSG;
    return leftovers->lost ? 0 : error;
}
