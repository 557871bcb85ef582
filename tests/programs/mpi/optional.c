/*
 * Uses MPI only if it is there, and prints what each way of asking finds. It is linked with itself
 * as a library, built with -DLIBRARY, and loads the libraries that its arguments name.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

__attribute__((weak)) int MPI_Init(int *argc, char ***argv);
__attribute__((weak)) int PMPI_Init(int *argc, char ***argv);
__attribute__((weak)) int MPI_Send_c(void); /* which Open MPI 4 lacks */
__attribute__((weak)) void mpi_init_(int *error);
__attribute__((weak)) void mpi_init_f08_(int *error);

static void *volatile in_data = MPI_Init;

static void ask(const char *who)
{
    printf("%s: weak %d %d %d %d %d %d, dlsym", who, !!MPI_Init, !!in_data, !!PMPI_Init,
           !!MPI_Send_c, !!mpi_init_, !!mpi_init_f08_);
    const char *names[] = {"MPI_Init", "PMPI_Init", "MPI_Send_c", "mpi_init_", "puts"};
    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
        void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_LAZY)};
        for (size_t j = 0; j < sizeof(handles) / sizeof(*handles); j++) {
            printf(" %d", !!dlsym(handles[j], names[i]));
            printf("%s", dlerror() ? "!" : "");
        }
    }
    puts("");
}

#ifdef LIBRARY
int in_library;

__attribute__((constructor)) static void start(void)
{
    ask("library");
    /* These depend on who calls dlsym. */
    printf("own name: %d %d\n", !!dlsym(RTLD_DEFAULT, "in_library"),
           !!dlsym(RTLD_NEXT, "in_library"));
}
#else
int main(int argc, char **argv)
{
    ask("program");
    for (int i = 1; i < argc; i++)
        if (!dlopen(argv[i], RTLD_LAZY | RTLD_LOCAL))
            return 1;
    if (MPI_Init && MPI_Init(NULL, NULL))
        return 1;
    int (*finalize)(void) = dlsym(RTLD_DEFAULT, "MPI_Finalize");
    return finalize ? finalize() : 0;
}
#endif
