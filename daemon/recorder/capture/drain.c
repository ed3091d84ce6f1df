#include "daemon/recorder/capture/drain.h"

#include <assert.h>
#include <bpf/libbpf.h>
#include <inttypes.h>
#include <sys/uio.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

/* Stops ring_buffer__consume(), which goes on until its callback fails. */
enum {
        CAUGHT_UP = -EALREADY
};

/* The chunks of the sample that is being sent on one channel. */
struct partial_copy {
        uint64_t time_ns;
        uint64_t start;
        byte_vector bytes;
};

struct drain {
        struct drain_sink sink;
        struct ring_buffer *ring;
        uint64_t until_ns;

        struct stack_table walked[2];  /* by hash, for each half of the counts */
        struct stack_table scripts[2]; /* the words that came after those frames, if any did */
        VECTOR(struct partial_copy) copies;
        byte_vector blocked_stack;
        uint64_t user_chain[SAMPLER_CHAIN_DEPTH];
        uint64_t kernel_chain[SAMPLER_CHAIN_DEPTH];
};

/* The kernel's walker gives return addresses as they are, and `struct addresses` has them less one.
 */
static struct addresses adjust_chain(struct addresses chain, uint64_t adjusted[SAMPLER_CHAIN_DEPTH])
{
        size_t depth = 0;

        assert(chain.count <= SAMPLER_CHAIN_DEPTH);
        for (; depth < chain.count && chain.items[depth]; depth++)
                adjusted[depth] = chain.items[depth] - (depth > 0);
        return (struct addresses){ adjusted, depth };
}

/* The stacks are valid until the next sample's. */
static void set_stacks(struct drain *drain, struct sample *sample, const struct sample_key *key,
                       struct addresses user, struct addresses kernel)
{
        if (user.count > 0)
                sample->user = key->user_stack_kind == USER_STACK_CHAIN
                                       ? adjust_chain(user, drain->user_chain)
                                       : user;
        if (kernel.count > 0)
                sample->kernel = adjust_chain(kernel, drain->kernel_chain);
}

static struct addresses user_frames_of(const struct sample_message *message)
{
        return (struct addresses){ (const uint64_t *)message->frames, message->user_depth };
}

/* The message's script frames and stack pointers, as one run of words. It may be empty. */
static struct addresses script_words_of(const struct sample_message *message)
{
        if (!message->script_start)
                return (struct addresses){ 0 };

        const uint64_t *words = (const uint64_t *)message->frames + message->script_start - 1;
        const struct script_stack *stack = (const struct script_stack *)words;
        return (struct addresses){ words, script_stack_words(stack->depth) + message->user_depth };
}

static void set_scripts(struct sample *sample, struct addresses words)
{
        if (words.count == 0)
                return;

        sample->scripts = (const struct script_stack *)words.items;
        sample->stack_pointers = words.items + script_stack_words(sample->scripts->depth);
}

static struct sample sample_of(const struct sample_key *key, const struct sample_count *count)
{
        struct sample sample = {
                .pid = key->pid,
                .tid = key->tid,
                .cpu = key->cpu,
                .event = key->event,
                .cgroup_id = key->cgroup_id,
                .process_names_id = key->process_names_id,
                .thread_name = key->thread_name[0] ? key->thread_name : NULL,
                .first_ns = count->first_ns,
                .last_ns = count->last_ns,
                .count = count->samples,
                .weight = count->weight,
                .is_in_guest = key->kernel_stack_id == KERNEL_STACK_GUEST,
                .end = key->end,
                .generation_ns = key->generation_ns,
        };

        if (key->user_stack_kind == USER_STACK_WALKED && key->end != STACK_CONTINUES)
                sample.stack_hash = key->user_stack;

        if (key->user_stack_kind == USER_STACK_LEAF && !sample.is_in_guest) {
                struct addresses leaf = { (const uint64_t *)&key->user_stack, 1 };
                bool is_in_kernel = (int64_t)key->user_stack < 0;

                if (is_in_kernel)
                        sample.kernel = leaf;
                else
                        sample.user = leaf;
        }
        return sample;
}

static int take_chunk(struct drain *drain, const struct chunk_message *chunk)
{
        if (vector_extend_to(&drain->copies, chunk->channel + 1) < 0)
                return -ENOMEM;

        struct partial_copy *copy = &drain->copies.items[chunk->channel];
        if (copy->time_ns != chunk->time_ns || chunk->address - copy->start > SAMPLER_COPY_LIMIT) {
                copy->time_ns = chunk->time_ns;
                copy->start = chunk->address;
                copy->bytes.count = 0;
        }

        if (vector_extend_to(&copy->bytes, chunk->address - copy->start) < 0)
                return -ENOMEM;
        return vector_append(&copy->bytes, chunk->bytes, sizeof(chunk->bytes));
}

/* BPF can read only the current task's memory, so the stack of a thread that a snapshot found
 * blocked is copied here. The copy is used only if the thread is still blocked at the same place.
 */
