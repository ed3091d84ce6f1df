/* ping_pong ROUNDS WORK: two threads take turns, and count to WORK in each. */

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

static sem_t turns[2];
static long rounds, work;

static void *play(void *own)
{
        sem_t *other = own == &turns[0] ? &turns[1] : &turns[0];

        for (long round = 0; round < rounds; round++) {
                sem_wait(own);
                /* A chain of multiplications takes the same time in every run, which a counter in
                 * memory does not. */
                for (unsigned long i = 0, product = 3; i < (unsigned long)work; i++) {
                        product *= product;
                        __asm__ volatile("" : "+r"(product));
                }
                sem_post(other);
        }
        return NULL;
}

int main(int argc, char *argv[])
{
        pthread_t thread;
        if (argc != 3)
                return 2;

        rounds = strtol(argv[1], NULL, 10);
        work = strtol(argv[2], NULL, 10);
        sem_init(&turns[0], 0, 1);
        sem_init(&turns[1], 0, 0);
        pthread_create(&thread, NULL, play, &turns[1]);
        play(&turns[0]);
        return pthread_join(thread, NULL);
}
