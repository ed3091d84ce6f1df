/* replay FILE SECONDS: drives the recorder's pipeline as 256 busy CPUs would, at 97 Hz with two
 * events over 10,000 processes, and writes the session. The stacks are made of addresses in this
 * program's own code. */

#include <fcntl.h>

#include "daemon/recorder/pipeline.h"
#include "lib/base/clock.h"

enum {
        CPUS = 256,
        FREQUENCY = 97,
        EVENTS = 2,
        PROCESSES = 10000,
        FIRST_PID = 5000000,
        STACKS = 50000,
        DEPTH = 20,
        SHARED_DEPTH = 12,
        ADDRESSES = 4000
};

static uint32_t next_random(void)
{
        static uint64_t state = 1;
        state = state * 6364136223846793005 + 1442695040888963407;
        return state >> 33;
}

/* The frames nearest the root vary little, as in a real program. */
static void make_stacks(uint64_t (*stacks)[DEPTH])
{
        for (size_t i = 0; i < STACKS; i++)
                for (size_t depth = 0; depth < DEPTH; depth++) {
                        uint32_t choices = depth < DEPTH - SHARED_DEPTH ? ADDRESSES : 2;

                        stacks[i][depth] = (uintptr_t)pipeline_new + 4 * (next_random() % choices);
                }
}

static int send_forks(struct stream_sink sink, uint64_t time_ns)
{
        for (uint32_t pid = FIRST_PID; pid < FIRST_PID + PROCESSES; pid++) {
                struct change fork = { .type = CHANGE_FORK,
                                       .time_ns = time_ns,
                                       .pid = pid,
                                       .tid = pid,
                                       .parent_pid = getpid(),
                                       .parent_tid = getpid() };

                int r = sink.change(sink.context, &fork);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int send_second(struct stream_sink sink, uint64_t start_ns, uint64_t (*stacks)[DEPTH])
{
        const uint32_t count = CPUS * FREQUENCY * EVENTS;

        for (uint32_t i = 0; i < count; i++) {
                uint64_t time_ns = start_ns + i * (NS_PER_S / count);
                uint32_t pid = FIRST_PID + next_random() % PROCESSES;
                struct sample sample = { .pid = pid,
                                         .tid = pid,
                                         .cpu = i % CPUS,
                                         .event = i / CPUS % EVENTS,
                                         .first_ns = time_ns,
                                         .last_ns = time_ns,
                                         .count = 1,
                                         .weight = 30000000,
                                         .user = { stacks[next_random() % STACKS], DEPTH },
                                         .end = STACK_WHOLE };

                int r = sink.sample(sink.context, &sample);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int replay(struct session_writer *writer, struct pipeline *pipeline, long seconds,
                  struct error *err)
{
        static uint64_t stacks[STACKS][DEPTH];
        struct stream_sink sink = pipeline_sink(pipeline);

        make_stacks(stacks);
        int r = pipeline_add_process(pipeline, getpid());
        if (r < 0)
                return r;

        uint64_t time_ns = now_ns();
        pipeline_start(pipeline, (struct capture_ports){ 0 }, time_ns);
        r = send_forks(sink, time_ns);
        if (r < 0)
                return r;

        for (long second = 0; second < seconds; second++) {
                r = send_second(sink, time_ns, stacks);
                if (r < 0)
                        return r;

                time_ns += NS_PER_S;
                r = pipeline_flush(pipeline, time_ns);
                if (r < 0)
                        return r;

                r = session_writer_commit(writer, err);
                if (r < 0)
                        return r;
        }

        r = pipeline_finish(pipeline, time_ns);
        if (r < 0)
                return r;

        return session_writer_commit(writer, err);
}

static int replay_to_file(const char *path, long seconds, struct error *err)
{
        _cleanup_(session_writer_freep) struct session_writer *writer = NULL;
        _cleanup_(pipeline_freep) struct pipeline *pipeline = NULL;
        struct pipeline_settings settings = { .mode = RECORD_SYSTEM,
                                              .unwind = UNWIND_FP,
                                              .bucket_ns = NS_PER_S,
                                              .stores_source = true,
                                              .is_privileged = true };

        int r = session_writer_create(path, &writer, err);
        if (r < 0)
                return r;

        r = pipeline_new(writer, settings, &pipeline, err);
        if (r < 0)
                return r;

        return replay(writer, pipeline, seconds, err);
}

int main(int argc, char *argv[])
{
        struct error err = { 0 };
        if (argc != 3 || close(creat(argv[1], 0600)) < 0)
                return 2;

        int r = replay_to_file(argv[1], strtol(argv[2], NULL, 10), &err);
        if (r < 0)
                error_print(&err, r);
        return r < 0;
}
