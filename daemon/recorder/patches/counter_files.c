#include "daemon/recorder/patches/counter_files.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/agent/patch_abi.h"
#include "lib/base/clock.h"
#include "lib/base/descriptor_limit.h"

enum {
        MOST_FILES = 512,
        MOST_CALL_SITES = 1 << 20,
        BATCH_SIZE = 512,
};

void counter_files_free(struct counter_files *counters)
{
        vector_foreach(file, &counters->files)
                close(file->fd);
        vector_free(&counters->files);
        interner_free(&counters->keys);
        vector_free(&counters->sums);
}

int counter_files_add(struct counter_files *counters)
{
        if (counters->files.count == MOST_FILES)
                return -EMFILE;

        _cleanup_close_ int fd = memfd_create("hotline-counters", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        if (fd < 0 || ftruncate(fd, COUNTERS_PER_FILE * sizeof(struct call_counter)) < 0 ||
            fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0)
                return negative_errno();
        if (descriptor_is_spare(fd))
                return -EMFILE;
        if (vector_push(&counters->files, (struct counter_file){ fd, now_ns() }) < 0)
                return -ENOMEM;

        return take_fd(fd);
}

/* Returns NULL if memory ran out. */
static struct call_sum *find_sum(struct counter_files *counters, struct call_site_key key)
{
        uint32_t index;

        if (interner_find(&counters->keys, &key, sizeof(key), &index))
                return &counters->sums.items[index];

        if (key.caller_module != NO_MODULE && counters->sums.count >= MOST_CALL_SITES) {
                counters->has_lost_callers = true;
                return find_sum(counters, (struct call_site_key){ .function = key.function });
        }

        if (vector_reserve(&counters->sums, 1) < 0 ||
            interner_add(&counters->keys, &key, sizeof(key), &index) < 0)
                return NULL;

        counters->sums.items[counters->sums.count++] = (struct call_sum){ .key = key };
        return vector_last(&counters->sums);
}

static void add_counter(struct counter_files *counters, const struct call_counter *counter,
                        bool is_final)
{
        struct call_site_key key = { .function = counter->function };
        if (key.function == LOADER_HOOK || key.function >= counters->function_limit)
                return;

        if (counter->caller_module != NO_MODULE &&
            counter->caller_module < counters->module_limit && counter->caller_offset < INT64_MAX) {
                key.caller_module = counter->caller_module;
                key.caller_offset = counter->caller_offset;
        }

        struct call_sum *sum = find_sum(counters, key);
        if (!sum)
                counters->has_lost_calls = true;
        else if (is_final)
                sum->settled += counter->calls;
        else
                sum->running += counter->calls;
}

/* Returns the number of counters that were taken. */
static uint64_t read_head(struct counter_files *counters, int fd)
{
        struct counters_head head = { 0 };

        if (pread(fd, &head, sizeof(head), 0) != sizeof(head) || head.taken >= COUNTERS_PER_FILE)
                counters->has_lost_calls = true;
        return MIN(head.taken, COUNTERS_PER_FILE - 1);
}

static void read_file(struct counter_files *counters, int fd, bool is_final)
{
        struct call_counter batch[BATCH_SIZE];

        for (size_t done = 0, taken = read_head(counters, fd); done < taken;) {
                size_t count = MIN(taken - done, BATCH_SIZE), size = count * sizeof(batch[0]);

                if (pread(fd, batch, size, (off_t)((1 + done) * sizeof(batch[0]))) !=
                    (ssize_t)size) {
                        counters->has_lost_calls = true;
                        return;
                }
                for (size_t i = 0; i < count; i++)
                        add_counter(counters, &batch[i], is_final);
                done += count;
        }
}

/* The kernel grants this seal only if nobody has the file mapped for writing, and after it nobody
 * can. A patcher that has just been sent the file gets its time to map it. */
static bool seal_if_unused(const struct counter_file *file)
{
        struct counters_head head = { 0 };
        bool has_been_mapped = pread(file->fd, &head, sizeof(head), 0) > 0 && head.is_mapped;

        return (has_been_mapped || now_ns() > file->made_ns + PATCHER_PATIENCE_S * NS_PER_S) &&
               fcntl(file->fd, F_ADD_SEALS, F_SEAL_WRITE) == 0;
}

void counter_files_read(struct counter_files *counters, bool are_wanted)
{
        size_t kept = 0;

        vector_foreach(file, &counters->files) {
                bool is_final = seal_if_unused(file);

                read_file(counters, file->fd, is_final);
                if (is_final)
                        close(file->fd);
                else
                        counters->files.items[kept++] = *file;
        }
        counters->files.count = kept;

        /* A counter that was read while it changed is put right by the next reading. */
        vector_foreach(sum, &counters->sums) {
                uint64_t total = sum->settled + sum->running;

                sum->calls += are_wanted ? total - sum->total : 0;
                sum->total = total;
                sum->running = 0;
        }
}
