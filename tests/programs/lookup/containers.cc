// Templates, operators and lambdas, for their names.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

int main()
{
        std::vector<std::string> words;
        std::map<std::string, std::vector<int>> places;

        /* NOLINTBEGIN(performance-*): growing and copying bring more functions into the profile */
        for (int i = 0; i < 100000; i++)
                words.push_back("a word that is too long to be inline " + std::to_string(i % 9973));
        for (int i = 0; i < 100000; i++)
                places[words[i]].push_back(i);
        std::sort(words.begin(), words.end(), [](std::string a, std::string b) { return a < b; });
        /* NOLINTEND(performance-*) */
        return places.empty();
}
