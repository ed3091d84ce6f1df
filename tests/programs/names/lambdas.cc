// Lambdas that are inlined, and so have no symbols to tell them apart.

template <class F> __attribute__((noinline)) unsigned run(F f, long n)
{
        unsigned x = 1;
        for (long i = 0; i < n; i++)
                x = f(x);
        return x;
}

int main(int argc, char **)
{
        auto first = [](unsigned x) { return x * x + (x >> 3) + 1; };
        // clang-format off
        auto left = [](unsigned x) { return x * x + 2; }; auto right = [](unsigned x) { return x * x + 3; };
        // clang-format on
        return run(first, argc) + run(left, argc) + run(right, argc);
}
