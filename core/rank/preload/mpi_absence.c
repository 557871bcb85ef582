/*
 * Keeps this library's MPI names from a program that only asks whether they exist.
 *
 * The names must be there from the start, for an MPI that is loaded later. But a serial program
 * that tests a weak MPI_Init, or looks for it with dlsym, must get null as it does untraced. So
 * both ways of asking are mended for each name that no other library defines.
 *
 * Names of type STT_GNU_IFUNC that resolve to null would not do. The loader binds the program's
 * libraries before this one, and prints a warning for each reference. And dlsym then fails with no
 * dlerror, which crashes Python's ctypes.
 */
#include <dlfcn.h>
#include <errno.h>

#include "base/common.h"
#include "rank/guest/rebind.h"
#include "rank/preload/origin.h"

/* The version that dlsym has had since the port began, and that every later glibc keeps. */
#ifdef __x86_64__
#define DLSYM_VERSION "GLIBC_2.2.5"
#else
#define DLSYM_VERSION "GLIBC_2.17"
#endif

typedef void *symbol_finder(void *handle, const char *name);

/* It calls nothing: a sanitizer calls dlsym to find libc's functions, before its own ones work. */
static bool is_mpi_name(const char *name)
{
    name += *name == 'P';
    return ((name[0] == 'M' && name[1] == 'P' && name[2] == 'I') ||
            (name[0] == 'm' && name[1] == 'p' && name[2] == 'i')) &&
           name[3] == '_';
}

static void clear_weak_references(const void *address_in_library)
{
    int saved_errno = errno;
    rebind_clear_weak(
        &(struct rebind_scope){.address = address_in_library, .may_match = is_mpi_name});
    errno = saved_errno;
}

/*
 * The start-up code of every library calls this hook of gprof's, if it exists: after the loader has
 * bound the library, and before its constructors. That holds for dlopen too.
 */
EXPORTED void library_starts(void) __asm__("__gmon_start__");

void library_starts(void)
{
    clear_weak_references(__builtin_return_address(0));
}

/* A program that is built for gprof has that hook itself. */
__attribute__((constructor)) static void program_starts(void)
{
    clear_weak_references(NULL);
}

/* It may be that of another preloaded library, which has no version. */
static NEVER_INLINE symbol_finder *next_dlsym(void)
{
    static symbol_finder *_Atomic next;
    if (!next) {
        symbol_finder *libc_dlsym = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
        next = libc_dlsym(RTLD_NEXT, "dlsym");
    }
    return next;
}

/* A handle may stand for libraries that exclude this one, or that dlmopen has set apart from it. */
static NEVER_INLINE bool would_find_only_ours(void *handle, const char *name)
{
    if (rebind_others_define(name))
        return false;
    void *ours = next_dlsym()(RTLD_DEFAULT, name);
    return ours && (handle == RTLD_NEXT || next_dlsym()(handle, name) == ours);
}

/* Fails as the program's own search would have, with a text for dlerror. */
static NEVER_INLINE void *find_after_this_library(const char *name)
{
    void *volatile found = next_dlsym()(RTLD_NEXT, name); /* so that the caller is this library */
    return found;
}

/*
 * The return address tells libc whose RTLD_NEXT and RTLD_DEFAULT are meant. So the last call must
 * compile to a jump, and meson.build sees to that.
 */
EXPORTED void *dlsym(void *handle, const char *name)
{
    if (is_mpi_name(name) && would_find_only_ours(handle, name))
        return find_after_this_library(name);
    return next_dlsym()(handle, name);
}
