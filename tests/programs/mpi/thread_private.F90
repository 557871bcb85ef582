! An OpenMP program with 2.4 MB of thread-local data.
program thread_private
  use mpi
  implicit none
  double precision, save :: work(300000)
  !$omp threadprivate(work)
  integer :: error

  call MPI_Init(error)
  !$omp parallel num_threads(2)
  work = 1
  !$omp end parallel
  call MPI_Barrier(MPI_COMM_WORLD, error)
  print '(i0)', nint(sum(work))
  call MPI_Finalize(error)
end program
