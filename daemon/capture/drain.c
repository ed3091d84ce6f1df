#include "daemon/capture/drain.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <inttypes.h>
#include <sys/uio.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/hashmap.h"
#include "lib/base/text.h"

enum {
        BATCH_SIZE = 1024,
        CAUGHT_UP = -EALREADY
};

/* Stacks by their id or hash. Each is its depth followed by its addresses. */
struct stash {
        struct hashmap starts;
        u64_vector words;
};

/* The chunks of the sample that a CPU is sending. */
struct partial_copy {
        uint64_t time_ns;
        uint64_t start;
        byte_vector bytes;
};

struct drain {
        struct sampler_fds fds;
        size_t stack_map_depth;
        struct drain_sink sink;
        struct ring_buffer *ring;
        uint64_t until_ns;

        struct stash walked[2];
        struct stash mapped;
        VECTOR(struct partial_copy) copies;
        byte_vector resting;
        struct sample_key keys[BATCH_SIZE];
        struct sample_count counts[BATCH_SIZE];
};

static int stash_add(struct stash *stash, uint64_t key, const void *addresses, size_t depth)
{
        size_t start = stash->words.count;
        if (hashmap_get(&stash->starts, key))
                return 0;
        if (vector_push(&stash->words, depth) < 0 ||
            vector_append(&stash->words, addresses, depth) < 0)
                return -ENOMEM;
        return hashmap_put(&stash->starts, key, start + 1);
}

static bool stash_find(const struct stash *stash, uint64_t key, struct addresses *out)
{
        size_t start = hashmap_get(&stash->starts, key);
        if (start)
                *out = (struct addresses){ stash->words.items + start,
                                           stash->words.items[start - 1] };
        return start;
}

static void stash_free(struct stash *stash)
{
        hashmap_free(&stash->starts);
        vector_free(&stash->words);
}

/* Readies a stack from the kernel's own walker, which ends at the first zero. */
static struct addresses adjust_return_addresses(uint64_t *frames, size_t capacity)
{
        size_t depth = 0;
        for (; depth < capacity && frames[depth]; depth++)
                frames[depth] -= depth > 0;
        return (struct addresses){ frames, depth };
}

static struct sample sample_of(const struct sample_key *key, const struct sample_count *count)
{
        struct sample sample = {
                .pid = key->pid,
                .tid = key->tid,
                .cpu = key->cpu,
                .event = key->event,
                .cgroup_id = key->cgroup_id,
                .first_ns = count->first_ns,
                .last_ns = count->last_ns,
                .count = count->samples,
                .weight = count->weight,
                .end = key->end,
                .generation_ns = key->generation_ns,
                .user_hash =
                        key->user_stack_kind == USER_STACK_WALKED && key->end != STACK_CONTINUES
                                ? key->user_stack
                                : 0,
        };

        if (key->user_stack_kind == USER_STACK_LEAF)
                *((int64_t)key->user_stack < 0 ? &sample.kernel : &sample.user) =
                        (struct addresses){ (const uint64_t *)&key->user_stack, 1 };
        return sample;
}

static int take_chunk(struct drain *drain, const struct chunk_message *chunk)
{
        if (vector_extend_to(&drain->copies, chunk->cpu + 1) < 0)
                return -ENOMEM;

        struct partial_copy *copy = &drain->copies.items[chunk->cpu];
        if (copy->time_ns != chunk->time_ns || chunk->address - copy->start > SAMPLER_COPY_LIMIT) {
                copy->time_ns = chunk->time_ns;
                copy->start = chunk->address;
                copy->bytes.count = 0;
        }

        if (vector_extend_to(&copy->bytes, chunk->address - copy->start) < 0)
                return -ENOMEM;
        return vector_append(&copy->bytes, chunk->bytes, sizeof(chunk->bytes));
}

