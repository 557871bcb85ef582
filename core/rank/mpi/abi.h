/*
 * What the interposer knows of MPICH's and Open MPI's binary interfaces.
 *
 * Asking MPI instead would cost a call on the path of every message, or raise an error that the
 * program did not cause.
 */
#pragma once

#include <mpi.h>

#include "base/common.h"

/* A handle of any kind as a table's key. */
#define HANDLE_KEY(handle) ((uint64_t)(uintptr_t)(handle))

#ifdef OPEN_MPI

extern char ompi_request_empty[];

static inline int64_t abi_status_bytes(const MPI_Status *status)
{
    return (int64_t)status->_ucount;
}

static inline bool abi_status_cancelled(const MPI_Status *status)
{
    return status->_cancelled;
}

/* Whether this is the one handle that stands for every operation that ended at once. */
static inline bool abi_request_is_done(MPI_Request request)
{
    return (void *)request == ompi_request_empty;
}

/* These are false for a handle that MPI would refuse. */
static inline bool abi_datatype_is_valid(MPI_Datatype datatype)
{
    return datatype && datatype != MPI_DATATYPE_NULL;
}

static inline bool abi_group_is_valid(MPI_Group group)
{
    return group && group != MPI_GROUP_NULL;
}

/* Where a launcher that can start this MPI puts the rank. */
#define ABI_RANK_VARIABLES "OMPI_COMM_WORLD_RANK", "PMIX_RANK"

#else

/* A handle's top two bits say how its object is stored, and the next four what kind it is. */
#define MPICH_STORAGE(handle) ((uint32_t)(handle) >> 30)
#define MPICH_KIND(handle) ((uint32_t)(handle) >> 26 & 0xf)
#define MPICH_BUILT_IN 1

static inline int64_t abi_status_bytes(const MPI_Status *status)
{
    uint64_t high = (uint32_t)status->count_hi_and_cancelled >> 1;
    return (int64_t)(high << 32 | (uint32_t)status->count_lo);
}

static inline bool abi_status_cancelled(const MPI_Status *status)
{
    return status->count_hi_and_cancelled & 1;
}

static inline bool abi_request_is_done(MPI_Request request)
{
    return MPICH_STORAGE(request) == MPICH_BUILT_IN;
}

static inline bool abi_datatype_is_valid(MPI_Datatype datatype)
{
    return MPICH_STORAGE(datatype) && MPICH_KIND(datatype) == MPICH_KIND(MPI_DATATYPE_NULL);
}

static inline bool abi_group_is_valid(MPI_Group group)
{
    return MPICH_STORAGE(group) && MPICH_KIND(group) == MPICH_KIND(MPI_GROUP_NULL);
}

#define ABI_RANK_VARIABLES "PMI_RANK"

#endif
