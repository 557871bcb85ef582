/*
 * A part is a stored struct that can grow: a manifest, identity, heartbeat, seal or checkpoint.
 *
 * Its first member is a uint64_t checksum of the rest, and on disk its size goes before it, in
 * eight bytes. Add fields only at its end, and let zero mean "not known": a reader fills what an
 * older writer left out with zeros, and passes over what a newer one added.
 */
#pragma once

#include "base/common.h"

#define PART_PREFIX sizeof(uint64_t)

/* Where a part lies in its file. */
struct part_place {
    uint64_t offset;
    uint32_t unstated_size; /* in format version 1, which stores no size; else 0 */
};

/* Both set the checksum of `part`. The first writes with one call, the second to a mapped file. */
int part_write(int fd, struct part_place place, void *part, size_t size, uint64_t seed);
void part_store(char *file, uint32_t offset, void *part, size_t size, uint64_t seed);

/*
 * Fills `part` from the first `file_size` bytes of its file. Returns -ENOENT if there are only
 * zeros in its place, or -EBADMSG if it is damaged; `part` is then zeros.
 */
int part_decode(const char *file, size_t file_size, struct part_place place, void *part,
                size_t size, uint64_t seed);

/* The rule of growth itself: copies what both sizes have, and fills the rest with zeros. */
void part_copy(void *part, size_t size, const void *stored, size_t stored_size);
