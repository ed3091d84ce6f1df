#include "lib/base/text.h"
#include "tests/unit/unit.h"
#include "worker/names/demangle.h"

TEST(gives_the_names_of_the_source)
{
        static const char *const pairs[][2] = {
                { "_ZNSt6vectorIiSaIiEE9push_backERKi",
                  "std::vector<int, std::allocator<int> >::push_back" },
                { "_ZN12_GLOBAL__N_16hiddenEv", "(anonymous namespace)::hidden" },
                { "_ZN4core3fmt5write17h8d5d1a3c0b7e4f29E", "core::fmt::write" },
                { "_RNvNtCs1234_4core3fmt5write", "core::fmt::write" },
                { "_RNvNtCs1234_03fmt5write", "::fmt::write" },
                { "__kernels_MOD_relax", "kernels::relax" },
                { "__kernels_MOD_relax._omp_fn.0", "kernels::relax._omp_fn.0" },
                { "_ZN4grid5relaxEi._omp_fn.1", "grid::relax._omp_fn.1" },
                { "_ZN4grid5relaxEi._omp_fn.1.cold", "grid::relax._omp_fn.1" },
                { "_ZN4grid5relaxEi.omp_outlined", "grid::relax.omp_outlined" },
                { "_ZN8._anon_05relaxEi", "._anon_0::relax" },
                { "_ZN1r9_$ue1$rea17h8d5d1a3c0b7e4f29E", "r::área" },
                { "_ZN34_$LT$$u3b1$..B$u20$as$u20$r..C$GT$1f17h8d5d1a3c0b7e4f29E",
                  "<α::B as r::C>::f" },
                { "_D2dw__T4GridTkZQi5heavyMFNaNbNiNflZk", "dw.Grid!(uint).Grid.heavy" },
                { "_DYNAMIC", "_DYNAMIC" },
                { "camlWork__$2b$2b$2b_268", "Work.+++_268" },
                { "camlStdlib__List.map_123", "Stdlib.List.map_123" },
                { "caml_alloc_small", "caml_alloc_small" },
                { "__PRETTY_MOD_name", "__PRETTY_MOD_name" },
                { "_Zero", "_Zero" },
                { "f", "f" },
        };
        char name[DEMANGLED_SIZE];

        for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
                assert_int_equal(demangle(pairs[i][0], name),
                                 !text_equal(pairs[i][0], pairs[i][1]));
                assert_string_equal(name, pairs[i][1]);
        }
}

TEST(cuts_a_name_that_doubles_at_every_step)
{
        char symbol[1024] = "_Z1fI1pIiiE", name[DEMANGLED_SIZE];

        for (const char *last = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *last; last++)
                sprintf(strchr(symbol, '\0'), "S0_IS%c_S%c_E", *last, *last);
        sprintf(strchr(symbol, '\0'), "Evv");

        assert_true(demangle(symbol, name));
        assert_non_null(text_after(name, "f<p<int, int>, p<p<int, int>, p<int, int> >"));
        assert_true(text_ends_with(name, "..."));
}

TEST(finds_the_function_that_a_part_belongs_to)
{
        assert_int_equal(symbol_base_length("parse.isra.0.cold"), strlen("parse"));
        assert_int_equal(symbol_base_length("parse@@VERSION_1.2"), strlen("parse"));
        assert_int_equal(symbol_base_length("parse.partly"), strlen("parse.partly"));
        assert_int_equal(symbol_base_length("main._omp_fn.0"), strlen("main._omp_fn.0"));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(gives_the_names_of_the_source),
                cmocka_unit_test(cuts_a_name_that_doubles_at_every_step),
                cmocka_unit_test(finds_the_function_that_a_part_belongs_to),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
