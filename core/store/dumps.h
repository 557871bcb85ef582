/* A rank's dumps file: a BLOCK_DUMP for each dump, holding this and then a snapshot. */
#pragma once

#include <sys/types.h>

#include "store/block.h"
#include "store/part.h"
#include "store/snapshot.h"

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

/* A rank's dumps as its writer knows them. Set `limit`, and zero the rest. */
struct dump_file {
    uint64_t limit; /* when the file would outgrow this, its older half goes */
    uint64_t size;  /* 0 until the file exists */
};

/* `header` is that of the rank's state. Other hosts have the dump when it returns. */
int dumps_append(struct dump_file *file, struct rank_store *store, struct header header,
                 const struct dump_header *dump, const struct buffer *snapshot);

struct stored_dump {
    const char *host;
    int pid;
    uid_t owner; /* of the file, whose word the paths in it are */
    gid_t group;
    int64_t time;   /* Unix nanoseconds */
    int64_t waited; /* with no progress; 0 if it was not waiting */
    bool requested; /* through control/dump, not by a stall */
    const struct snapshot *snapshot;
};

typedef int dump_visitor(const struct stored_dump *dump, void *context);

/*
 * Visits the rank's dumps, oldest first, until `visit` returns other than 0. Each has the host and
 * the pid of `dump`. As with a log, what precedes any damage is shown.
 */
int dumps_visit(struct rank_store *store, struct stored_dump dump, dump_visitor *visit,
                void *context);
