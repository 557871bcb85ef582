/*
 * Finds the function, file and line of an address in a binary, and those that it is inlined into.
 */
#pragma once

#include "symbols/object.h"

#define SOURCE_INLINE_LIMIT 64

struct source_name {
    char text[256];
};

/*
 * A symbol as the source has it: demangled, and without its parameters, its version, or the
 * compiler's mark on a copy, such as ".constprop.0". NULL gives "".
 */
struct source_name source_plain_name(const char *symbol);

struct source_position {
    struct source_name function;
    const char *file; /* NULL if unknown; it lasts until the object is closed */
    int line;
};

/*
 * Gives the innermost first, and returns how many, at least one. Without `with_lines` it reads no
 * debug information, which can take far longer than the symbols do.
 */
size_t source_find(struct object *object, uint64_t address, bool with_lines,
                   struct source_position positions[SOURCE_INLINE_LIMIT]);
