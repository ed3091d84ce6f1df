/* Much deeply inlined code, to look addresses up in. */

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

int main(int argc, char *argv[])
{
        std::vector<std::string> words(argv, argv + argc);
        std::stable_sort(words.begin(), words.end());

        std::map<std::string, std::vector<size_t>> places;
        std::unordered_map<size_t, std::string> by_size;
        for (const std::string &word : words) {
                places[word].push_back(word.size());
                by_size[word.size()] += word;
        }

        std::sort(words.begin(), words.end(),
                  [](const std::string &a, const std::string &b) { return a.size() < b.size(); });
        return static_cast<int>(places.size() + by_size.size() + words[0].size());
}
