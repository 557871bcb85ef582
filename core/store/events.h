/*
 * Packs a ring's records into blocks, and unpacks them.
 *
 * A BLOCK_EVENTS holds one thread's events, and needs no other such block to be read. After a
 * struct events_header, each event is these varints:
 *
 *     its tag: type * 4 + phase
 *     nanoseconds since the event before it, or since 1970
 *     for each number, its zigzagged difference from the one remembered
 *     if it has strings: 0 for those remembered; else 1 + cut + 2 * their size, and their bytes
 *
 * What is remembered is the last event whose tag is the same modulo MEMORY_SLOTS.
 */
#pragma once

#include "store/block.h"
#include "store/record.h"
#include "store/state.h"
#include "store/ticks.h"
#include "store/varint.h"

#define MEMORY_SLOTS 32
#define MEMORY_NUMBERS 8 /* later numbers are stored as their difference from 0 */

#define BLOCK_RING_WORDS 8192 /* a block takes no new record after this much of a ring */
#define BLOCK_EVENT_LIMIT (BLOCK_RING_WORDS / RECORD_LEAST_WORDS)

/* How far a ring has been packed. */
struct ring_cursor {
    uint64_t position;
    int64_t time; /* of the last event: a thread's times never run backwards */
    int32_t tid;
    uint32_t ring;
};

enum events_flag {
    EVENTS_NEED_REPAIR = 1 << 0, /* a string was cut, or is not valid UTF-8 */
};

/* It grows at its end, as a part does. Fields at the end that are zero need not be stored. */
struct events_header {
    struct ring_cursor after; /* tells recovery what the log already has */
    uint32_t count;

    /* Version 1 ends here. */
    uint16_t size;    /* of this header as stored */
    uint16_t flags;   /* enum events_flag */
    uint64_t skipped; /* if not 0, the block's one event is a gap, which stands for so many */
};

/* The type of a gap: name, category and fields. */
#define GAP_TYPE "rankfs.gap", "rankfs", "events:int"

/* How many of the program's events the block accounts for, whether it has them or not. */
static inline uint64_t events_covered(const struct events_header *header)
{
    return header->skipped ? header->skipped : header->count;
}

static inline void log_summary_add(struct log_summary *summary, const struct events_header *header)
{
    summary->events += header->skipped ? 0 : header->count;
    summary->skipped += header->skipped;
    summary->needs_repair |= header->flags & EVENTS_NEED_REPAIR;
}

struct event_memory {
    uint64_t numbers[MEMORY_NUMBERS];
    const char *text;
    size_t text_size;
};

/* A stretch of one ring to be packed. */
struct ring_span {
    const struct ring_memory *memory;
    uint64_t lap; /* the words in one lap of the ring: a power of two */
    struct ring_cursor cursor;
    uint64_t events; /* how many the ring had before the cursor */
    uint64_t oldest; /* as in the ring: if the cursor is before it, a gap comes first */
    uint64_t end;
    uint32_t gap_type;
    uint32_t version; /* of the log that the blocks are for */
};

/*
 * Appends the payload of one block, from about `most_words` of `span`, and moves its cursor on.
 * Returns the block's header. If its count is 0, only notices were passed and nothing is appended.
 */
struct events_header events_pack(struct buffer *out, struct ring_span *span, uint64_t most_words,
                                 const struct tick_scale *scale);

/* Whether a reader must change these bytes to show them. NULs may part several strings. */
bool events_text_needs_repair(const char *text, size_t size);

/* What it remembers lies apart from it, so that the compiler can keep all of it in registers. */
struct unpacker {
    const char *next;
    const char *end;
    uint64_t time;
    struct event_memory *slot; /* of the event being read */
    struct event_memory *memory;
};

/* Each of these returns false if the block is malformed. */
bool events_read_header(const struct block *block, struct events_header *header);

static inline bool unpacker_init(struct unpacker *unpacker,
                                 struct event_memory memory[MEMORY_SLOTS],
                                 const struct block *block, struct events_header *header)
{
    if (!events_read_header(block, header))
        return false;
    memset(memory, 0, MEMORY_SLOTS * sizeof(*memory));
    *unpacker = (struct unpacker){
        .next = block->payload + header->size,
        .end = block->payload + block->size,
        .memory = memory,
    };
    return true;
}

/* Starts the next event, and sets `unpacker->time`. Its type says which of the others to call. */
static inline bool unpack_event(struct unpacker *unpacker, uint64_t *tag)
{
    uint64_t elapsed;
    if (!varint_get(&unpacker->next, unpacker->end, tag) ||
        !varint_get(&unpacker->next, unpacker->end, &elapsed))
        return false;
    unpacker->time += elapsed;
    unpacker->slot = &unpacker->memory[*tag % MEMORY_SLOTS];
    return true;
}

static inline bool unpack_number(struct unpacker *unpacker, uint32_t index, uint64_t *number)
{
    if (!varint_get(&unpacker->next, unpacker->end, number))
        return false;
    *number = zigzag_decode(*number);
    if (LIKELY(index < MEMORY_NUMBERS))
        *number = unpacker->slot->numbers[index] += *number;
    return true;
}

/* Leaves the strings in `unpacker->slot`, parted by NULs. Those missing at the end are empty. */
static inline bool unpack_text(struct unpacker *unpacker, bool *cut)
{
    uint64_t code;
    if (!varint_get(&unpacker->next, unpacker->end, &code))
        return false;
    *cut = code && (code - 1) % 2;
    if (code) {
        uint64_t size = (code - 1) / 2;
        if (size > (size_t)(unpacker->end - unpacker->next))
            return false;
        unpacker->slot->text = unpacker->next;
        unpacker->slot->text_size = size;
        unpacker->next += size;
    }
    return true;
}
