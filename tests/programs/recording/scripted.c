/* Threads whose hand-overs are known. The argument picks the script. */

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "burn.h"

#define WORK(name, seconds)                                                                        \
        __attribute__((noinline)) static void name(void)                                           \
        {                                                                                          \
                work(seconds);                                                                     \
        }

/* Reads the clock so seldom that the samples are the function's own. */
static inline __attribute__((always_inline)) void work(double seconds)
{
        for (double end = thread_seconds() + seconds; thread_seconds() < end;)
                for (volatile int i = 0; i < 100000; i++)
                        continue;
}

WORK(prepare, 0.3)
WORK(transform, 0.6)
WORK(publish, 0.2)
WORK(distract, 0.1)
WORK(in_section, 0.002)
WORK(share, 0.25)

static sem_t prepared, transformed;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t table_changed = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spin_lock;
static volatile int is_ready;
static int pipe_ends[2], socket_ends[2];

static void run_threads(int count, void *(*body)(void *))
{
        pthread_t threads[64];

        for (int i = 0; i < count; i++)
                pthread_create(&threads[i], NULL, body, NULL);
        for (int i = 0; i < count; i++)
                pthread_join(threads[i], NULL);
}

static void *transformer(void *unused)
{
        sem_wait(&prepared);
        transform();
        sem_post(&transformed);
        printf("%d %f\n", gettid(), thread_seconds());
        return unused;
}

static void *bystander(void *unused)
{
        for (;;)
                distract();
        return unused;
}

static void chain(void)
{
        pthread_t thread, other;

        pthread_create(&thread, NULL, transformer, NULL);
        pthread_create(&other, NULL, bystander, NULL);
        prepare();
        sem_post(&prepared);
        sem_wait(&transformed);
        usleep(200000);
        publish();
        printf("%d %f\n", gettid(), thread_seconds());
}

static void *releaser(void *unused)
{
        pthread_mutex_lock(&table_lock);
        sem_post(&prepared);
        usleep(200000);
        pthread_mutex_unlock(&table_lock);

        usleep(200000);
        pthread_mutex_lock(&table_lock);
        is_ready = 1;
        pthread_cond_signal(&table_changed);
        pthread_mutex_unlock(&table_lock);

        usleep(200000);
        sem_post(&transformed);
        usleep(200000);
        write(pipe_ends[1], "", 1);
        usleep(200000);
        write(socket_ends[1], "", 1);
        usleep(200000);
        return unused;
}

static void kinds(void)
{
        pthread_t thread;
        char byte;

        pipe(pipe_ends);
        socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends);
        pthread_create(&thread, NULL, releaser, NULL);
        sem_wait(&prepared);

        pthread_mutex_lock(&table_lock);
        while (!is_ready)
                pthread_cond_wait(&table_changed, &table_lock);
        pthread_mutex_unlock(&table_lock);

        sem_wait(&transformed);
        read(pipe_ends[0], &byte, 1);
        read(socket_ends[0], &byte, 1);
        pthread_join(thread, NULL);
}

static void *contender(void *unused)
{
        for (int i = 0; i < 100; i++) {
                pthread_mutex_lock(&table_lock);
                in_section();
                pthread_mutex_unlock(&table_lock);
        }
        return unused;
}

static void *spinner(void *unused)
{
        pthread_spin_lock(&spin_lock);
        share();
        pthread_spin_unlock(&spin_lock);
        return unused;
}

static void *sharer(void *unused)
{
        share();
        return unused;
}

static void *sleeper(void *unused)
{
        sem_wait(&prepared);
        return unused;
}

