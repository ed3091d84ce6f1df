! Build with -fno-inline. The automatic array gives middle() a frame of varying size.
module steps
contains
  subroutine leaf(x)
    real(8) :: x(:)
    x = sin(x) + 1
  end subroutine

  subroutine middle(n, total)
    real(8) :: x(n), total
    x = total
    call leaf(x)
    total = sum(x) / n
  end subroutine

  subroutine outer(total)
    real(8) :: total, seconds
    do
      call middle(20000 + int(total), total)
      call cpu_time(seconds)
      if (seconds > 1) exit
    end do
  end subroutine
end module

program chain
  use steps
  real(8) :: total = 0
  call outer(total)
  print *, total
end program
