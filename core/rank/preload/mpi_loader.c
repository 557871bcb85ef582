/*
 * The library that rankfs-run preloads: it finds out which MPI a process uses, and loads the
 * interposer for it.
 *
 * That waits for the first MPI call. So it works when MPI is loaded at run time, and a process that
 * never calls MPI runs none of rankfs's code.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/common.h"
#include "base/text.h"
#include "protocol/channel.h"
#include "rank/preload/mpi_entry.h"

/* These releases of Open MPI share one interface. */
#define OLDEST_OPEN_MPI 3
#define NEWEST_OPEN_MPI 5

/* MPI_MAX_LIBRARY_VERSION_STRING, in the interface that makes it largest. */
#define VERSION_SIZE 8192

struct mpi_family {
    const char *name; /* of the interposer that fits; NULL if none is sure to */
    const char *why_not;
};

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

/*
 * Tells which binary interface an MPI library has, by what it defines and what it says of itself.
 *
 * Its name is no guide: MVAPICH 4.1's libmpi.so.0 has MPICH's interface, and MPICH 4.3.0's
 * libmpi_abi.so.12 has not. An interposer for the wrong interface would crash the job.
 *
 * `handle` is from dlopen, for a library at `base`. MPI need not be initialized.
 */
static struct mpi_family find_family(void *handle, const void *base)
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

/* The loader's own status for a symbol that is missing. */
#define STATUS_UNDEFINED_SYMBOL 127

/* Every MPI has this, and rankfs does not intercept it. */
#define MARK_OF_MPI "PMPI_Comm_rank"

__thread struct call_origin rankfs_origin;

static pthread_once_t interposer_once = PTHREAD_ONCE_INIT;
static void *interposer;
static uintptr_t mpi_start, mpi_size; /* the MPI library's code */

static int list_library(struct dl_phdr_info *library, size_t size, void *names)
{
    (void)size;
    if (*library->dlpi_name)
        buffer_append(names, library->dlpi_name, strlen(library->dlpi_name) + 1);
    return 0;
}

static bool is_own(const void *symbol)
{
    Dl_info own, other;
    return dladdr(&interposer, &own) && dladdr(symbol, &other) && own.dli_fbase == other.dli_fbase;
}

/* The next definition of `name`, also among libraries that were loaded with RTLD_LOCAL. */
static void *find_symbol(const char *name)
{
    void *symbol = dlsym(RTLD_NEXT, name);
    struct buffer names = {0};
    if (!symbol)
        dl_iterate_phdr(list_library, &names);
    for (size_t at = 0; at < names.size && !symbol; at += strlen(names.data + at) + 1) {
        void *library = dlopen(names.data + at, RTLD_LAZY | RTLD_NOLOAD);
        if (!library)
            continue;
        symbol = dlsym(library, name);
        if (symbol && is_own(symbol))
            symbol = NULL;
        /* The library that has it stays open, as its address is kept. */
        if (!symbol)
            dlclose(library);
    }
    buffer_free(&names);
    return symbol;
}

static int measure_mpi(struct dl_phdr_info *library, size_t size, void *mark)
{
    (void)size;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)mark - start < segment->p_memsz) {
            mpi_start = start;
            mpi_size = segment->p_memsz;
            return 1;
        }
    }
    return 0;
}

/* Says why there is no trace, and tells rankfs-run that this has been said. */
static void give_up(const char *mpi, const char *why)
{
    struct buffer line = {0};
    buffer_puts(&line, "rankfs: no trace: no interposer fits ");
    text_put_printable(&line, mpi);
    buffer_puts(&line, ": ");
    text_put_printable(&line, why);
    dprintf(STDERR_FILENO, "%s\n", buffer_string(&line));
    buffer_free(&line);
    channel_tell(getenv(CHANNEL_VARIABLE), NOTICE_NO_TRACE);
}

static void load_interposer(void)
{
    /* A serial stand-in for MPI has no profiling interface, and is left alone. */
    void *mark = find_symbol(MARK_OF_MPI);
    Dl_info mpi, own;
    if (!mark || !dladdr(mark, &mpi) || !dladdr(&interposer, &own))
        return;
    dl_iterate_phdr(measure_mpi, mark);

    /* An interposer names no MPI library, so that it binds to the very one that the program has. */
    void *library = dlopen(mpi.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    struct mpi_family family = library ? find_family(library, mpi.dli_fbase)
                                       : (struct mpi_family){.why_not = "it is no shared library"};
    if (!family.name) {
        give_up(mpi.dli_fname, family.why_not);
        return;
    }
    char path[PATH_MAX];
    int folder = (int)(basename(own.dli_fname) - own.dli_fname);
    snprintf(path, sizeof(path), "%.*slibrankfs-%s.so", folder, own.dli_fname, family.name);
    interposer = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!interposer)
        give_up(mpi.dli_fname, dlerror());
}

static void *find_next(struct binding *binding)
{
    int saved_errno = errno;
    void *next = find_symbol(binding->name);
    if (!next) {
        dprintf(STDERR_FILENO, "rankfs: undefined symbol: %s\n", binding->name);
        _exit(STATUS_UNDEFINED_SYMBOL);
    }
    dlerror();
    errno = saved_errno;
    binding->next = next;
    return next;
}

/* NULL if the call is not traced. */
static void *find_wrapper(const struct binding *binding)
{
    int saved_errno = errno;
    char name[NAME_MAX];
    snprintf(name, sizeof(name), WRAPPER_PREFIX "%s", strstr(binding->name, "MPI_"));
    pthread_once(&interposer_once, load_interposer);
    void *wrapper = interposer ? dlsym(interposer, name) : NULL;
    errno = saved_errno;
    return wrapper;
}

int entry_bind(ALL_PARAMETERS)
{
    struct binding *binding = rankfs_origin.binding;
    void *wrapper = find_wrapper(binding), *next = find_next(binding);
    int (*target)(ALL_PARAMETERS) = wrapper ?: next;
    __atomic_store_n(&binding->target, (void *)target, __ATOMIC_RELEASE);
    return target(ALL_ARGUMENTS);
}

int entry_from_fortran(ALL_PARAMETERS)
{
    int (*next)(ALL_PARAMETERS) = origin_next() ?: find_next(rankfs_origin.binding);
    /* One binding may be made of another. */
    if (!rankfs_origin.fortran_site)
        rankfs_origin.fortran_site = rankfs_origin.site;
    int result = next(ALL_ARGUMENTS);
    rankfs_origin.fortran_site = NULL;
    return result;
}

bool rankfs_is_in_mpi(const void *site)
{
    return (uintptr_t)site - mpi_start < mpi_size;
}
