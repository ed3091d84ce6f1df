#include "daemon/recorder/memory/resident_check.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"

#define SHORTEST_DELAY_NS (10 * NS_PER_MS)
#define LONGEST_DELAY_NS (200 * NS_PER_MS)

/* For so long a child may be a vfork(), whose memory is its parent's. */
#define NEWBORN_NS (100 * NS_PER_MS)

/* To share pages out among processes, the kernel walks their page tables: about 10 ms a gigabyte.
 */
#define MOST_BYTES_TO_SHARE_OUT (UINT64_C(16) << 30)

enum {
        DELAY_PER_WORK = 50 /* so the checks take a fiftieth of a CPU at most */
};

struct process_size {
        uint32_t pid;
        uint64_t bytes;
};

/* Of one process. */
struct earlier_memory {
        uint32_t pid;
        uint64_t site;
        uint64_t at_most;
        uint64_t bytes;
};

struct resident_check {
        struct capture *capture;
        struct pipeline *pipeline;
        struct session_writer *writer;

        VECTOR(struct process_size) sizes; /* of the last reading, by PID */
        uint64_t kernel_bytes;             /* their sum */
        uint64_t reading_cpu_ns;
        VECTOR(struct earlier_memory) earlier;

        uint64_t last_ns;
        double checked_ns;
        double sampled_sum; /* these two are bytes times nanoseconds */
        double kernel_sum;
};

int resident_check_new(struct capture *capture, struct pipeline *pipeline,
                       struct session_writer *writer, struct resident_check **out)
{
        *out = malloc(sizeof(**out));
        if (!*out)
                return -ENOMEM;

        **out = (struct resident_check){ .capture = capture,
                                         .pipeline = pipeline,
                                         .writer = writer };
        return 0;
}

void resident_check_free(struct resident_check *check)
{
        if (!check)
                return;

        vector_free(&check->sizes);
        vector_free(&check->earlier);
        free(check);
}

static bool has_own_memory(const struct process *process)
{
        return !process || !process->is_plain_fork || now_ns() - process->start_ns > NEWBORN_NS;
}

static int compare_sizes(const void *left, const void *right)
{
        return COMPARE(((const struct process_size *)left)->pid,
                       ((const struct process_size *)right)->pid);
}

/* Counts a page that several processes have once, and not once for each. */
static void share_out(struct resident_check *check)
{
        if (check->kernel_bytes > MOST_BYTES_TO_SHARE_OUT) {
                session_writer_note(
                        check->writer,
                        "the kernel's figure of resident memory counts a shared page "
                        "once for each process, since a closer look would take too long");
                return;
        }

        check->kernel_bytes = 0;
        vector_foreach(size, &check->sizes) {
                log_ignored(procfs_read_memory_share(size->pid, &size->bytes), /* err= */ NULL,
                            "reading the share of memory of process %u", size->pid);
                check->kernel_bytes += size->bytes;
        }
}

/* Afterwards the sampled pages are as of the same moment. */
static int read_sizes(struct resident_check *check)
{
        const struct tracker *tracker = pipeline_tracker(check->pipeline);
        _cleanup_vector_ u32_vector pids = { 0 };

        int r = capture_changes(check->capture);
        if (r < 0)
                return r;

        uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        r = tracker->follows_everyone ? capture_list_cgroup(check->capture, &pids)
                                      : tracker_list_running(tracker, &pids);
        if (r < 0)
                return r;

        check->sizes.count = check->kernel_bytes = 0;
        vector_foreach(pid, &pids) {
                struct process_memory memory;
                if (!has_own_memory(hashmap_get_pointer(&tracker->by_pid, *pid)) ||
                    procfs_read_memory(*pid, &memory) < 0)
                        continue;

                if (vector_push(&check->sizes, (struct process_size){ *pid, memory.own_bytes }) < 0)
                        return -ENOMEM;
                check->kernel_bytes += memory.own_bytes;
        }

        vector_sort(&check->sizes, compare_sizes);
        if (check->sizes.count > 1)
                share_out(check);

        check->reading_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
        return capture_urgent(check->capture);
}

