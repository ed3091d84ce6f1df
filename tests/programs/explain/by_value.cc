// Passes a vector by value, or with -DFIXED by reference.
#include <ctime>
#include <string>
#include <vector>

#ifdef FIXED
using Words = const std::vector<std::string> &;
#else
using Words = std::vector<std::string>;
#endif

__attribute__((noinline)) size_t score(Words words, size_t seed) // NOLINT(performance-*)
{
        for (const std::string &word : words)
                seed = seed * 31 + word.size();
        return seed;
}

int main()
{
        std::vector<std::string> words(2000, "a word that is too long to be stored in place");
        volatile size_t total = 0;

        while (clock() < CLOCKS_PER_SEC / 4)
                for (int i = 0; i < 200; i++)
                        total = score(words, total); /* copying */
}
