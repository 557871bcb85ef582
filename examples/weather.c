/*
 * The weather over a strip of land: an ordinary MPI program that knows nothing of rankfs.
 *
 * It is slower than it need be. At step 30 a storm forms over rank 1's part, and rain is far more
 * work than wind.
 */
#include <mpi.h>
#include <stdio.h>

#define CELLS 100000
#define STEPS 70
#define STORM_STEP 30

static double heat[CELLS], water[CELLS];

static void blow(void)
{
    for (int pass = 0; pass < 30; pass++)
        for (int i = 1; i < CELLS; i++)
            heat[i] += (heat[i - 1] - heat[i]) / 4;
}

static double rain(void)
{
    double fallen = 0;
    for (int i = 0; i < CELLS; i++)
        for (int drop = 0; drop < 60 && water[i] > 0; drop++)
            fallen += (water[i] - fallen) / (heat[i] + drop + 2);
    return fallen;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double total = 0;
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < CELLS; i++)
            water[i] = rank == 1 && step >= STORM_STEP;
        blow();
        double fallen = rain();
        MPI_Allreduce(MPI_IN_PLACE, &fallen, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        total += fallen;
    }
    if (rank == 0)
        printf("rain: %g\n", total);
    return MPI_Finalize();
}
