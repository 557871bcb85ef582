/* The hooks that calls.table names, by their file. A `flag` is NULL in a call that has none. */
#pragma once

#include <limits.h>

#include "rank/mpi/quick_poll.h"
#include "rank/tracker/tracker.h"

/* Marks a wrapper whose hooks are inlined, but for what is NEVER_INLINE. */
#define QUICK __attribute__((flatten))

/* lifecycle.c */
void lifecycle_start(struct call *call);
void lifecycle_started(struct call *call, int result);
void lifecycle_finalized(struct call *call, int result);
void lifecycle_close(int result);
void lifecycle_abort(struct call *call, int code);

/* fatal.c: called before and after MPI_Init. It learns nothing from an unknown library. */
void fatal_errors_watch(void);

/* point.c */
void point_send(struct call *call, MPI_Comm comm, int dest, int tag, int64_t count,
                MPI_Datatype datatype, uint32_t flags);
void point_receive(struct call *call, MPI_Comm comm, int source, int tag, int64_t count,
                   MPI_Datatype datatype);
void point_send_blocking(struct call *call, MPI_Comm handle, int dest, int tag, int64_t count,
                         MPI_Datatype datatype);
void point_sent(struct call *call, int result);
void point_receive_blocking(struct call *call, MPI_Comm comm, int source, int tag, int64_t count,
                            MPI_Datatype datatype);
void point_received(struct call *call, int result, const MPI_Status *status);
void point_exchange(struct call *call, MPI_Comm comm, int dest, int send_tag, int64_t send_count,
                    MPI_Datatype send_type, int source, int receive_tag, int64_t receive_count,
                    MPI_Datatype receive_type);
void point_partitioned(struct call *call, MPI_Comm handle, int rank, int partitions, int64_t count,
                       MPI_Datatype datatype, uint32_t flags);
void point_detach(struct call *call);
void point_detached(struct call *call, int result);

void probe_begin(struct call *call, MPI_Comm handle, int source, int tag);
void probe_end(struct call *call, int result, const int *flag, const MPI_Message *message,
               const MPI_Status *status);
void probe_receive(struct call *call, const MPI_Message *message, int64_t count,
                   MPI_Datatype datatype);

/* requests.c */
void completion_begin(struct call *call, int count, const MPI_Request *variables,
                      enum call_awaits awaits);
MPI_Status *completion_begin_many(struct call *call, int count, const MPI_Request *variables,
                                  MPI_Status *statuses, enum call_awaits awaits);
void completion_end_one(struct call *call, int result, const int *flag, const int *index,
                        const MPI_Status *status);
void completion_end_all(struct call *call, int result, const int *flag, const MPI_Status *statuses);
void completion_end_some(struct call *call, int result, const int *count, const int *indices,
                         const MPI_Status *statuses);

/* For a test that leaves the handle alone. With no `status`, success does not end the request. */
void completion_end_peek(struct call *call, int result, const int *flag, const MPI_Status *status);

void handle_start(struct call *call, const MPI_Request *variable);
void handle_start_all(struct call *call, int count, const MPI_Request *variables);
void handle_cancel(struct call *call, const MPI_Request *variable);
void handle_free(struct call *call, const MPI_Request *variable);

/* collective.c */
#define NO_ROOT INT_MIN
void collective_begin(struct call *call, struct comm *comm);
void collective_begin_data(struct call *call, MPI_Comm handle, int root, int64_t count,
                           MPI_Datatype datatype);

/* A gather or scatter: each rank's own block, and a block as the root sees it. */
void collective_begin_blocks(struct call *call, MPI_Comm comm, int root, const void *own,
                             int64_t own_count, MPI_Datatype own_type, int64_t root_count,
                             MPI_Datatype root_type);

/* For a call in which each member has a size of its own. `bytes` may be NO_BYTES. */
void collective_begin_varied(struct call *call, struct comm *comm, int root, int64_t bytes);

void collective_begin_open(struct call *call, MPI_Comm comm, const char *filename);

/* What a rank sends or receives, as the program gave it. The arrays are by rank. */
struct share {
    const void *buffer;
    int64_t count;
    MPI_Datatype type;
    const void *counts; /* if there is one for each rank: MPI_Count in a large call, else int */
    const MPI_Datatype *types;
};

#define SAME_FOR_ALL(buffer, count, type) ((struct share){buffer, count, type, NULL, NULL})
#define FOR_EACH_RANK(buffer, counts, type) ((struct share){buffer, 0, type, counts, NULL})
#define TYPED_FOR_EACH_RANK(buffer, counts, types) \
    ((struct share){buffer, 0, MPI_DATATYPE_NULL, counts, types})

/*
 * For a call with one size, after the hook that begins it: its own block must be as large as those
 * that it has for the others.
 */
void balance_blocks(struct call *call, struct share own, struct share each);

/* These begin the calls whose sizes vary by rank. */
void balance_gather(struct call *call, MPI_Comm comm, int root, struct share send,
                    struct share receive);
void balance_scatter(struct call *call, MPI_Comm comm, int root, struct share send,
                     struct share receive);
void balance_allgather(struct call *call, MPI_Comm comm, struct share send, struct share receive);
void balance_alltoall(struct call *call, MPI_Comm comm, struct share send, struct share receive);
void balance_reduce_scatter(struct call *call, MPI_Comm comm, struct share parts);
void balance_neighbors(struct call *call, MPI_Comm comm, struct share send);

/* construct.c */
void construct_begin_among(struct call *call, MPI_Group local, MPI_Group remote);
void construct_begin_bridge(struct call *call, MPI_Comm local, int local_leader, MPI_Comm peers,
                            int remote_leader, int tag);
void construct_comm(struct call *call, int result, const MPI_Comm *made);
void construct_copy(struct call *call, int result, const MPI_Comm *made,
                    const MPI_Request *request);
void construct_bridge(struct call *call, int result, const MPI_Comm *made);
void construct_window(struct call *call, int result, const MPI_Win *made);
void construct_file(struct call *call, int result, const MPI_File *made);
void construct_freed(struct call *call, int result);
void construct_parent(int result, const MPI_Comm *parent);
void construct_name(int result, MPI_Comm handle, const char *name);

/* window.c */
#define ALL_TARGETS INT_MIN
void window_put(struct call *call, MPI_Win window, int target, int64_t bytes);

/* With any `op` but MPI_NO_OP, it also writes. */
void window_get(struct call *call, MPI_Win window, int target, MPI_Aint place, int64_t bytes,
                MPI_Op op);
void window_swap(struct call *call, MPI_Win window, int target, MPI_Aint place, int64_t bytes,
                 const void *expected);
void window_flush(struct call *call, MPI_Win window, int target);
void window_sync(struct call *call, MPI_Win window);
void window_lock(struct call *call, MPI_Win window, int target, int type, int assertion);
void window_end(struct call *call, int result);
void window_locked(struct call *call, int result);
void window_unlocked(struct call *call, int result);

/* epoch.c */
enum epoch_tag {
    EPOCH_POST,
    EPOCH_COMPLETE,
};

void epoch_post(struct call *call, MPI_Win window, MPI_Group origins);
void epoch_start(struct call *call, MPI_Win window, MPI_Group targets);
void epoch_complete(struct call *call, MPI_Win handle);
void epoch_wait(struct call *call, MPI_Win handle);
void epoch_end(struct call *call, int result, const int *flag);
