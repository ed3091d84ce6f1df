/* crowd LIBRARIES THREADS: loads ./libN.so, and at the end of its input has each thread work in
 * one. */

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* They take turns, or thousands of runnable threads would starve the rest of the machine. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_t threads[10000];

static void *run(void *work)
{
        pthread_mutex_lock(&turn);
        ((void (*)(long))work)(1);
        pthread_mutex_unlock(&turn);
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
        pthread_mutex_lock(&turn);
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
        pthread_mutex_unlock(&turn);
        for (long i = 0; i < thread_count; i++)
                pthread_join(threads[i], NULL);
        return 0;
}
