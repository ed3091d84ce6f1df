module kernels
  implicit none
contains
  subroutine relax(x)
    double precision, intent(inout) :: x
    integer :: i
    do i = 1, 100000
      x = sqrt(x + 2d0) / 1.25d0
    end do
  end subroutine
end module

subroutine run() bind(c)
  use kernels
  double precision, volatile :: kept
  double precision :: x, start, now
  x = 1
  call cpu_time(start)
  now = start
  do while (now - start < 0.3d0)
    call relax(x)
    call cpu_time(now)
  end do
  kept = x
end subroutine
