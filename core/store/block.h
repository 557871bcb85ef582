/*
 * After its header, a log or dumps file is a series of checksummed blocks.
 *
 * The checksum is seeded with the block's place, so that it holds nowhere else: stale or misplaced
 * data is never taken for a trace.
 */
#pragma once

#include "base/buffer.h"
#include "store/stored_file.h"

#define BLOCK_MARK 0xb10c

/* A reader passes over a kind that it does not know. */
enum block_kind {
    BLOCK_TYPES = 1,
    BLOCK_EVENTS,
    BLOCK_DUMP,
    BLOCK_STACKS,
    BLOCK_NAMES,
    BLOCK_SUMMARY,
    BLOCK_SAMPLES,
};

struct block_header {
    uint64_t checksum;
    uint16_t mark; /* BLOCK_MARK: lets a reader search for good blocks after a bad one */
    uint16_t kind;
    uint32_t size; /* of the payload */
};

struct block {
    enum block_kind kind;
    const char *payload;
    size_t size;
    uint64_t offset; /* of its header in the file */
    uint64_t checksum;
    uint32_t version; /* of its file */
};

/* Starts a block in `out` and returns where, for block_finish. The caller appends the payload. */
size_t block_start(struct buffer *out);

/* `out` is bound for `offset` in the file that has the header `file`. */
void block_finish(struct buffer *out, size_t start, enum block_kind kind, const struct header *file,
                  uint64_t offset);

/* Reads the blocks of a file in order. Set the first group of fields, and zero the rest. */
struct block_reader {
    const struct stored_file *from;
    const struct header *file;
    uint64_t offset;           /* of the next block */
    const struct buffer *tail; /* optional: stands in for the file from `tail_offset` on */
    uint64_t tail_offset;

    struct buffer window; /* the bytes from `window_offset` on */
    uint64_t window_offset;
};

/*
 * Returns 1 and a block that lasts until the next call; 0 where no valid block starts at `offset`,
 * which is the end of what is committed; or a negative errno.
 */
int block_read(struct block_reader *reader, struct block *block);

/* After block_read gave 0: whether a valid block lies further on, so that this is no torn tail. */
bool block_follows_damage(struct block_reader *reader);

void block_reader_free(struct block_reader *reader);
