// Nearly all of the time is in the C library and in templates. Line 16 causes it, with a copy.
#include <cstdio>
#include <ctime>
#include <map>
#include <string>
#include <vector>

using Table = std::map<std::string, std::vector<std::pair<std::string, double>>>;

static size_t count_rows(Table table);

__attribute__((noinline)) static size_t count_often(const Table &table)
{
        size_t sum = 0;
        while (std::clock() < CLOCKS_PER_SEC / 2)
                sum += count_rows(table);
        return sum;
}

__attribute__((noinline)) static size_t count_rows(Table table) // NOLINT(performance-*)
{
        return table.size();
}

int main()
{
        const std::string text = "this is too long to be kept inside a string ";
        Table table;

        for (int i = 0; i < 5000; i++)
                table[text + std::to_string(i % 500)].emplace_back(text, i);
        std::printf("%zu\n", count_often(table));
}
