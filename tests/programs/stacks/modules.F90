! Comes to rest in a contained procedure of a module's subroutine.
module solver
  implicit none
  integer, volatile :: total = 0
contains
  subroutine advance(steps)
    integer, intent(in) :: steps
    call read_step() ! advance
    total = total + steps
  contains
    subroutine read_step()
      integer :: value
      print '(a)', 'ready'
      flush(6)
      read (*, *) value ! read
      total = total + value
    end subroutine
  end subroutine
end module

program model
  use solver
  call advance(3) ! model
  print *, total
end program
