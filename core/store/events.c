#include "store/events.h"

#include "base/text.h"
#include "store/part.h"

#define FIRST_HEADER_SIZE offsetof(struct events_header, size)
#define PLAIN_HEADER_SIZE offsetof(struct events_header, skipped)

#define VARINT_MOST_BYTES 10 /* and so the most that one word of a record can become */

/* Most text is one word, such as a communicator's name, and too short to repay a call. */
static ALWAYS_INLINE bool same_words(const char *left, const char *right, size_t size)
{
    const size_t word = sizeof(uint64_t);
    return !memcmp(left, right, word) && (size == word || !memcmp(left, right, size));
}

bool events_text_needs_repair(const char *text, size_t size)
{
    for (size_t at = 0, length; at < size; at += length) {
        length = (unsigned char)text[at] < 0x80 ? 1 : text_character_length(text + at, size - at);
        if (!length)
            return true;
    }
    return false;
}

/* What packing one block remembers. */
struct packer {
    struct event_memory memory[MEMORY_SLOTS];
    bool needs_repair;
};

static ALWAYS_INLINE char *pack_text(char *out, struct packer *packer, struct event_memory *slot,
                                     const uint64_t *words, uint32_t count, bool cut)
{
    const char *text = (const char *)words;
    size_t size = count * sizeof(*words);
    if (!cut && slot->text && size == slot->text_size && same_words(text, slot->text, size))
        return varint_put(out, 0);
    slot->text = text;
    slot->text_size = size;
    while (size && !text[size - 1])
        size--;
    packer->needs_repair |= cut || events_text_needs_repair(text, size);
    return mempcpy(varint_put(out, 1U + cut + 2 * size), text, size);
}

static ALWAYS_INLINE char *pack_number(char *out, uint64_t *remembered, uint64_t number)
{
    uint64_t difference = number - *remembered;
    *remembered = number;
    return varint_put(out, zigzag_encode(difference));
}

static ALWAYS_INLINE char *pack_values(char *out, struct packer *packer, uint64_t label,
                                       const uint64_t *values)
{
    struct event_memory *slot = &packer->memory[label % MEMORY_SLOTS];
    uint32_t numbers = label_numbers(label);
#pragma GCC unroll 8
    for (uint32_t i = 0; i < MEMORY_NUMBERS; i++) {
        if (i == numbers)
            break;
        out = pack_number(out, &slot->numbers[i], values[i]);
    }
    for (uint32_t i = MEMORY_NUMBERS; UNLIKELY(i < numbers); i++)
        out = varint_put(out, zigzag_encode(values[i]));
    uint32_t text_words = label_words(label) - RECORD_LEAST_WORDS - numbers;
    if (text_words)
        out = pack_text(out, packer, slot, values + numbers, text_words, label >> LABEL_CUT & 1);
    return out;
}

static const uint64_t *record_at(const struct ring_span *span, uint64_t position)
{
    return &span->memory->words[position & (span->lap - 1)];
}

/* Moves the cursor to the oldest record, and appends a gap if that passes over any event. */
static struct events_header pack_gap(struct buffer *out, struct ring_span *span,
                                     const struct tick_scale *scale)
{
    const uint64_t *notice = record_at(span, span->oldest);
    struct events_header header = {.size = sizeof(header)};
    span->cursor.position = span->oldest;
    span->cursor.tid = (int32_t)notice[2];
    if (notice[3] <= span->events)
        return header;

    char event[3 * VARINT_MOST_BYTES];
    span->cursor.time = MAX(span->cursor.time, ticks_to_time(scale, notice[1]));
    header.after = span->cursor;
    header.count = 1;
    header.skipped = notice[3] - span->events;
    span->events = notice[3];
    char *end = varint_put(event, label_make(span->gap_type, PHASE_INSTANT, 0));
    end = varint_put(varint_put(end, (uint64_t)span->cursor.time), zigzag_encode(header.skipped));
    buffer_append(out, &header, sizeof(header));
    buffer_append(out, event, (size_t)(end - event));
    return header;
}

struct events_header events_pack(struct buffer *out, struct ring_span *span, uint64_t most_words,
                                 const struct tick_scale *scale)
{
    if (span->cursor.position < span->oldest)
        return pack_gap(out, span, scale);

    /* Locals, because the compiler must assume that a store of bytes changes anything else. */
    const struct ring_span ring = *span;
    const struct tick_scale clock = *scale;
    struct ring_cursor cursor = ring.cursor;
    const uint64_t end = MIN(ring.end, cursor.position + most_words);
    const uint16_t header_size = ring.version == 1 ? FIRST_HEADER_SIZE : PLAIN_HEADER_SIZE;

    size_t most_size = (MIN(ring.end, end + RECORD_MOST_WORDS) - cursor.position);
    char *start = buffer_reserve(out, header_size + most_size * VARINT_MOST_BYTES);
    if (!start)
        return (struct events_header){0};
    char *next = start + header_size;
    struct packer packer = {0};
    uint64_t stored_time = 0;
    uint32_t count = 0;

    while (cursor.position < end) {
        const uint64_t *record = record_at(&ring, cursor.position);
        uint64_t label = record[0];
        if (UNLIKELY(!label_sound(label) || label_words(label) > ring.end - cursor.position)) {
            /* Only a stray write by the program can do this. Its rank must not crash here. */
            cursor.position = ring.end;
            break;
        }
        if (LIKELY(label_type(label))) {
            cursor.time = MAX(cursor.time, ticks_to_time(&clock, record[1]));
            next = varint_put(next, LABEL_FIELD(label, LABEL_PHASE, LABEL_CUT));
            next = varint_put(next, (uint64_t)cursor.time - stored_time);
            next = pack_values(next, &packer, label, record + RECORD_LEAST_WORDS);
            stored_time = (uint64_t)cursor.time;
            count++;
        } else if (label_phase(label) == NOTICE_THREAD && cursor.tid != (int32_t)record[2]) {
            if (count)
                break;
            cursor.tid = (int32_t)record[2];
        }
        cursor.position += label_words(label);
    }

    span->cursor = cursor;
    span->events += count;
    struct events_header header = {
        .after = cursor,
        .count = count,
        .size = header_size,
        .flags = packer.needs_repair ? EVENTS_NEED_REPAIR : 0,
    };
    if (count) {
        memcpy(start, &header, header_size);
        out->size += (size_t)(next - start);
    }
    return header;
}

bool events_read_header(const struct block *block, struct events_header *header)
{
    part_copy(header, sizeof(*header), block->payload, block->size);
    uint16_t size = block->version == 1 ? FIRST_HEADER_SIZE : MAX(header->size, PLAIN_HEADER_SIZE);
    if (size > block->size)
        return false;
    part_copy(header, sizeof(*header), block->payload, size);
    header->size = size;
    return header->count <= BLOCK_EVENT_LIMIT && (!header->skipped || header->count == 1);
}
