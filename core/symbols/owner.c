#include "symbols/owner.h"

#include <ctype.h>
#include <fnmatch.h>

/*
 * Shell patterns, parted by spaces, in which * matches a slash too. The first rule to match holds.
 */
struct rule {
    enum code_owner owner;
    const char *patterns;
};

#define PYTHON_PACKAGES "*/site-packages/* */dist-packages/*"

/* Where systems, Spack, EasyBuild, Nix, Guix and vendors install packages. */
#define INSTALLED                                                                              \
    "/usr/lib* /usr/bin/* /usr/sbin/* /usr/include/* /usr/share/* /lib/* /lib64/* /bin/* "     \
    "/usr/local/lib* /usr/local/include/* /usr/local/cuda* */opt/spack/* */spack-stage/* "     \
    "*/spack-src/* */easybuild/* /cvmfs/* /nix/store/* /gnu/store/* /opt/cray/* /opt/intel/* " \
    "/opt/nvidia/* /opt/rocm* */conda/feedstock_root/* */conda-bld/* /usr/local/src/conda/*"

static const struct rule by_object_name[] = {
    {CODE_RANKFS, "librankfs*"},
    {CODE_MPI, "libmpi.* libmpi_* libmpi-* libmpich* libmpifort* libmpicxx* libmpiwrapper* "
               "libopen-pal* libopen-rte* libmca_* mca_*.so libpmi* libuc[cmpst].* libuc[cpt]_* "
               "libfabric* lib*-fi.so libpsm* libibverbs* libmlx[45]* libhcoll* libhwloc* "
               "libevent[-_]*"},
    {CODE_SYSTEM, "libc.so* libc-2.* libm.so* libm-2.* libmvec[.-]* libpthread[.-]* libdl[.-]* "
                  "librt[.-]* ld-linux* ld-2.* ?vdso? libgcc_s* libstdc++* libc++* libgfortran* "
                  "libquadmath* libifcore* libifport* libintlc* libimf.* libflang* libgomp* "
                  "libomp.* libiomp5* lib[alt]san.* libubsan.* libffi[.-]*"},
    {CODE_INTERPRETER, "python python[0-9]* platform-python* libpython[0-9]*"},
    {CODE_PACKAGE, "libhdf5* libnetcdf* libpnetcdf* libadios2* libpetsc* libslepc* libHYPRE* "
                   "libfftw3* libscalapack* libblas.* liblapack.* libopenblas* libmkl_* "
                   "libboost_* libkokkos* libtorch* libc10* libgloo* libnccl* librccl* libcuda.* "
                   "libcudart* libcublas* libcudnn* libamdhip* libhsa-*"},
    {0},
};

/* The next two tell apart what is inlined or linked statically into the user's own binary. */
static const struct rule by_source_file[] = {
    {CODE_SYSTEM, "*/include/c++/* */include/bits/* */include/*-linux-gnu*/* */lib/gcc/* "
                  "*/lib/clang/* */sysdeps/* */libgfortran/* */libstdc++-v3/* */libgomp/*"},
    {CODE_MPI, "*/mpicxx.h */ompi/mpi/* */mpich-*/src/mpi/* */mvapich*/src/mpi/* */src/mpi/coll/* "
               "*/src/mpi/pt2pt/* */src/mpi/romio/* */src/mpid/*"},
    {CODE_PACKAGE, "*/include/boost/* */include/eigen3/* "
                   "*/include/pybind11/* */petsc*/src/sys/* */petsc*/src/vec/* "
                   "*/petsc*/src/mat/* */petsc*/src/ksp/* */petsc*/src/snes/* "
                   "*/petsc*/src/ts/* */petsc*/src/dm/* */include/petsc*"},
    {0},
};

static const struct rule by_function[] = {
    {CODE_SYSTEM, "_start std::* __gnu_cxx::* __libc_* _gfortran_*"},
    {CODE_MPI, "MPI_* PMPI_* MPI::* MPIR_* MPID* mpi_*_ pmpi_* ompi_* opal_*"},
    {CODE_PACKAGE, "H5[A-Z_]* Petsc[A-Z]* boost::*"},
    {CODE_RANKFS, "rankfs_*"},
    {0},
};

