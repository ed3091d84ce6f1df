/* Two threads that do 12 rounds. usage: rounds barrier|pool|spawn even|uneven|flipping */

#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "../recording/burn.h"

enum {
        ROUNDS = 12
};

static const char *split;
static pthread_barrier_t barrier;
static sem_t started[2], finished;
static int spawned_round;

/* A slow share is three times a fast one. */
__attribute__((noinline)) static void work(long member, int round)
{
        int is_slow = strcmp(split, "even") != 0 && member == (split[0] == 'f' ? round % 2 : 1);

        for (double end = thread_seconds() + (is_slow ? 0.018 : 0.006); thread_seconds() < end;)
                for (volatile int i = 0; i < 30000; i++)
                        continue;
}

static void *meet_at_barrier(void *member)
{
        for (int round = 0; round < ROUNDS; round++) {
                work((long)member, round);
                pthread_barrier_wait(&barrier);
        }
        return NULL;
}

static void *serve(void *member)
{
        for (int round = 0; round < ROUNDS; round++) {
                sem_wait(&started[(long)member]);
                work((long)member, round);
                sem_post(&finished);
        }
        return NULL;
}

static void *work_once(void *member)
{
        work((long)member, spawned_round);
        return NULL;
}

static void run_two(void *(*body)(void *))
{
        pthread_t threads[2];

        for (long i = 0; i < 2; i++)
                pthread_create(&threads[i], NULL, body, (void *)i);
        for (int round = 0; body == serve && round < ROUNDS; round++) {
                sem_post(&started[0]);
                sem_post(&started[1]);
                sem_wait(&finished);
                sem_wait(&finished);
        }
        for (int i = 0; i < 2; i++)
                pthread_join(threads[i], NULL);
}

int main(int argc, char *argv[])
{
        if (argc != 3)
                return 2;

        split = argv[2];
        pthread_barrier_init(&barrier, NULL, 2);
        sem_init(&started[0], 0, 0);
        sem_init(&started[1], 0, 0);
        sem_init(&finished, 0, 0);

        if (strcmp(argv[1], "barrier") == 0)
                run_two(meet_at_barrier);
        if (strcmp(argv[1], "pool") == 0)
                run_two(serve);
        for (; strcmp(argv[1], "spawn") == 0 && spawned_round < ROUNDS; spawned_round++)
                run_two(work_once);
        return 0;
}
