/* Calls whose size is not a count and a datatype that all ranks share. Run it on three ranks. */
#include "scenario.h"

static const int counts[] = {1, 2, 3}, places[] = {0, 4, 8};
static int received[16];

static void collectives(void)
{
    int own = counts[rank], same[] = {own, own, own}, byte_places[] = {0, 16, 32};
    MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT};
    MPI_Gatherv(block, own, MPI_INT, received, counts, places, MPI_INT, 0, WORLD);
    MPI_Scatterv(block, counts, places, MPI_INT, received, own, MPI_INT, 0, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, received, counts, places, MPI_INT, WORLD);
    MPI_Alltoallv(block, same, places, MPI_INT, received, counts, places, MPI_INT, WORLD);
    MPI_Alltoallw(block, same, byte_places, ints, received, counts, byte_places, ints, WORLD);
    MPI_Reduce_scatter(block, received, counts, MPI_INT, MPI_SUM, WORLD);

    MPI_Comm line = ring();
    int neighbours[] = {counts[previous_rank()], counts[next_rank()]};
    MPI_Neighbor_allgatherv(block, own, MPI_INT, received, neighbours, places, MPI_INT, line);
    MPI_Neighbor_alltoallv(block, same, places, MPI_INT, received, neighbours, places, MPI_INT,
                           line);
}

static void window(void)
{
    int *cell;
    MPI_Win window = window_of_int(&cell);
    MPI_Win_fence(0, window);
    MPI_Put(block, 2, MPI_INT, next_rank(), 0, 2, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Get(received, 3, MPI_INT, next_rank(), 0, 3, MPI_INT, window);
    MPI_Fetch_and_op(&word, &total, MPI_INT, next_rank(), 3, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void file(void)
{
    MPI_File file = scratch_file();
    MPI_File_write_at_all(file, 16 * (MPI_Offset)rank, block, counts[rank], MPI_INT,
                          MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, received, 1, MPI_SHORT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(collectives), SCENARIO(window), SCENARIO(file), {0}};
    return scenario_main(argc, argv, scenarios);
}