/* BPF can read only the current task's memory. The stack of a thread that waits stays as it is. */
static int copy_resting_stack(byte_vector *bytes, struct sample *sample)
{
        uint64_t sp = sample->state.registers[REGISTER_SP], start = sp - sp % SAMPLER_CHUNK_SIZE;
        size_t size = roundup(sp - start + sample->step->stack_size, SAMPLER_CHUNK_SIZE);
        if (vector_extend_to(bytes, size) < 0)
                return -ENOMEM;

        ssize_t copied = process_vm_readv((pid_t)sample->tid, &(struct iovec){ bytes->items, size },
                                          1, &(struct iovec){ (void *)start, size }, 1, 0);

        /* The file ends with the stack pointer and the program counter of a thread that is not
         * running. */
        _cleanup_free_ char *now = NULL;
        char before[48];
        snprintf(before, sizeof(before), " 0x%" PRIx64 " 0x%llx\n", sp, sample->state.pc);
        if (copied > 0 && file_read(&now, NULL, "/proc/%u/syscall", sample->tid) == 0 &&
            text_ends_with(now, before))
                sample->copy = (struct stack_copy){ start, bytes->items,
                                                    copied - copied % SAMPLER_CHUNK_SIZE };
        return 0;
}

static int take_single(struct drain *drain, const struct sample_message *message)
{
        struct sample sample = sample_of(
                &message->key,
                &(struct sample_count){ 1, message->weight, message->time_ns, message->time_ns });
        const __u64 *after_user = message->frames + message->user_depth;
        uint64_t user[SAMPLER_STACK_MAP_DEPTH], kernel[SAMPLER_STACK_MAP_DEPTH];

        if (message->key.user_stack_kind == USER_STACK_MAP)
                sample.user = adjust_return_addresses(
                        memcpy(user, message->frames, message->user_depth * sizeof(*user)),
                        message->user_depth);
        else if (message->user_depth > 0)
                sample.user = (struct addresses){ (const uint64_t *)message->frames,
                                                  message->user_depth };
        if (message->kernel_depth > 0)
                sample.kernel = adjust_return_addresses(
                        memcpy(kernel, after_user, message->kernel_depth * sizeof(*kernel)),
                        message->kernel_depth);

        if (message->type == MESSAGE_SCHEDULE) {
                sample.step = (const struct schedule_event *)after_user;
                after_user += SCHEDULE_EVENT_WORDS;
        }

        if (sample.end == STACK_CONTINUES) {
                const struct partial_copy *copy =
                        sample.cpu < drain->copies.count ? &drain->copies.items[sample.cpu] : NULL;

                memcpy(&sample.state, after_user + message->kernel_depth, sizeof(sample.state));
                if (copy && copy->time_ns == message->time_ns)
                        sample.copy = (struct stack_copy){ copy->start, copy->bytes.items,
                                                           copy->bytes.count };
                if (sample.step && sample.step->flags & SCHEDULE_IS_SNAPSHOT &&
                    copy_resting_stack(&drain->resting, &sample) < 0)
                        return -ENOMEM;
        }
        return drain->sink.sample(drain->sink.context, &sample);
}

static int take_message(void *context, void *data, _unused_ size_t size)
{
        struct drain *drain = context;
        const struct message_head {
                __u64 type;
                __u64 time_ns;
        } *head = data;
        int r;

        if (head->type == MESSAGE_CHUNK) {
                r = take_chunk(drain, data);
        } else if (head->type == MESSAGE_ARGUMENTS) {
                const struct arguments_message *message = data;
                r = drain->sink.change(drain->sink.context,
                                       &(struct change){ .type = CHANGE_ARGUMENTS,
                                                         .time_ns = message->time_ns,
                                                         .pid = message->pid,
                                                         .text = message->text,
                                                         .text_size = message->size });
        } else if (head->type == MESSAGE_STACK) {
                const struct sample_message *message = data;
                r = stash_add(&drain->walked[message->key.half], message->key.user_stack,
                              message->frames, message->user_depth);
        } else {
                r = take_single(drain, data);
        }

        /* Otherwise a ring that fills as fast as we empty it would keep us here. */
        return r == 0 && head->time_ns > drain->until_ns ? CAUGHT_UP : r;
}