static void *ender(void *ending)
{
        prepare();
        if (strcmp(ending, "exec") == 0)
                execl("/proc/self/exe", "scripted", "transform", NULL);
        if (strcmp(ending, "exit") == 0)
                exit(0);
        if (strcmp(ending, "kill") == 0)
                kill(getpid(), SIGTERM);
        if (strcmp(ending, "broken-pipe") == 0 && pipe(pipe_ends) == 0 && close(pipe_ends[0]) == 0)
                write(pipe_ends[1], "", 1);
        if (strcmp(ending, "undumpable-fault") == 0)
                prctl(PR_SET_DUMPABLE, 0);
        if (strstr(ending, "fault"))
                *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
        abort();
}

/* Takes a while to end, as it alone has a large file to free. */
static void *hoarder(void *unused)
{
        unshare(CLONE_FILES);
        fallocate(memfd_create("hoard", 0), 0, 0, 200 << 20);
        return bystander(unused);
}

static void end_in_thread(char *ending, void *(*victim)(void *))
{
        pthread_t thread, other;

        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
        pthread_create(&other, NULL, sleeper, NULL);
        pthread_create(&other, NULL, victim, NULL);
        pthread_create(&thread, NULL, ender, ending);
        pthread_join(thread, NULL);
}

static void outlive_child(char *ending)
{
        if (fork() == 0)
                end_in_thread(ending, hoarder);
        wait(NULL);
        publish();
}

/* Its main thread only waits for a signal. */
static void be_killed(void)
{
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
        run_threads(2, bystander);
}

static void kill_child(int signal_number)
{
        pid_t child = fork();

        if (child == 0)
                be_killed();
        prepare();
        kill(child, signal_number);
        waitpid(child, NULL, 0);
}

static void outlive_alarmed_child(void)
{
        prepare();
        if (fork() == 0) {
                ualarm(400000, 0);
                be_killed();
        }
        waitpid(-1, NULL, 0);
}

static void *worker(void *unused)
{
        prepare();
        puts("prepared");
        fflush(stdout);
        for (;;)
                transform();
        return unused;
}

/* The child is busy until its parent has gone, and a little longer. */
static void work_until_killed(void)
{
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
        pid_t parent = getpid();
        if (fork() == 0) {
                for (bool is_orphan = false; !is_orphan; distract())
                        is_orphan = getppid() != parent;
                return;
        }
        alarm(30);
        printf("%d\n", parent);
        run_threads(1, worker);
}

static void crash_beside_hoarder(void)
{
        pthread_t other;

        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
        pthread_create(&other, NULL, hoarder, NULL);
        ender("crash");
}

static void idle(void)
{
        pthread_t thread;

        pthread_create(&thread, NULL, sleeper, NULL);
        usleep(200000);
        await_go();
}

int main(int argc, char *argv[])
{
        const char *script = argc > 1 ? argv[1] : "";

        sem_init(&prepared, 0, 0);
        sem_init(&transformed, 0, 0);
        pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);

        if (strcmp(script, "chain") == 0)
                chain();
        if (strcmp(script, "kinds") == 0)
                kinds();
        if (strcmp(script, "idle") == 0)
                idle();
        if (strcmp(script, "contention") == 0)
                run_threads(3, contender);
        if (strcmp(script, "spin-lock") == 0)
                run_threads(2, spinner);
        if (strcmp(script, "crowd") == 0)
                run_threads(8, sharer);
        if (strcmp(script, "end") == 0)
                end_in_thread(argv[2], hoarder);
        if (strcmp(script, "end-quickly") == 0)
                end_in_thread(argv[2], bystander);
        if (strcmp(script, "end-child") == 0)
                outlive_child(argv[2]);
        if (strcmp(script, "kill-child") == 0)
                kill_child(atoi(argv[2]));
        if (strcmp(script, "alarm") == 0)
                outlive_alarmed_child();
        if (strcmp(script, "endless") == 0)
                work_until_killed();
        if (strcmp(script, "slow-crash") == 0)
                crash_beside_hoarder();
        if (strcmp(script, "serial") == 0 || strcmp(script, "transform") == 0)
                transform();
        if (strcmp(script, "serial") == 0 || strcmp(script, "healthy") == 0)
                run_threads(2, sharer);
        return 0;
}
