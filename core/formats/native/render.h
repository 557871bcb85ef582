/*
 * Turns a BLOCK_EVENTS into JSON lines, or only works out how long they would be.
 *
 * A file's size must be known before any of it is read, so measuring is the faster by far. Both
 * return -EBADMSG for a block that no writer makes.
 */
#pragma once

#include "formats/native/template.h"

struct tally {
    uint64_t size;
    uint64_t lines;
    uint64_t skipped;  /* the events that it stands for, if its one line is a gap */
    uint64_t repaired; /* lines with text that was cut, or was not valid UTF-8 */
};

int render_measure(const struct templates *templates, int rank, const struct block *block,
                   struct tally *tally);

/* Appends the lines of a block that has been measured. */
int render_print(const struct templates *templates, int rank, const struct block *block,
                 struct buffer *out);
