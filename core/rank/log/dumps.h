/* Appends to a rank's dumps file. When that outgrows its limit, the older half goes. */
#pragma once

#include "rank/log/trace.h"
#include "store/dumps.h"

/* Only the helper uses it. Set `limit`, and zero the rest. */
struct dump_file {
    uint64_t limit;
    uint64_t size; /* 0 until the file exists */
};

int dump_file_append(struct dump_file *file, const struct trace *trace,
                     const struct dump_header *dump, const struct buffer *snapshot);