static bool was_read(const struct resident_check *check, uint32_t pid)
{
        size_t count = vector_count_up_to(&check->sizes, pid, pid);

        return count > 0 && check->sizes.items[count - 1].pid == pid;
}

static struct resident_pages *pages_of(const struct resident_check *check)
{
        return memory_profile_pages(pipeline_memory(check->pipeline));
}

/* What the kernel counts and the samples do not. */
static uint64_t unsampled_bytes(const struct resident_check *check)
{
        uint64_t sampled = pages_of(check)->holdings.live.weight;

        vector_foreach(earlier, &check->earlier)
                sampled -= MIN(sampled, earlier->bytes);
        return check->kernel_bytes - MIN(check->kernel_bytes, sampled);
}

/* Nothing tells whose earlier memory was freed, so all shrink alike. */
static int update_earlier(struct resident_check *check)
{
        struct resident_pages *pages = pages_of(check);
        uint64_t at_most = 0;

        int r = resident_pages_advance(pages, pipeline_session_time(check->pipeline, now_ns()));
        if (r < 0)
                return r;

        vector_foreach(earlier, &check->earlier) {
                if (earlier->at_most && !was_read(check, earlier->pid)) {
                        earlier->at_most = earlier->bytes = 0;
                        r = resident_pages_leave(pages, earlier->site);
                        if (r < 0)
                                return r;
                }
                at_most += earlier->at_most;
        }

        double part = MIN((double)unsampled_bytes(check) / (double)MAX(at_most, 1), 1);
        vector_foreach(earlier, &check->earlier) {
                uint64_t bytes = (uint64_t)(part * (double)earlier->at_most);

                /* A change that is within the samples' error is not worth a row. */
                if (earlier->bytes &&
                    llabs((int64_t)(bytes - earlier->bytes)) < pages->sample_bytes)
                        continue;

                earlier->bytes = bytes;
                r = resident_pages_set(pages, earlier->site, bytes);
                if (r < 0)
                        return r;
        }
        return 0;
}

int resident_check_begin(struct resident_check *check)
{
        vector_foreach(earlier, &check->earlier) {
                int r = resident_pages_set(pages_of(check), earlier->site, /* bytes= */ 0);
                if (r < 0)
                        return r;
        }
        check->earlier.count = 0;

        int r = read_sizes(check);
        if (r < 0)
                return r;

        uint64_t unsampled = unsampled_bytes(check);
        vector_foreach(size, &check->sizes) {
                struct earlier_memory earlier = {
                        .pid = size->pid,
                        .at_most = (uint64_t)((double)size->bytes * (double)unsampled /
                                              (double)MAX(check->kernel_bytes, 1)),
                };

                r = pipeline_find_earlier_site(check->pipeline, size->pid, &earlier.site);
                if (r < 0)
                        return r;
                if (vector_push(&check->earlier, earlier) < 0)
                        return -ENOMEM;
        }

        check->last_ns = now_ns();
        return update_earlier(check);
}

/* One reading can be far off, as when a process exits during it. An average is not. */
static void add_to_average(struct resident_check *check, uint64_t time_ns)
{
        double length_ns = (double)(time_ns - check->last_ns);

        check->checked_ns += length_ns;
        check->sampled_sum += length_ns * (double)pages_of(check)->holdings.live.weight;
        check->kernel_sum += length_ns * (double)check->kernel_bytes;
        memory_profile_set_check(pipeline_memory(check->pipeline),
                                 (uint64_t)(check->sampled_sum / check->checked_ns),
                                 (uint64_t)(check->kernel_sum / check->checked_ns));
}

int resident_check_run(struct resident_check *check, uint64_t *delay_ns)
{
        int r = read_sizes(check);
        if (r < 0)
                return r;

        r = update_earlier(check);
        if (r < 0)
                return r;

        uint64_t time_ns = now_ns();
        if (check->kernel_bytes > 0)
                add_to_average(check, time_ns);
        check->last_ns = time_ns;

        uint64_t usual_ns = pipeline_session_time(check->pipeline, time_ns) / 10;
        *delay_ns = MAX(MIN(MAX(usual_ns, SHORTEST_DELAY_NS), LONGEST_DELAY_NS),
                        check->reading_cpu_ns * DELAY_PER_WORK);
        return 0;
}
