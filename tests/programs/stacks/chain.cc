// A thread that works through a virtual call, and throws now and then.
#include <ctime>
#include <map>
#include <stdexcept>
#include <thread>

#define FRAME __attribute__((noipa))

static volatile long sink;

FRAME void leaf(int round)
{
        std::map<int, int> squares;
        for (int i = 0; i < 1000; i++)
                squares[i * 7919 % 1000] = i * i;
        sink = squares.size();
        if (round % 16 == 0)
                throw std::runtime_error("again");
}

struct Step {
        FRAME virtual void middle(int round)
        {
                leaf(round);
                sink = 0;
        }
};

FRAME void outer(Step *step)
{
        for (int round = 0; std::clock() < CLOCKS_PER_SEC; round++)
                try {
                        step->middle(round);
                } catch (const std::exception &) {
                        sink = 1;
                }
}

int main()
{
        Step step;
        std::thread(outer, &step).join();
}
