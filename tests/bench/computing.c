/*
 * computing SECONDS STEPS: an MPI job that computes for that long, in thousands of stacks.
 *
 * Only undisturbed time counts: a turn of the loop that was held up, as by an interrupt, does not.
 * So whatever a profiler adds shows in the job's processor time, and a processor whose speed drifts
 * by more than that does not.
 */
#include <mpi.h>
#include <stdlib.h>

#include "base/common.h"

#define LONGEST_TURN 2000 /* nanoseconds */
#define PIECE (3 * MILLISECOND)
#define DEPTH 6

static volatile double sum;

__attribute__((noinline)) static int64_t compute(void)
{
    int64_t done = 0;
    for (int64_t last = time_now(CLOCK_MONOTONIC), now; done < PIECE; last = now) {
        for (int i = 1; i < 64; i++)
            sum += 1.0 / i;
        now = time_now(CLOCK_MONOTONIC);
        done += now - last < LONGEST_TURN ? now - last : 0;
    }
    return done;
}

/* Each of the lines is another frame to a profiler. */
__attribute__((noinline)) static int64_t descend(int depth, long path)
{
    if (!depth)
        return compute();
    volatile int64_t done[4] = {0};
    if (path % 4 == 0)
        done[0] = descend(depth - 1, path / 4);
    else if (path % 4 == 1)
        done[1] = descend(depth - 1, path / 4);
    else if (path % 4 == 2)
        done[2] = descend(depth - 1, path / 4);
    else
        done[3] = descend(depth - 1, path / 4);
    return done[path % 4];
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int64_t length = (int64_t)(strtod(argv[1], NULL) * (double)SECOND), done = 0;
    for (long steps = strtol(argv[2], NULL, 10), step = 1; step <= steps; step++) {
        while (done < length / steps * step)
            done += descend(DEPTH, random());
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
