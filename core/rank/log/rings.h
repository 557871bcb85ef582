/*
 * The rings that carry records from the program's threads to the helper, and their spool.
 *
 * Each ring has one producer at a time. Only the helper makes rings, so that no thread of the
 * program ever touches a file. Ring 0 is shared: it takes definitions, and the events of threads
 * that could not get a ring of their own.
 *
 * While the rings are protected, a thread reuses only the room of records that are in the log.
 * Otherwise, as with record=recent, it overwrites its oldest records and needs no helper.
 */
#pragma once

#include "rank/log/trace.h"
#include "store/spool.h"

/* A thread renews its room, and leaves a NOTICE_THREAD, after about this much of its ring. */
#define STRIDE_WORDS (RING_WORDS / 32)
#define STRIDES_KEPT 64

/* A thread wakes the helper once this much of its protected ring is not in the log. */
#define BACKLOG_WORDS (RING_WORDS / 4)

struct ring {
    _Alignas(128) _Atomic uint64_t tail; /* all before this is in the log */
    struct ring_memory *memory;
    _Atomic bool retired; /* its trace has ended: whoever has it gives it back */
    bool taken;           /* guarded by the pool's mutex */

    /* The rest is the producer's. */
    uint64_t events;                /* how many it had when it was last given back */
    uint64_t strides[STRIDES_KEPT]; /* where the last began: `memory->oldest` is always one */
    uint32_t stride_count;
};

/* For the helper. */

/* Makes the spool on the host, or failing that in memory. The rings start protected. */
int rings_create(struct trace *trace, const struct launch *launch, struct checkpoint *checkpoint);

/* `keep_spool` leaves the file for a sealer. */
void rings_destroy(const struct trace *trace, bool keep_spool);

/* Adds a ring if a thread is waiting for one. With no `checkpoint` to record it in, refuses. */
void rings_provide(const struct trace *trace, struct checkpoint *checkpoint);

/* Records that the log has all before the cursors, and frees that room. */
void rings_commit(struct checkpoint *checkpoint);

/* The helper may read records only while the rings are protected. */
void rings_protect(bool protect);
bool rings_are_protected(void);

/* A number that changes whenever a thread records something. */
uint64_t rings_version(void);

/* The most words that any ring holds and the log lacks. */
uint64_t rings_backlog(void);

const struct ring_memory *rings_memory(uint32_t ring);
uint64_t rings_dropped(void);

/* While storage is stuck, threads drop what does not fit rather than wait. */
void rings_set_stuck(bool stuck);

/* For the program's threads. */

/* These return NULL if there is none to be had. */
struct ring *ring_take(void);
struct ring *ring_take_shared(void);
void ring_give_back(struct ring *ring);

/*
 * Makes room for a stride that starts at `head` with a NOTICE_THREAD, waiting for the helper if
 * need be. Returns the position before which records may start, or 0 if they must be dropped.
 */
uint64_t ring_start_stride(struct ring *ring, uint64_t head);

void rings_forget_after_fork(void);
