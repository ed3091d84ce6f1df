/* Threads and processes that change their names and titles as they work. */

#define _GNU_SOURCE

#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "../recording/burn.h"

static char **arguments;

/* As nginx does. The caller's first argument is long enough to make room. */
static void set_title(const char *title)
{
        strncpy(arguments[0], title, strchr(arguments[1], '\0') - arguments[0]);
}

/* The same stack under each name, and in turns that are much shorter than a bucket of time. */
static void *take_jobs(void *unused)
{
        for (int i = 0; i < 60; i++) {
                prctl(PR_SET_NAME, i % 3 ? "parse" : "render");
                burn(0.01);
        }
        prctl(PR_SET_NAME, "asleep");
        usleep(300000);
        prctl(PR_SET_NAME, "done");
        return unused;
}

static void serve(void)
{
        for (int i = 0; i < 60; i++) {
                set_title(i % 3 ? "server: SELECT" : "server: UPDATE");
                burn(0.01);
        }
        set_title("server: exiting");
}

static void stay_idle(void)
{
        set_title("server: idle worker");
        usleep(1500000);
}

static void take_jobs_alone(void)
{
        take_jobs(NULL);
}

static void start(void (*work)(void))
{
        if (fork() != 0)
                return;

        work();
        _exit(0);
}

int main(int argc, char **argv)
{
        pthread_t thread;

        arguments = argv;
        if (argc < 2)
                return 2;
        if (strcmp(argv[1], "threads") == 0)
                return pthread_create(&thread, NULL, take_jobs, NULL) || pthread_join(thread, NULL);

        if (strcmp(argv[1], "child") == 0) {
                start(take_jobs_alone);
        } else {
                set_title("server: master");
                burn(0.1);
                start(serve);
                start(stay_idle);
        }
        while (wait(NULL) > 0)
                continue;
        return 0;
}
