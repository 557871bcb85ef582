// Three threads come to rest behind templates, lambdas, inlined calls and the C++ library.
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>
#include <unistd.h>
#include <vector>

namespace mesh
{

std::mutex cells;
volatile long result;

template <typename Value> struct Grid {
    __attribute__((always_inline)) void touch()
    {
        std::lock_guard<std::mutex> guard(cells); // touch
        result = sizeof(Value);
    }

    __attribute__((noinline)) void refine(const std::vector<Value> &values)
    {
        touch(); // refine
        result = (long)values.size();
    }
};

static __attribute__((noinline)) void await_work()
{
    std::mutex mutex;
    std::condition_variable work;
    std::unique_lock<std::mutex> lock(mutex);
    work.wait(lock, [] { return result < 0; }); // await
    result = 1;
}

} // namespace mesh

int main()
{
    mesh::cells.lock();
    std::thread refiner([] {
        mesh::Grid<double>().refine({1, 2}); // lambda
    });
    std::thread waiter(mesh::await_work);
    std::puts("ready");
    std::fflush(stdout);
    refiner.join(); // main
    waiter.join();
}
