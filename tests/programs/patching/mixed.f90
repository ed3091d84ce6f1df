! Calls of several kinds, for two ways of counting to agree on.
module mixed
  implicit none
contains
  recursive integer function my_tree(depth) result(leaves)
    integer, intent(in) :: depth
    leaves = 1
    if (depth > 1) leaves = ieor(my_tree(depth - 1), my_tree(depth - 2) + depth)
  end function

  real function my_square(x)
    real, intent(in) :: x
    my_square = x * x
  end function

  real function my_integral(f, steps)
    procedure(my_square) :: f
    integer, intent(in) :: steps
    integer :: i
    my_integral = sum([(f(real(i) / steps), i = 1, steps)]) / steps
  end function
end module

program main
  use mixed
  print *, my_tree(12 + command_argument_count()), my_integral(my_square, 100)
end program
