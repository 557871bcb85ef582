/* Builds the snapshots of an imaginary MPI job, call by call, and diagnoses it. */
#pragma once

#include "formats/native/native.h"

#define WORLD 1 /* the row of the world communicator */
#define SMALL 8
#define LARGE (INT64_C(1) << 30)

/* By rank. Each starts out running on one host with a timeout of 10 s, and outside MPI. */
extern struct scene_rank {
    struct observation seen;
    struct snapshot snapshot;
} * scene;

void scene_start(int size);

/* Gives a communicator of these ranks to each of them, and returns its row on the last. */
uint32_t scene_comm(uint64_t id, struct snapshot_range local, struct snapshot_range remote);

/* Counts messages, as a send that has started or a receive that has ended does. */
void sent(int rank, uint32_t comm, int peer, int tag, uint64_t count);
void received(int rank, uint32_t comm, int peer, int tag, uint64_t count);

/* Adds a thread that has waited past the timeout. It waits for the requests that follow. */
struct snapshot_thread *blocks_in(int rank, const char *call);

struct snapshot_request *sending(int rank, uint32_t comm, int peer, int tag, int64_t bytes);
struct snapshot_request *receiving(int rank, uint32_t comm, int peer, int tag);

/* A collective that has ended, and one that has not. */
struct snapshot_collective *passed(int rank, uint32_t comm, const char *call, int root);
struct snapshot_request *joining(int rank, uint32_t comm, const char *call, int root);

/* Whole blocking calls on the world communicator. */
void in_recv(int rank, int peer, int tag);
void in_send(int rank, int peer, int tag);
void in_collective(int rank, const char *call, int root);
void in_finalize(int rank);

struct snapshot_runtime *runtime_of(int rank);
struct snapshot_comm *comm_of(int rank, uint32_t comm);
struct crash *crash_of(int rank); /* for the first few ranks */

/* Ends the scene, and returns "VERDICT CAUSE SUSPECTS", such as: deadlock cycle [0,1] */
const char *scene_judge(void);

/* The whole files, after scene_judge. */
const char *scene_text(void);
const char *scene_json(void);
