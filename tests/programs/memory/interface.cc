/* Calls each function of the allocator 100 times from a function of its own, for 1,024 bytes, and
 * frees all but the last block. With an argument it also asks for too much. */

#include <cstdio>
#include <cstdlib>
#include <malloc.h>
#include <map>
#include <new>
#include <stdexcept>
#include <string>

constexpr size_t SIZE = 1024, CALLS = 100;
constexpr std::align_val_t WIDE{ 64 };

static void *volatile block;
static volatile size_t too_much = size_t(1) << 60;

#define SITE(name, allocation, release)                                                            \
        extern "C" __attribute__((noipa)) void name()                                              \
        {                                                                                          \
                for (size_t i = 0; i < CALLS; i++) {                                               \
                        if (i > 0)                                                                 \
                                release;                                                           \
                        block = allocation;                                                        \
                }                                                                                  \
        }

static inline __attribute__((always_inline)) void *by_posix()
{
        void *out;
        return posix_memalign(&out, 64, SIZE) == 0 ? out : nullptr;
}

SITE(by_malloc, malloc(SIZE), free(block))
SITE(by_calloc, calloc(4, SIZE / 4), free(block))
SITE(by_realloc, realloc(i > 0 ? block : nullptr, SIZE), (void)0)
SITE(by_reallocarray, reallocarray(i > 0 ? block : nullptr, 4, SIZE / 4), (void)0)
SITE(by_memalign, memalign(64, SIZE), free(block))
SITE(by_aligned_alloc, aligned_alloc(64, SIZE), free(block))
SITE(by_posix_memalign, by_posix(), free(block))
SITE(by_valloc, valloc(SIZE), free(block))
SITE(by_new, operator new(SIZE), operator delete(block))
SITE(by_new_array, operator new[](SIZE), operator delete[](block))
SITE(by_new_sized, operator new(SIZE), operator delete(block, SIZE))
SITE(by_new_array_sized, operator new[](SIZE), operator delete[](block, SIZE))
SITE(by_new_nothrow, operator new(SIZE, std::nothrow), operator delete(block, std::nothrow))
SITE(by_new_array_nothrow, operator new[](SIZE, std::nothrow),
                           operator delete[](block, std::nothrow))
SITE(by_new_aligned, operator new(SIZE, WIDE), operator delete(block, WIDE))
SITE(by_new_array_aligned, operator new[](SIZE, WIDE), operator delete[](block, SIZE, WIDE))
SITE(by_new_aligned_nothrow, operator new(SIZE, WIDE, std::nothrow),
                             operator delete(block, SIZE, WIDE))
SITE(by_new_array_aligned_nothrow, operator new[](SIZE, WIDE, std::nothrow),
                                   operator delete[](block, WIDE))

extern "C" __attribute__((noipa)) void fail_to_resize()
{
        block = malloc(SIZE);
        if (realloc(block, too_much))
                abort();
}

extern "C" __attribute__((noipa)) void fail_to_allocate()
{
        static int handled;

        std::set_new_handler(
                [] { std::set_new_handler(handled++ ? nullptr : std::get_new_handler()); });
        try {
                block = operator new[](too_much);
        } catch (const std::bad_alloc &) {
                printf("caught after %d tries\n", handled);
        }
        block = operator new(too_much, std::nothrow);
        printf("nothrow gives %p\n", block);
}

static void use_containers()
{
        std::map<int, std::string> texts;

        for (int i = 0; i < 20000; i++)
                texts[i * 7919 % 5000] += "some more text";
}

int main(int argc, char **)
{
        if (argc > 1) {
                fail_to_resize();
                fail_to_allocate();
        }

        for (auto site :
             { by_malloc, by_calloc, by_realloc, by_reallocarray, by_memalign, by_aligned_alloc,
               by_posix_memalign, by_valloc, by_new, by_new_array, by_new_sized, by_new_array_sized,
               by_new_nothrow, by_new_array_nothrow, by_new_aligned, by_new_array_aligned,
               by_new_aligned_nothrow, by_new_array_aligned_nothrow })
                site();
        use_containers();
}
