/*
 * The rings that carry records from the program's threads to the helper, and their spool.
 *
 * Each ring has one producer at a time. Only the helper makes rings, so that no thread of the
 * program ever touches a file. Ring 0 is shared: it takes definitions, and the events of threads
 * that could not get a ring of their own.
 */
#pragma once

#include "rank/writer/trace.h"
#include "store/spool.h"

struct ring {
    _Alignas(128) _Atomic uint64_t tail; /* all before this is in the log */
    struct ring_memory *memory;
    _Atomic bool retired; /* its trace has ended: whoever has it gives it back */
    bool taken;           /* guarded by the pool's mutex */
};

/* For the helper. */

/* Makes the spool in the best place that will take one, and says where in `trace->state`. */
int rings_create(struct trace *trace, const struct launch *launch, struct checkpoint *checkpoint);

/* `keep_spool` leaves the file for a sealer. */
void rings_destroy(const struct trace *trace, bool keep_spool);

/* Adds a ring if a thread is waiting for one. With no `checkpoint` to record it in, refuses. */
void rings_provide(const struct trace *trace, struct checkpoint *checkpoint);

/* Records that the log has all before the cursors, and frees that room. */
void rings_commit(const struct checkpoint *checkpoint);

const struct ring_memory *rings_memory(uint32_t ring);
uint64_t rings_dropped(void);

/* While storage is stuck, threads drop what does not fit rather than wait. */
void rings_set_stuck(bool stuck);

/* For the program's threads. */

/* These return NULL if there is none to be had. */
struct ring *ring_take(void);
struct ring *ring_take_shared(void);
void ring_give_back(struct ring *ring);

/* The position before which any record may start. */
uint64_t ring_limit(const struct ring *ring);

/* Waits until a record may start at `head`. Returns false if it must be dropped. */
bool ring_wait_for_room(const struct ring *ring, uint64_t head);

void rings_forget_after_fork(void);