static int copy_blocked_stack(byte_vector *bytes, struct sample *sample)
{
        uint64_t sp = sample->state.registers[REGISTER_SP], start = sp - sp % SAMPLER_CHUNK_SIZE;
        size_t size = roundup(sp - start + sample->step->stack_size, SAMPLER_CHUNK_SIZE);
        if (vector_extend_to(bytes, size) < 0)
                return -ENOMEM;

        ssize_t copied = process_vm_readv((pid_t)sample->tid, &(struct iovec){ bytes->items, size },
                                          1, &(struct iovec){ (void *)start, size }, 1, 0);

        /* For a thread that is not running, /proc/TID/syscall ends with its stack pointer and its
         * program counter. */
        _cleanup_free_ char *now = NULL;
        char before[48];
        snprintf(before, sizeof(before), " 0x%" PRIx64 " 0x%llx\n", sp, sample->state.pc);
        if (copied > 0 && file_read(&now, NULL, "/proc/%u/syscall", sample->tid) == 0 &&
            text_ends_with(now, before))
                sample->copy = (struct stack_copy){ .start = start,
                                                    .bytes = bytes->items,
                                                    .size = copied - copied % SAMPLER_CHUNK_SIZE };
        return 0;
}

/* A sample that came through the ring with its frames, a step of the scheduler, or an allocation.
 */
static int take_single(struct drain *drain, const struct sample_message *message)
{
        const struct sample_count one = { .samples = 1,
                                          .weight = message->weight,
                                          .first_ns = message->time_ns,
                                          .last_ns = message->time_ns };
        struct sample sample = sample_of(&message->key, &one);
        const __u64 *after_user = message->frames + message->user_depth;

        set_stacks(drain, &sample, &message->key, user_frames_of(message),
                   (struct addresses){ (const uint64_t *)after_user, message->kernel_depth });
        set_scripts(&sample, script_words_of(message));
        if (message->type == MESSAGE_SCHEDULE) {
                sample.step = (const struct schedule_event *)after_user;
                after_user += SCHEDULE_EVENT_WORDS;
        } else if (message->type == MESSAGE_ALLOCATION) {
                sample.memory = (const struct memory_event *)after_user;
                after_user += MEMORY_EVENT_WORDS;
        }

        if (sample.end == STACK_CONTINUES) {
                uint32_t channel = copy_channel(message);
                const struct partial_copy *copy =
                        channel < drain->copies.count ? &drain->copies.items[channel] : NULL;

                memcpy(&sample.state, after_user + message->kernel_depth, sizeof(sample.state));
                if (copy && copy->time_ns == message->time_ns)
                        sample.copy = (struct stack_copy){ .start = copy->start,
                                                           .bytes = copy->bytes.items,
                                                           .size = copy->bytes.count };
                if (sample.step && sample.step->flags & SCHEDULE_IS_SNAPSHOT &&
                    copy_blocked_stack(&drain->blocked_stack, &sample) < 0)
                        return -ENOMEM;
        }
        return drain->sink.sample(drain->sink.context, &sample);
}

/* An allocation comes this way only if its stack could not be walked. */
static int take_memory_message(struct drain *drain, const struct memory_message *message)
{
        struct sample sample = { .pid = message->ids >> 32,
                                 .tid = (uint32_t)message->ids,
                                 .first_ns = message->time_ns,
                                 .last_ns = message->time_ns,
                                 .end = STACK_NO_SCRATCH,
                                 .memory = &message->event };

        return drain->sink.sample(drain->sink.context, &sample);
}

static int take_arguments(struct drain *drain, const struct arguments_message *message)
{
        const struct change change = { .type = CHANGE_ARGUMENTS,
                                       .time_ns = message->time_ns,
                                       .pid = message->pid,
                                       .text = message->text,
                                       .text_size = message->size };

        return drain->sink.change(drain->sink.context, &change);
}

static int take_names(struct drain *drain, const struct names_message *message)
{
        const struct change change = { .type = CHANGE_NAMES,
                                       .time_ns = message->time_ns,
                                       .pid = message->pid,
                                       .text = message->name,
                                       .text_id = message->id,
                                       .title = message->title };

        return drain->sink.change(drain->sink.context, &change);
}

static int take_text(struct drain *drain, const struct sample_message *message)
{
        const struct change change = { .type = CHANGE_TEXT,
                                       .pid = message->key.pid,
                                       .text = (const char *)message->text.bytes,
                                       .text_size = message->text.size,
                                       .text_id = message->text.id };

        return drain->sink.change(drain->sink.context, &change);
}

static int take_file(struct drain *drain, const struct file_message *message)
{
        return drain->sink.change(drain->sink.context,
                                  &(struct change){ .type = CHANGE_FILE, .file = &message->file });
}

