/* Maps a page of code as many times as its argument says, and the kernel reports each. It goes
 * slowly enough for the recorders of other tests, which get those reports too. */

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char *argv[])
{
        for (long left = argc > 1 ? atol(argv[1]) : 0; left > 0; left--) {
                munmap(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
                if (left % 20 == 0)
                        usleep(1000);
        }
}
