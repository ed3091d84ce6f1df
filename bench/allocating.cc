// Work for the allocator. With an argument it is a bare loop of malloc() and free(), and otherwise
// a map of strings that grows and shrinks.

#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <string>

static void bare_loop(long rounds)
{
        for (long i = 0; i < rounds; i++) {
                void *volatile block = std::malloc(16 + i % 128);
                std::free(block);
        }
}

static void use_map()
{
        std::mt19937 random(1);
        std::map<unsigned, std::string> texts;

        for (int i = 0; i < 1000000; i++) {
                texts[random() % 200000] = std::string(20 + random() % 200, 'x');
                texts.erase(random() % 200000);
        }
        std::printf("%zu\n", texts.size());
}

int main(int argc, char **argv)
try {
        if (argc > 1)
                bare_loop(std::strtol(argv[1], nullptr, 10));
        else
                use_map();
} catch (...) {
        return 1;
}
