! Holds 100 MB in one array.
program holding
  call keep(12500000)
contains
  subroutine keep(count)
    integer, intent(in) :: count
    double precision, allocatable :: values(:)
    allocate (values(count))
    values = 1
    print *, sum(values)
  end subroutine
end program
