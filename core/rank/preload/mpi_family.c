#include "rank/preload/mpi_family.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

/* These releases of Open MPI share one interface. */
#define OLDEST_OPEN_MPI 3
#define NEWEST_OPEN_MPI 5

/* MPI_MAX_LIBRARY_VERSION_STRING, in the interface that makes it largest. */
#define VERSION_SIZE 8192

struct mpi_library {
    void *handle;
    const void *base;
};

/* A library that only translates to another's interface may have the other as a dependency. */
static void *find_own(struct mpi_library library, const char *name)
{
    Dl_info found;
    void *symbol = dlsym(library.handle, name);
    return symbol && dladdr(symbol, &found) && found.dli_fbase == library.base ? symbol : NULL;
}

/* MPI 5 added this call. A library with an interface of its own answers -1. */
static bool has_standard_interface(struct mpi_library library)
{
    int (*get_version)(int *major, int *minor) = find_own(library, "PMPI_Abi_get_version");
    int major = -1, minor = -1;
    return get_version && !get_version(&major, &minor) && major > 0;
}

/*
 * MPICH's mpi.h makes programs refer to these symbols. In the standard interface they are numbers,
 * which also tells the builds of it that are too early to say so.
 */
static bool has_mpich_interface(struct mpi_library library)
{
    return find_own(library, "MPIR_Dup_fn") && find_own(library, "MPI_UNWEIGHTED") &&
           find_own(library, "MPI_WEIGHTS_EMPTY");
}

static bool is_known_open_mpi(struct mpi_library library)
{
    static const char vendor[] = "Open MPI v";
    int (*get_version)(char *text, int *length) = find_own(library, "PMPI_Get_library_version");
    char *text = get_version ? calloc(1, VERSION_SIZE) : NULL;
    long major = 0;
    if (text && !get_version(text, &(int){0}) && !strncmp(text, vendor, strlen(vendor)))
        major = strtol(text + strlen(vendor), NULL, 10);
    free(text);
    return major >= OLDEST_OPEN_MPI && major <= NEWEST_OPEN_MPI;
}

struct mpi_family mpi_family_find(void *handle, const void *base)
{
    struct mpi_library library = {handle, base};
    if (has_standard_interface(library))
        return (struct mpi_family){.why_not = "it has the standard binary interface of MPI 5"};
    if (has_mpich_interface(library))
        return (struct mpi_family){.name = "mpich"};
    if (find_own(library, "ompi_mpi_comm_world") && is_known_open_mpi(library))
        return (struct mpi_family){.name = "openmpi"};
    return (struct mpi_family){
        .why_not = "it has the binary interface of neither MPICH nor Open MPI 3 to 5",
    };
}
