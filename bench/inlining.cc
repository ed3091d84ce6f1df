// A workload in which nearly all the time is in deeply inlined templates.

#include <algorithm>
#include <cstdio>
#include <map>
#include <random>
#include <regex>
#include <string>
#include <unordered_map>
#include <vector>

int main()
try {
        std::mt19937 random(1);
        std::regex pattern("[0-9]*(12|34)+[0-9]*5");
        std::unordered_map<std::string, int> counts;
        std::map<int, std::vector<std::string>> by_count;
        long matches = 0;

        for (int round = 0; round < 20; round++) {
                std::vector<std::string> words(100000);
                std::generate(words.begin(), words.end(),
                              [&] { return std::to_string(random() % 1000000); });
                std::stable_sort(words.begin(), words.end());
                for (const auto &word : words) {
                        by_count[++counts[word]].push_back(word);
                        matches += std::regex_match(word, pattern);
                }
        }
        std::printf("%ld %zu\n", matches, by_count.size());
} catch (...) {
        return 1;
}