static int take_walked_stack(struct drain *drain, const struct sample_message *message)
{
        const struct sample_key *key = &message->key;

        int r = stack_table_add(&drain->walked[key->half], key->user_stack,
                                user_frames_of(message));
        if (r < 0 || !message->script_start)
                return r;

        return stack_table_add(&drain->scripts[key->half], key->user_stack,
                               script_words_of(message));
}

static int dispatch(struct drain *drain, enum message_type type, const void *message)
{
        switch (type) {
        case MESSAGE_CHUNK:
                return take_chunk(drain, message);
        case MESSAGE_ARGUMENTS:
                return take_arguments(drain, message);
        case MESSAGE_NAMES:
                return take_names(drain, message);
        case MESSAGE_TEXT:
                return take_text(drain, message);
        case MESSAGE_MEMORY:
                return take_memory_message(drain, message);
        case MESSAGE_FILE:
                return take_file(drain, message);
        case MESSAGE_STACK:
                return take_walked_stack(drain, message);
        default:
                return take_single(drain, message);
        }
}

static int take_message(void *context, void *data, _unused_ size_t size)
{
        struct drain *drain = context;
        const struct message_head {
                __u64 type;
                __u64 time_ns;
        } *head = data;

        int r = dispatch(drain, head->type, data);
        if (r < 0)
                return r;

        /* Otherwise a ring that fills as fast as we empty it would keep us here. */
        return head->time_ns > drain->until_ns ? CAUGHT_UP : 0;
}

int drain_ring(struct drain *drain)
{
        drain->until_ns = now_ns();

        int r = ring_buffer__consume(drain->ring);
        return r >= 0 || r == CAUGHT_UP ? 0 : r;
}

/* The frames were sent before they were counted, but may be behind a message that another CPU has
 * not finished. */
static int find_walked_stack(struct drain *drain, const struct sample_key *key,
                             struct addresses *out)
{
        for (int waits = 0; waits < 1000; waits++) {
                if (stack_table_find(&drain->walked[key->half], key->user_stack, out))
                        return 0;

                usleep(1000);
                int r = drain_ring(drain);
                if (r < 0)
                        return r;
        }
        return -ENODATA;
}

static int take_count(struct drain *drain, struct count_slot *slot,
                      const struct stack_table *stack_map)
{
        const struct sample_key *key = &slot->key;
        struct sample sample = sample_of(key, &slot->count);
        struct addresses user = { 0 }, kernel = { 0 }, script_words;

        slot->count.samples = 0;
        if (key->user_stack_kind == USER_STACK_WALKED) {
                int r = find_walked_stack(drain, key, &user);
                if (r < 0)
                        return r;
                if (stack_table_find(&drain->scripts[key->half], key->user_stack, &script_words))
                        set_scripts(&sample, script_words);
        }
        if (key->user_stack_kind == USER_STACK_CHAIN &&
            !stack_table_find(stack_map, key->user_stack, &user))
                return -ENODATA;
        if (key->kernel_stack_id >= 0 &&
            !stack_table_find(stack_map, key->kernel_stack_id, &kernel))
                return -ENODATA;

        set_stacks(drain, &sample, key, user, kernel);
        return drain->sink.sample(drain->sink.context, &sample);
}

/* The kernel may allow for many more CPUs than are present, whose slots need no scanning. */
static bool has_taken_any(const volatile struct cpu_state *cpu)
{
        uint64_t taken = 0;
        for (size_t event = 0; event < SAMPLER_MAX_EVENTS; event++)
                taken |= cpu->events[event].taken;
        return taken;
}

int drain_counts(struct drain *drain, struct counts_half half, const struct stack_table *stack_map)
{
        assert(half.number < ARRAY_SIZE(drain->walked));

        int r = drain_ring(drain);
        if (r < 0)
                return r;

        for (uint32_t cpu = 0; cpu < half.cpus.count; cpu++) {
                if (!has_taken_any(&half.cpus.items[cpu]))
                        continue;

                struct count_slot *slots =
                        half.slots + first_count_slot(cpu, half.number, half.count_bits);

                for (size_t i = 0; i < 1U << half.count_bits; i++) {
                        if (slots[i].count.samples == 0)
                                continue;

                        r = take_count(drain, &slots[i], stack_map);
                        if (r < 0)
                                return r;
                }
        }

        stack_table_free(&drain->walked[half.number]);
        stack_table_free(&drain->scripts[half.number]);
        return 0;
}

int drain_new(int ring_fd, struct drain_sink sink, struct drain **out)
{
        _cleanup_(drain_freep) struct drain *drain = calloc(1, sizeof(*drain));
        if (!drain)
                return -ENOMEM;

        drain->sink = sink;
        drain->ring = ring_buffer__new(ring_fd, take_message, drain, NULL);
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
        vector_free(&drain->blocked_stack);
        for (size_t half = 0; half < ARRAY_SIZE(drain->walked); half++) {
                stack_table_free(&drain->walked[half]);
                stack_table_free(&drain->scripts[half]);
        }
        ring_buffer__free(drain->ring);
        free(drain);
}
