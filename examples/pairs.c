/* The energy of some charges, summed over all pairs by OpenMP's threads, for 20 steps. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHARGES = 5000, STEPS = 20 };
static double x[CHARGES], y[CHARGES];

static double energy(void)
{
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < CHARGES; i++)
        for (int j = 0; j < i; j++)
            sum += 1 / sqrt((x[i] - x[j]) * (x[i] - x[j]) + (y[i] - y[j]) * (y[i] - y[j]));
    return sum;
}

int main(void)
{
    double sum = 0;
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < CHARGES; i++) {
            x[i] = drand48();
            y[i] = drand48();
        }
        sum += energy();
    }
    printf("mean energy: %.0f\n", sum / STEPS);
}
