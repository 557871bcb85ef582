/*
 * Makes the file behind a rank's rings, and maps its parts. Only the helper uses it.
 *
 * A store to a mapped file raises SIGBUS once the file has been cut short, and can stall on a
 * network filesystem. So the spool is never in SOURCE, which scripts clean and hosts share. It is
 * in a folder of the host's own, with all of its space allocated, and may be opened only to read.
 */
#pragma once

#include "host/spools.h"
#include "rank/log/trace.h"

struct spool_file {
    struct spool_head *head; /* mapped; NULL while there is no spool */
    int lock_holder;         /* the file, where its mappings would not keep its lock; or -1 */
};

/*
 * Makes the spool in `folder`, or with NULL in the process's memory, and says where it is in
 * `trace->state`. Close it even if this fails.
 */
int spool_file_create(struct spool_file *spool, struct trace *trace, const char *folder);

/* `keep` leaves the file for a sealer. Rings that are mapped stay so. */
void spool_file_close(struct spool_file *spool, const struct trace *trace, bool keep);

/* Maps a new ring, which the caller unmaps. Returns NULL if there is no room for it. */
struct ring_memory *spool_file_add_ring(const struct trace *trace, uint32_t number);
