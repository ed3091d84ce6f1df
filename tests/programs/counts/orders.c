/* Obeys lines of input, and answers each: "call N", "thread N", and "load PATH" and then "plugin
 * N". After "fork now" a child takes the orders, after "leave now" another thread, and after
 * "restart now" the same program again, which another thread starts. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t barrier;
static long threads_share;

__attribute__((noipa)) void tick(void)
{
        __asm__ volatile("");
}

static void repeat(void (*function)(void), long count)
{
        while (function && count-- > 0)
                function();
}

static void *help(void *unused)
{
        for (;;) {
                pthread_barrier_wait(&barrier);
                repeat(tick, threads_share);
                pthread_barrier_wait(&barrier);
        }
        return unused;
}

static void *restart(void *unused)
{
        execl("/proc/self/exe", "orders", NULL);
        return unused;
}

static void *obey(void *unused)
{
        void (*plugin)(void) = NULL;
        char order[16], word[4096];
        pthread_t heir;

        for (puts("ready"); scanf("%15s %4095s", order, word) == 2; puts("done")) {
                if (!strcmp(order, "call"))
                        repeat(tick, atol(word));
                if (!strcmp(order, "load"))
                        plugin = dlsym(dlopen(word, RTLD_NOW), "tock");
                if (!strcmp(order, "plugin"))
                        repeat(plugin, atol(word));
                if (!strcmp(order, "thread")) {
                        threads_share = atol(word);
                        pthread_barrier_wait(&barrier);
                        pthread_barrier_wait(&barrier);
                }
                if (!strcmp(order, "fork")) {
                        if (fork() == 0)
                                continue;
                        wait(NULL);
                        exit(0);
                }
                if (!strcmp(order, "restart")) {
                        pthread_create(&heir, NULL, restart, NULL);
                        pause();
                }
                if (!strcmp(order, "leave")) {
                        pthread_create(&heir, NULL, obey, NULL);
                        pthread_exit(NULL);
                }
        }
        exit(0);
        return unused;
}

int main(void)
{
        pthread_t helper;

        setvbuf(stdout, NULL, _IOLBF, 0);
        pthread_barrier_init(&barrier, NULL, 2);
        pthread_create(&helper, NULL, help, NULL);
        obey(NULL);
}
