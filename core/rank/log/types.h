/* The event types that this process has defined. They last as long as it does. */
#pragma once

#include <rankfs.h>

#include "store/type.h"

/* A rankfs_type is its records' label, less phase, size and check, and with these above it. */
#define TYPE_SPAN_SHIFT LABEL_CHECK
#define TYPE_QUICK (UINT64_C(1) << 61) /* it has no strings, and the clock is the TSC */
#define TYPE_HAS_TEXT (UINT64_C(1) << 62)
#define TYPE_VALID (UINT64_C(1) << 63)

/* The program's own types, which have no category, are numbered from 1. The others give 0. */
static inline uint32_t type_span_number(rankfs_type type)
{
    return (uint16_t)(type >> TYPE_SPAN_SHIFT);
}

struct definition {
    rankfs_type type;
    uint64_t text_fields; /* a bit for each field that is a string */
    uint32_t field_count;
    size_t size;
    char text[];
};

/* By type number. An entry never changes once its type has been given out. */
extern const struct definition *types_defined[TYPE_LIMIT + 1];

/* The highest type number so far. */
uint32_t types_count(void);

/* Returns 0, after a warning, if the definition is bad. If new, it goes to `announce` first. */
rankfs_type types_define(const char *name, const char *category, const char *fields,
                         void (*announce)(const struct definition *definition));

/* For the helper, which a thread that is defining a type may be waiting for. Gives 0 meanwhile. */
rankfs_type types_try_to_define(const char *name, const char *category, const char *fields);

void types_unlock_after_fork(void);
