/* crowd LIBRARIES THREADS: loads ./libN.so, and at the end of its input has each thread work in
 * one. */

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_barrier_t start;
static pthread_t threads[10000];

static void *run(void *work)
{
        pthread_barrier_wait(&start);
        ((void (*)(long))work)(1);
        return NULL;
}

int main(int argc, char *argv[])
{
        if (argc != 3)
                return 2;
        long library_count = strtol(argv[1], NULL, 10), thread_count = strtol(argv[2], NULL, 10);
        pthread_attr_t attributes;

        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, 256 << 10);
        pthread_barrier_init(&start, NULL, thread_count + 1);
        for (long i = 0; i < thread_count; i++) {
                char path[32];
                snprintf(path, sizeof(path), "./lib%ld.so", i % library_count);
                void *library = dlopen(path, RTLD_NOW);
                if (!library ||
                    pthread_create(&threads[i], &attributes, run, dlsym(library, "library_work")))
                        return 1;
        }

        puts("ready");
        fflush(stdout);
        getchar();
        pthread_barrier_wait(&start);
        for (long i = 0; i < thread_count; i++)
                pthread_join(threads[i], NULL);
        return 0;
}
