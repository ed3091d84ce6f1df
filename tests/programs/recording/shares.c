/* Three threads use 0.4, 1.2 and 2.4 s. The last starts after the go. With an argument, the main
 * thread has exited before the program is ready. */

#include <pthread.h>

#include "burn.h"

BURNER(tenth, 0.4)
BURNER(three_tenths, 1.2)
BURNER(six_tenths, 2.4)

static pthread_barrier_t go;
static pthread_t main_thread;

static void *second(void *unused)
{
        pthread_setname_np(pthread_self(), "second");
        pthread_barrier_wait(&go);
        return three_tenths(unused);
}

static void *first(void *outlives_main)
{
        pthread_t other, late;

        pthread_setname_np(pthread_self(), "first");
        pthread_create(&other, NULL, second, NULL);
        if (outlives_main)
                pthread_join(main_thread, NULL);

        await_go();
        pthread_barrier_wait(&go);
        pthread_create(&late, NULL, six_tenths, NULL);
        pthread_setname_np(late, "late");
        tenth(NULL);
        pthread_join(other, NULL);
        pthread_join(late, NULL);
        return NULL;
}

int main(int argc, char *argv[])
{
        pthread_t thread;

        main_thread = pthread_self();
        pthread_barrier_init(&go, NULL, 2);
        pthread_create(&thread, NULL, first, argv[1]);
        if (argc > 1)
                pthread_exit(NULL);
        return pthread_join(thread, NULL);
}