/* PyTorch is installed, or else it is run from its source tree, whose name a user's may have. */
#define PYTORCH                                                                                \
    "*-packages/torch/* */torch/distributed/* */torch/nn/modules/* */torch/nn/parallel/* "     \
    "*/torch/autograd/* */torch/optim/* */torch/amp/* */torch/cuda/* */torch/fx/* */torch/_* " \
    "*/torch/utils/_* */torch/utils/data/* */torch/utils/checkpoint.py */torch/multiprocessing/*"
#define GENERATED_PYTHON "*/torchinductor_*/* <eval_with_key>*"

static const struct rule by_python_file[] = {
    {CODE_RANKFS, "*/site-packages/rankfs_*.py */torch/site-packages/sitecustomize.py"},
    {CODE_PACKAGE, PYTHON_PACKAGES " " PYTORCH " " GENERATED_PYTHON},
    {CODE_INTERPRETER, "*/lib/python3.* */lib64/python3.* <frozen*"},
    {0},
};

bool owner_matches(const char *patterns, const char *text)
{
    while (*patterns) {
        char pattern[64] = "";
        size_t length = strcspn(patterns, " ");
        memcpy(pattern, patterns, MIN(length, sizeof(pattern) - 1));
        if ((*pattern == *text || strchr("*?", *pattern)) && !fnmatch(pattern, text, 0))
            return true;
        patterns += length + strspn(patterns + length, " ");
    }
    return false;
}

static enum code_owner apply(const struct rule *rules, const char *text)
{
    while (rules->owner && !owner_matches(rules->patterns, text))
        rules++;
    return rules->owner;
}

const char *owner_path_in_packages(const char *path)
{
    static const char folder[] = "-packages/";
    const char *rest = NULL;
    for (const char *found; (found = strstr(rest ?: path, folder));)
        rest = found + strlen(folder);
    return owner_matches(PYTHON_PACKAGES, path) ? rest : NULL;
}

/* A name that pip or `import` spells with - or . is spelt with _ or / in a path. */
static bool stands_for(char in_name, char in_path)
{
    return in_name == in_path || (in_name == '-' && in_path == '_') ||
           (in_name == '.' && in_path == '/');
}

/* What follows `name` in `text`, or NULL if that does not begin with it. */
static const char *skip_name(const char *text, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!stands_for(name[i], text[i]))
            return NULL;
    return text + length;
}

static bool begins_with_name(const char *text, const char *name, size_t length, const char *ends)
{
    const char *rest = skip_name(text, name, length);
    return rest && strchr(ends, *rest);
}

/* An environment often has its package's name, so not just any folder of that name counts. */
static bool has_name(const char *path, const char *name, size_t length)
{
    const char *package = owner_path_in_packages(path), *file = basename(path);
    if (package)
        return begins_with_name(package, name, length, "/.");
    if (begins_with_name(file, name, length, ".") ||
        (!strncmp(file, "lib", 3) && begins_with_name(file + 3, name, length, ".-_")))
        return true;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *version = skip_name(slash + 1, name, length);
        if (version && *version == '-' && isdigit((unsigned char)version[1]))
            return true;
    }
    return false;
}

bool owner_is_listed(const char *own, const char *path)
{
    for (size_t length; *(own += strspn(own, ":")); own += length) {
        length = strcspn(own, ":");
        bool is_listed = *own == '/' ? !strncmp(path, own, length) &&
                                           (own[length - 1] == '/' || strchr("/", path[length]))
                                     : has_name(path, own, length);
        if (is_listed)
            return true;
    }
    return false;
}

static bool is_installed(const char *path)
{
    return owner_matches(PYTHON_PACKAGES " " INSTALLED, path);
}

static bool is_library(const char *object)
{
    return owner_matches("*.so *.so.*", basename(object));
}

/* The program itself is the user's wherever it is installed. */
enum code_owner owner_of_object(const char *object)
{
    if (!*object)
        return CODE_UNKNOWN;
    if (strstr(object, "/lib-dynload/"))
        return CODE_INTERPRETER;
    return apply(by_object_name, basename(object))
               ?: is_library(object) && is_installed(object) ? CODE_PACKAGE
                                                             : CODE_USER;
}

/* Where a package manager has built the user's own code, only others' headers are not that. */
static bool is_source_of_package(const char *file, bool in_installed_binary)
{
    if (in_installed_binary && (!strstr(file, "/include/") || strstr(file, "/spack-src/")))
        return false;
    return is_installed(file);
}

