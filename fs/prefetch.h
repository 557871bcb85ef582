/*
 * Makes a file's next bytes on another thread while its reader is busy with the last.
 *
 * The kernel reads ahead only through the page cache, which large files bypass. This starts once a
 * reader has gone some megabytes in order, and stops when it seeks or reaches the end.
 */
#pragma once

#include <sys/uio.h>

#include "formats/stream.h"

/* Start it zeroed. */
struct prefetch {
    pthread_mutex_t mutex;      /* guards the rest, and is held while bytes are lent */
    uint64_t next;              /* where a read in order would begin */
    uint64_t in_order;          /* how many bytes have been read so */
    struct prefetch_ring *ring; /* or NULL */
};

/*
 * Notes a read. If all its bytes are or will soon be at hand, it lends them as `parts` and returns
 * true; the caller then calls prefetch_return. Otherwise the caller reads for itself.
 */
bool prefetch_borrow(struct prefetch *prefetch, struct stream_reader *reader, size_t size,
                     uint64_t offset, struct iovec parts[2]);
void prefetch_return(struct prefetch *prefetch);

/* Call it before the reader is closed. */
void prefetch_free(struct prefetch *prefetch);
