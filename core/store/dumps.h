/* A rank's dumps file: a BLOCK_DUMP for each dump, holding this and then a snapshot. */
#pragma once

#include "store/block.h"
#include "store/part.h"

/* It grows at its end, as a part does. */
struct dump_header {
    int64_t time; /* Unix nanoseconds */
    int64_t waited;
    uint32_t requested;
    uint32_t size; /* of this header as stored; 0 in version 1, where the header ends here */
};

static inline void dump_header_put(struct buffer *out, struct dump_header header)
{
    header.size = sizeof(header);
    buffer_append(out, &header, sizeof(header));
}

/* Takes the header off the front of a block's payload. Returns false if the block has none. */
static inline bool dump_header_take(struct block *block, struct dump_header *header)
{
    const size_t least = offsetof(struct dump_header, size) + sizeof(header->size);
    part_copy(header, sizeof(*header), block->payload, block->size);
    size_t size = MAX(header->size, least);
    if (block->kind != BLOCK_DUMP || size > block->size)
        return false;
    part_copy(header, sizeof(*header), block->payload, size);
    block->payload += size;
    block->size -= size;
    return true;
}
