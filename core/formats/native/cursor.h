/* A cursor is one reader of a segment. It prints a page at a time, and holds no lock meanwhile. */
#pragma once

#include "formats/native/segment_state.h"

struct cursor;

/* Returns NULL if memory ran out. The segment outlives it. */
struct cursor *cursor_create(struct segment *segment);
void cursor_destroy(struct cursor *cursor);

/* Gives bytes that have been measured, or -ESTALE if the log no longer has them. */
int cursor_read(struct cursor *cursor, char *data, size_t size, uint64_t offset);
