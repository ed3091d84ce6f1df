/* Does what its arguments say, in order. A number is that many milliseconds of CPU time. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void spin(long milliseconds)
{
        for (clock_t end = clock() + milliseconds * 1000; clock() < end;)
                for (int i = 0; i < 500000; i++)
                        sink += i; /* the hot line */
}

__attribute__((noinline)) void open_work(long milliseconds)
{
        spin(milliseconds);
        sink = 1;
}

__attribute__((noinline)) void secret_work(long milliseconds)
{
        spin(milliseconds);
        sink = 2;
}

static void *follow(void *words)
{
        int is_secret = geteuid() != getuid();
        pthread_t thread;

        for (char **word = words; *word; word++) {
                if (strcmp(*word, "undumpable") == 0) {
                        prctl(PR_SET_DUMPABLE, 0);
                        is_secret = 1;
                } else if (strcmp(*word, "ready") == 0) {
                        puts("ready");
                        fflush(stdout);
                } else if (strcmp(*word, "wait") == 0) {
                        getchar();
                } else if (strcmp(*word, "leave-main") == 0) {
                        pthread_create(&thread, NULL, follow, word + 1);
                        pthread_exit(NULL);
                } else if (strcmp(*word, "exec") == 0) {
                        execv(word[1], word + 1);
                        exit(EXIT_FAILURE);
                } else if (is_secret) {
                        secret_work(strtol(*word, NULL, 10));
                } else {
                        open_work(strtol(*word, NULL, 10));
                }
        }
        return NULL;
}

int main(int argc, char *argv[])
{
        return argc < 2 || follow(argv + 1);
}
