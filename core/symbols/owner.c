#include "symbols/owner.h"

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

static const struct rule by_object_path[] = {
    {CODE_INTERPRETER, "*/lib-dynload/*"},
    {CODE_PACKAGE, PYTHON_PACKAGES " " INSTALLED},
    {0},
};

/* The next two tell apart what is inlined or linked statically into the user's own binary. */
static const struct rule by_source_file[] = {
    {CODE_SYSTEM, "*/include/c++/* */include/bits/* */include/*-linux-gnu*/* */lib/gcc/* "
                  "*/lib/clang/* */sysdeps/* */libgfortran/* */libstdc++-v3/* */libgomp/*"},
    {CODE_MPI, "*/mpicxx.h */ompi/mpi/* */mpich-*/src/mpi/* */mvapich*/src/mpi/* */src/mpi/coll/* "
               "*/src/mpi/pt2pt/* */src/mpi/romio/* */src/mpid/*"},
    {CODE_PACKAGE, PYTHON_PACKAGES " " INSTALLED " */include/boost/* */include/eigen3/* "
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

enum code_owner owner_of_object(const char *object)
{
    if (!*object)
        return CODE_UNKNOWN;
    return apply(by_object_name, basename(object)) ?: apply(by_object_path, object) ?: CODE_USER;
}

enum code_owner owner_of_native(const char *object, const char *file, const char *function)
{
    enum code_owner owner = owner_of_object(object);
    if (owner != CODE_USER)
        return owner == CODE_PACKAGE && !strcmp(function, "_start") ? CODE_SYSTEM : owner;
    /* gfortran writes a C main of its own, which calls the program. */
    if (!strcmp(function, "main") && owner_matches("*.[fF] *.[fF][0-9][0-9] *.for *.FOR", file))
        return CODE_SYSTEM;
    /*
     * A library in a lib folder that has no lines was installed, by conda or by a site's modules.
     */
    bool installed = !*file && owner_matches("*/lib/lib*.so* */lib64/lib*.so*", object);
    return apply(by_source_file, file)
               ?: apply(by_function, function) ?: installed ? CODE_PACKAGE : CODE_USER;
}

enum code_owner owner_of_python(const char *file)
{
    return apply(by_python_file, file) ?: CODE_USER;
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

enum line_fit line_fit_of_python(const char *file)
{
    return fit_of(owner_of_python(file), file);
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

enum line_fit line_fit_of_frame(const struct snapshot *names, const struct stack_frame *frames,
                                size_t count)
{
    enum line_fit fit = fit_of(
        frames->owner, frames->flags & FRAME_PYTHON ? snapshot_text(names, frames->file) : NULL);
    if (fit == FIT_USER && is_linked_in_statically(names, frames, count))
        fit = FIT_SYSTEM;
    return fit == FIT_USER || frames->function || has_line(frames) ? fit : FIT_NONE;
}
