/* Multiplies matrices with whatever BLAS it is linked to. With -DLIBRARY it is a BLAS itself, laid
 * out as the optimised ones are. */
#include <time.h>

enum {
        N = 150
};

#ifdef LIBRARY
__attribute__((noinline)) void dgemm_kernel(const double *a, const double *b, double *c)
{
        for (int i = 0; i < N * N * N; i++)
                c[i % (N * N)] += a[i / N] * b[i % N];
}

void dgemm_(char *ta, char *tb, int *m, int *n, int *k, double *alpha, double *a, int *lda,
            double *b, int *ldb, double *beta, double *c, int *ldc)
{
        dgemm_kernel(a, b, c);
        c[0] *= *beta;
}
#else
void dgemm_();

int main(void)
{
        static double a[N * N], c[N * N];
        double one = 1;
        int n = N;

        for (int i = 0; i < N * N; i++)
                a[i] = i;
        while (clock() < CLOCKS_PER_SEC / 4)
                dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &one, c, &n, 1L, 1L); /* blas */
        return 0;
}
#endif
