/* Finds the function, file and line of an address in a binary, and those that it is inlined into.
 */
#pragma once

#include "symbols/object.h"

#define SOURCE_INLINE_LIMIT 64

struct source_position {
    char function[256]; /* demangled, without its parameters; or "" */
    const char *file;   /* NULL if unknown; it lasts until the object is closed */
    int line;
};

/*
 * Gives the innermost first, and returns how many, at least one. Without `with_lines` it reads no
 * debug information, which can take far longer than the symbols do.
 */
size_t source_find(struct object *object, uint64_t address, bool with_lines,
                   struct source_position positions[SOURCE_INLINE_LIMIT]);
