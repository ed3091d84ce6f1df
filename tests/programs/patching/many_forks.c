/* Forks the given number of children, each of which calls from a thousand places. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEN(call) call, call, call, call, call, call, call, call, call, call

static void counted(void)
{
}

static void in_child(void)
{
        TEN((TEN((TEN(counted())))));
        _exit(0);
}

int main(int argc, char **argv)
{
        for (int i = atoi(argv[1]); i > 0; i--) {
                if (fork() == 0)
                        in_child();
                wait(NULL);
        }
        return 0;
}