enum code_owner owner_of_native(const char *own, const char *object, const char *file,
                                const char *function)
{
    enum code_owner owner = owner_of_object(object);
    bool is_listed = is_library(object) && owner_is_listed(own, object);
    if (owner != CODE_USER && !(owner == CODE_PACKAGE && is_listed))
        return owner;
    /* gfortran writes a C main of its own, which calls the program. */
    if (!strcmp(function, "main") && owner_matches("*.[fF] *.[fF][0-9][0-9] *.for *.FOR", file))
        return CODE_SYSTEM;

    owner = apply(by_source_file, file) ?: apply(by_function, function);
    if (owner && owner != CODE_PACKAGE)
        return owner;
    if (owner_is_listed(own, file))
        return CODE_USER;
    if ((owner && !is_listed) || is_source_of_package(file, is_listed || is_installed(object)))
        return CODE_PACKAGE;
    /* A library in a lib folder that has no lines was installed, by conda or a site's modules. */
    return !is_listed && !*file && owner_matches("*/lib/lib*.so* */lib64/lib*.so*", object)
               ? CODE_PACKAGE
               : CODE_USER;
}

enum code_owner owner_of_python(const char *own, const char *file)
{
    enum code_owner owner = apply(by_python_file, file) ?: CODE_USER;
    return owner == CODE_PACKAGE && owner_is_listed(own, file) ? CODE_USER : owner;
}

const char *owner_name(uint32_t owner)
{
    static const char *const names[] = {"unknown", "user",        "package", "mpi",
                                        "system",  "interpreter", "rankfs"};
    return names[owner < COUNT_OF(names) ? owner : CODE_UNKNOWN];
}

static enum line_fit fit_of(enum code_owner owner, const char *python_file)
{
    if (owner == CODE_USER)
        return FIT_USER;
    if (owner != CODE_PACKAGE)
        return owner == CODE_RANKFS ? FIT_NONE : FIT_SYSTEM;
    return python_file && !owner_matches(PYTORCH " " GENERATED_PYTHON, python_file)
               ? FIT_PYTHON_PACKAGE
               : FIT_LIBRARY;
}

enum line_fit line_fit_of_python(const char *own, const char *file)
{
    return fit_of(owner_of_python(own, file), file);
}

static bool has_line(const struct stack_frame *frame)
{
    return frame->file && frame->line;
}

/* Code with no lines, in a program whose outer frames have them, is most likely a library's. */
static bool is_linked_in_statically(const struct snapshot *names, const struct stack_frame *frames,
                                    size_t count)
{
    const char *object = snapshot_text(names, frames->object);
    for (size_t i = 1; i < count && !has_line(frames); i++)
        if (frames[i].owner == CODE_USER && has_line(&frames[i]) &&
            !strcmp(snapshot_text(names, frames[i].object), object))
            return true;
    return false;
}

/*
 * A system's package often has all its code in a library, and only main in its program. If that
 * has no lines either, a function of the library says more, unless it is a well-known one.
 */
static bool is_body_of_program(const struct snapshot *names, const struct stack_frame *frames,
                               size_t count)
{
    size_t outer = 1;
    while (outer < count && frames[outer].owner != CODE_USER)
        outer++;
    if (outer == count || has_line(&frames[outer]) || !frames->function)
        return false;
    const char *program = snapshot_text(names, frames[outer].object);
    const char *library = snapshot_text(names, frames->object);
    return !is_library(program) && is_installed(program) && is_library(library) &&
           !apply(by_object_name, basename(library)) &&
           !apply(by_function, snapshot_text(names, frames->function));
}

enum line_fit line_fit_of_frame(const struct snapshot *names, const struct stack_frame *frames,
                                size_t count)
{
    enum line_fit fit = fit_of(
        frames->owner, frames->flags & FRAME_PYTHON ? snapshot_text(names, frames->file) : NULL);
    if (fit == FIT_USER && is_linked_in_statically(names, frames, count))
        fit = FIT_SYSTEM;
    if (fit == FIT_LIBRARY && is_body_of_program(names, frames, count))
        fit = FIT_USER;
    if (fit == FIT_USER || frames->function || has_line(frames))
        return fit;
    /* A library's thread may have no name but that of the C library's function that started it. */
    return fit == FIT_LIBRARY ? FIT_SYSTEM : FIT_NONE;
}
