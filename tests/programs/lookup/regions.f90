module solver
contains
  subroutine solve(n, total)
    integer(8) :: n, i
    real(8) :: total
    total = 0
    !$omp parallel do reduction(+:total) num_threads(2)
    do i = 1, n
      total = total + 1d0 / i ! hot
    end do
  end subroutine
end module

program regions
  use solver
  real(8) :: total
  call solve(100000000_8, total)
  print *, total
end program
