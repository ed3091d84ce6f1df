module fields
contains
  subroutine smooth(x)
    double precision :: x
    do i = 1, 5000000
      x = sqrt(x + 2d0)
    end do
  end subroutine
end module

subroutine solve(x)
  double precision :: x
  do i = 1, 5000000
    x = sqrt(x + 3d0)
  end do
end subroutine

program weather
  use fields
  double precision :: x = 1
  call smooth(x)
  call solve(x)
  call inner()
  print *, x
contains
  subroutine inner()
    do i = 1, 5000000
      x = sqrt(x + 4d0)
    end do
  end subroutine
end program
