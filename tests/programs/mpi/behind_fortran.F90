! Rank 1 sleeps, and the others wait for it.
module halo
  use mpi
  implicit none
contains
  subroutine exchange()
    integer :: error
    call MPI_Barrier(MPI_COMM_WORLD, error) ! barrier
  end subroutine
end module

program model
  use halo
  implicit none
  integer :: rank, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 1) call sleep(600) ! absent
  call exchange() ! exchange
  call MPI_Finalize(error)
end program
