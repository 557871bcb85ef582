/*
 * A record is an event as its thread leaves it in a ring: whole 64-bit words, quick to store.
 *
 *     word 0     the label, below
 *     word 1     ticks
 *     then       the values of the int and float fields
 *     then       the str fields, each with its NUL, padded with NULs to a whole word
 *
 * The label's check covers the record and its position. Whoever reads a ring after its writer's
 * death therefore believes only what the thread really wrote there, and nothing of another lap.
 */
#pragma once

#include "base/common.h"

#define RING_WORDS (UINT64_C(1) << 17) /* in one lap */
#define RING_SLACK_WORDS 8192          /* with the words before the first lap */
#define RECORD_LEAST_WORDS 2
#define RECORD_MOST_WORDS 8000
#define RECORD_TEXT_LIMIT 60000 /* bytes in all of an event's strings */
#define FIELD_LIMIT 64
#define TYPE_LIMIT 65000 /* types are numbered from 1 to this */

enum phase {
    PHASE_BEGIN,
    PHASE_END, /* has no values, whatever its type's fields */
    PHASE_INSTANT,
    PHASE_END_WITH_VALUES,
};

/* Records of type 0 are not events, but notices. Their phase says what their numbers mean. */
enum {
    NOTICE_THREAD, /* the thread whose events follow; and how many events the ring has had */
    NOTICE_TYPE,   /* the type whose definition is in the text */
};

/* The label's fields, by their lowest bit. */
enum {
    LABEL_PHASE = 0,
    LABEL_TYPE = 2,
    LABEL_CUT = 18, /* set if the strings were too long */
    LABEL_NUMBERS = 19,
    LABEL_WORDS = 26,
    LABEL_CHECK = 40,
};

#define LABEL_FIELD(label, field, next) \
    ((uint32_t)((label) >> (field)) & ((UINT32_C(1) << ((next) - (field))) - 1))
#define LABEL_UNCHECKED ((UINT64_C(1) << LABEL_CHECK) - 1)

/*
 * A ring. Positions count words from its start and never wrap. A record that starts near the end of
 * the lap runs on into the slack, so that it is always in one piece.
 */
struct ring_memory {
    _Atomic uint64_t head;    /* the position after the last whole record */
    _Atomic uint64_t dropped; /* events for which there was no room */

    /*
     * The thread may have overwritten all before this position, at which a NOTICE_THREAD stands.
     * The thread moves it on, but not while the helper has set RING_PROTECTED in it.
     */
    _Atomic uint64_t oldest;

    uint64_t padding[13];
    uint64_t words[RING_WORDS + RING_SLACK_WORDS - 16];
};

#define RING_PROTECTED (UINT64_C(1) << 63)

static inline uint64_t label_make(uint32_t type, uint32_t phase, uint32_t numbers)
{
    return (uint64_t)type << LABEL_TYPE | phase | (uint64_t)numbers << LABEL_NUMBERS;
}

static inline uint32_t label_phase(uint64_t label)
{
    return LABEL_FIELD(label, LABEL_PHASE, LABEL_TYPE);
}

static inline uint32_t label_type(uint64_t label)
{
    return LABEL_FIELD(label, LABEL_TYPE, LABEL_CUT);
}

static inline uint32_t label_numbers(uint64_t label)
{
    return LABEL_FIELD(label, LABEL_NUMBERS, LABEL_WORDS);
}

static inline uint32_t label_words(uint64_t label)
{
    return LABEL_FIELD(label, LABEL_WORDS, LABEL_CHECK);
}

/* Whether the record's parts fit in it, and it fits in the ring's slack. */
static inline bool label_sound(uint64_t label)
{
    return label_words(label) >= RECORD_LEAST_WORDS + label_numbers(label) &&
           label_words(label) <= RECORD_MOST_WORDS;
}

/* The check starts from the position, and takes in words 1 and up, and last the label. */
static inline uint64_t check_start(uint64_t position)
{
    return ~position;
}

static inline uint64_t check_add(uint64_t check, uint64_t word)
{
    return (check ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint64_t check_finish(uint64_t check, uint64_t label)
{
    return label | (check_add(check, label) & ~LABEL_UNCHECKED);
}
