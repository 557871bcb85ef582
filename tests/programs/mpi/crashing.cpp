/* crashing CASE: rank 1 fails in one way, at the line that the case's name marks. */
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mpi.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <thread>

static int *volatile cell;

// All on one line, since the stack may run out as the function begins or as it calls.
// clang-format off
static int descend(int n) { return n < 0 ? 0 : descend(n + 1) + 1; } // overflow thread_overflow
// clang-format on

namespace mesh
{

struct tangled : virtual std::string, std::runtime_error {
    using std::runtime_error::runtime_error;
};

static void refine(const std::string &how)
{
    if (how == "bus")
        cell = static_cast<int *>(mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, fileno(tmpfile()), 0));
    if (how == "segv" || how == "bus" || how == "before_init")
        *cell = 1; // segv bus before_init
    if (how == "fpe")
        raise(SIGFPE); // fpe
    if (how == "ill")
        raise(SIGILL); // ill
    if (how == "abort")
        abort(); // abort
    if (how == "exception")
        throw tangled("cell 7 is \x1b[31minside out"); // exception
    if (how == "number")
        throw 5; // number
    if (how == "overflow")
        descend(0);
    if (how == "thread_overflow")
        std::thread(descend, 0).join();
}

} // namespace mesh

int main(int, char **argv)
{
    const std::string how = argv[1];
    const char *given = getenv("PMI_RANK") ?: getenv("OMPI_COMM_WORLD_RANK");
    bool fails = given && std::string(given) == "1";
    if (fails && how == "before_init")
        mesh::refine(how);
    MPI_Init(nullptr, nullptr);
    MPI_Barrier(MPI_COMM_WORLD);
    if (fails)
        mesh::refine(how);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
