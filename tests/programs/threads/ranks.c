/* Two MPI ranks that compute, and then meet. With "uneven", rank 1 has three times the work. */

#include <string.h>

#include "../recording/burn.h"

/* Open MPI's interface, so that its headers need not be installed. */
extern char ompi_mpi_comm_world[];
int MPI_Init(int *argc, char ***argv);
int MPI_Comm_rank(void *communicator, int *rank);
int MPI_Barrier(void *communicator);
int MPI_Finalize(void);

__attribute__((noinline)) static void compute(double seconds)
{
        for (double end = thread_seconds() + seconds; thread_seconds() < end;)
                for (volatile int i = 0; i < 100000; i++)
                        continue;
}

int main(int argc, char *argv[])
{
        int rank;

        MPI_Init(&argc, &argv);
        MPI_Comm_rank(ompi_mpi_comm_world, &rank);
        for (int round = 0; round < 6; round++) {
                compute(rank == 1 && strcmp(argv[1], "uneven") == 0 ? 0.06 : 0.02);
                MPI_Barrier(ompi_mpi_comm_world);
        }
        return MPI_Finalize();
}
