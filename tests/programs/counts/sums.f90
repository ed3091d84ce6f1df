! halve is called 10 times, and add 512 + 256 + ... + 1 times.
module sums
  implicit none
  integer :: total = 0
contains
  subroutine add(n)
    integer, intent(in) :: n
    total = total + n
  end subroutine
end module

subroutine halve(n)
  integer, intent(inout) :: n
  n = n / 2
end subroutine

program main
  use sums
  integer :: i, n = 512
  do while (n > 0)
    do i = 1, n
      call add(i)
    end do
    call halve(n)
  end do
end program
