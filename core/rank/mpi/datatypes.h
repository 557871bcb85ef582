/* The size and name of datatypes, remembered by each thread so that MPI is asked only once. */
#pragma once

#include "rank/mpi/abi.h"
#include "rank/tracker/state.h"

#define DATATYPE_CACHE_BITS 5

struct datatype {
    MPI_Datatype handle;
    uint64_t generation;
    int64_t size;
    const char *name; /* lasts as long as the process */
};

struct datatype_cache {
    struct datatype slots[1 << DATATYPE_CACHE_BITS];
};

/* Moves whenever a handle may have come to mean something else. */
extern _Atomic uint64_t datatypes_generation;

/* Whether MPI may be asked about MPI_COMM_WORLD and datatypes. */
static ALWAYS_INLINE bool mpi_has_world(void)
{
    return state.phase == SNAPSHOT_WORKING || state.phase == SNAPSHOT_FINALIZING;
}

void datatypes_forget(void);
void datatype_load(struct datatype *datatype, MPI_Datatype handle);

/* This may call MPI, so the handle must be one that the program's call makes use of. */
static ALWAYS_INLINE const struct datatype *datatype_find(struct datatype_cache *cache,
                                                          MPI_Datatype handle)
{
    struct datatype *slot = &cache->slots[hash_slot(HANDLE_KEY(handle), DATATYPE_CACHE_BITS)];
    uint64_t generation = atomic_load_explicit(&datatypes_generation, memory_order_relaxed);
    if (UNLIKELY(slot->handle != handle || slot->generation != generation)) {
        datatype_load(slot, handle);
        slot->generation = generation;
    }
    return slot;
}

/* It wraps around, whatever the program passes. */
static ALWAYS_INLINE int64_t datatype_bytes(const struct datatype *datatype, int64_t count)
{
    return (int64_t)((uint64_t)count * (uint64_t)datatype->size);
}

/* The name of a handle that may be anything at all, or NULL. */
const char *datatype_guess_name(const struct datatype_cache *cache, MPI_Datatype handle);
