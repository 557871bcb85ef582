// unwinding CASE: rank 1 throws at its sixth step, and makes a call or exits before that is over.
#include <cstdlib>
#include <exception>
#include <mpi.h>
#include <stdexcept>
#include <string>
#include <unistd.h>
#include <vector>

namespace
{

std::string which;
int rank;

struct Tangled : std::exception {
    std::string words = "cell 7 is inside out";
    const char *what() const noexcept override
    {
        return words.c_str();
    }
};

void reduce(int count = 1)
{
    double mine[4] = {1}, all[4];
    MPI_Allreduce(mine, all, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

void handle_one()
{
    try {
        throw std::logic_error("harmless");
    } catch (const std::logic_error &) {
    }
}

struct Stopwatch {
    ~Stopwatch()
    {
        handle_one();
        if (which == "sizes")
            reduce(4);
        else if (which == "finalize")
            MPI_Finalize();
        else if (which != "abort" && which != "exit" && which != "return")
            MPI_Barrier(MPI_COMM_WORLD);
    }
};

void fail()
{
    if (which == "library")
        std::vector<int>().at(3); // library
    if (which == "own_type")
        throw Tangled(); // own_type
    if (which == "pointer")
        std::rethrow_exception(std::make_exception_ptr(Tangled())); // pointer
    throw std::runtime_error("negative density"); // barrier sizes finalize abort exit return cycle
}

void advance(int step)
{
    handle_one();
    if (rank == 1 && step == 5)
        fail();
    if (which == "cycle" && rank == 0)
        MPI_Recv(&step, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (which == "cycle" && rank == 1)
        MPI_Send(&step, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    reduce();
}

// In these, rank 1's exceptions are part of the plan, and rank 0 is the one that goes wrong.
int behave_well()
{
    for (int step = 0; step < 10; step++) {
        if (rank == 0 && step == 5 && which == "innocent_wait")
            pause();
        if (rank == 0 && step == 5 && which != "healthy")
            MPI_Barrier(MPI_COMM_WORLD);
        try {
            if (rank == 1 && (step < 5 || which != "innocent_before"))
                throw std::logic_error("harmless " + std::to_string(step));
            reduce();
        } catch (const std::logic_error &) {
            reduce();
        }
    }
    return MPI_Finalize();
}

} // namespace

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    which = argv[1];
    if (which == "healthy" || which.rfind("innocent", 0) == 0)
        return behave_well();
    try {
        Stopwatch watch;
        for (int step = 0; step < 10; step++)
            advance(step);
    } catch (const std::exception &) {
        if (which == "exit")
            std::exit(3);
        if (which == "return")
            return 3;
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return MPI_Finalize();
}
