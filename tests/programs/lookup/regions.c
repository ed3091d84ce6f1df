#include <stdio.h>

__attribute__((noinline)) double solve(long n)
{
        double sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(2)
        for (long i = 1; i < n; i++)
                sum += 1.0 / (double)i; /* hot */
        return sum;
}

int main(void)
{
        printf("%f\n", solve(100000000));
}
