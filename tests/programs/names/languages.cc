/* Each kind of C++ name does a like amount of work. */

#include "work.h"

#define APART __attribute__((noinline))

namespace geometry
{
template <typename T> struct grid {
        APART void refine()
        {
                SPIN(0.05);
        }
        APART void operator()(int)
        {
                SPIN(0.05);
        }
        __attribute__((always_inline)) void folded()
        {
                SPIN(0.05);
        }
};

APART void scale(int)
{
        SPIN(0.05);
}
APART void scale(double)
{
        SPIN(0.051);
}
} // namespace geometry

namespace
{
APART void hidden()
{
        SPIN(0.05);
}
} // namespace

int main()
{
        geometry::grid<double> grid;
        grid.refine();
        grid(1);
        grid.folded();
        geometry::scale(1);
        geometry::scale(1.0);
        hidden();
        return 0;
}