int drain_ring(struct drain *drain)
{
        drain->until_ns = now_ns();

        int r = ring_buffer__consume(drain->ring);
        return r >= 0 || r == CAUGHT_UP ? 0 : r;
}

/* Moves all of it, because an id that was given to a sample that then took the ring is in no key.
 */
static int empty_stack_map(struct drain *drain, int fd)
{
        uint32_t id, next;

        for (bool more = bpf_map_get_next_key(fd, NULL, &id) == 0; more; id = next) {
                uint64_t frames[SAMPLER_STACK_MAP_DEPTH];
                more = bpf_map_get_next_key(fd, &id, &next) == 0;

                int r = bpf_map_lookup_elem(fd, &id, frames);
                if (r == 0)
                        r = bpf_map_delete_elem(fd, &id);
                if (r == 0)
                        r = stash_add(
                                &drain->mapped, id, frames,
                                adjust_return_addresses(frames, drain->stack_map_depth).count);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* The frames were sent before they were counted, but may be behind a message that another CPU has
 * not finished. */
static int find_walked(struct drain *drain, const struct sample_key *key, struct addresses *out)
{
        for (int waits = 0; !stash_find(&drain->walked[key->half], key->user_stack, out); waits++) {
                if (waits == 1000)
                        return -ENODATA;
                usleep(1000);

                int r = drain_ring(drain);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int take_count(struct drain *drain, const struct sample_key *key,
                      const struct sample_count *count)
{
        struct sample sample = sample_of(key, count);

        int r = key->user_stack_kind == USER_STACK_WALKED ? find_walked(drain, key, &sample.user)
                                                          : 0;
        if (r < 0)
                return r;
        if (key->user_stack_kind == USER_STACK_MAP &&
            !stash_find(&drain->mapped, key->user_stack, &sample.user))
                return -ENODATA;
        if (key->kernel_stack != NO_STACK_ID &&
            !stash_find(&drain->mapped, key->kernel_stack, &sample.kernel))
                return -ENODATA;

        return drain->sink.sample(drain->sink.context, &sample);
}

int drain_maps(struct drain *drain, uint32_t half)
{
        int r = drain_ring(drain);
        if (r == 0)
                r = empty_stack_map(drain, drain->fds.stacks[half]);

        uint32_t position, *from = NULL;
        for (bool more = true; more && r == 0; from = &position) {
                uint32_t count = BATCH_SIZE;
                int result =
                        bpf_map_lookup_and_delete_batch(drain->fds.counts[half], from, &position,
                                                        drain->keys, drain->counts, &count, NULL);
                if (result < 0 && result != -ENOENT)
                        return result;

                more = result == 0;
                for (uint32_t i = 0; i < count && r == 0; i++)
                        r = take_count(drain, &drain->keys[i], &drain->counts[i]);
        }

        stash_free(&drain->walked[half]);
        stash_free(&drain->mapped);
        return r;
}

int drain_new(struct sampler_fds fds, size_t stack_map_depth, struct drain_sink sink,
              struct drain **out)
{
        _cleanup_(drain_freep) struct drain *drain = calloc(1, sizeof(*drain));
        if (!drain)
                return -ENOMEM;

        drain->fds = fds;
        drain->stack_map_depth = stack_map_depth;
        drain->sink = sink;
        drain->ring = ring_buffer__new(fds.ring, take_message, drain, NULL);
        if (!drain->ring)
                return negative_errno();

        *out = take_pointer(drain);
        return 0;
}

void drain_free(struct drain *drain)
{
        if (!drain)
                return;

        vector_foreach(copy, &drain->copies)
                vector_free(&copy->bytes);
        vector_free(&drain->copies);
        vector_free(&drain->resting);
        stash_free(&drain->walked[0]);
        stash_free(&drain->walked[1]);
        stash_free(&drain->mapped);
        ring_buffer__free(drain->ring);
        free(drain);
}
