#include "query/profile/stack_costs.h"

#include <assert.h>

#include "lib/base/interner.h"
#include "lib/base/text.h"

static struct context context_of(const struct session *session, enum dimension by,
                                 const struct sample_row *sample)
{
        const struct thread_row *thread = &session->threads.items[sample->thread_id];

        return (struct context){
                .process_id = by & (BY_PROCESS | BY_THREAD) ? thread->process_id : 0,
                .thread_id = by & BY_THREAD ? thread->id : 0,
                .cpu = by & BY_CPU ? sample->cpu : 0,
                .member_id = by & (BY_UNIT | BY_CONTAINER | BY_HOST | BY_PROGRAM) ? thread->id : 0,
        };
}

/* Gives the index of a sample's context, which is added if it is new. A thread has a row for each
 * cgroup that it was in, so its key is its process, its TID and its name. */
static int find_context(const struct session *session, enum dimension by,
                        const struct sample_row *sample, struct interner *keys,
                        struct stack_costs *costs, uint32_t *index)
{
        const struct thread_row *thread = &session->threads.items[sample->thread_id];
        const struct cgroup_row *cgroup = session_cgroup(session, thread->id);
        struct context context = context_of(session, by, sample);
        uint32_t tid = by & BY_THREAD ? thread->tid : 0;
        const char *name = by & BY_THREAD ? thread->name : "";
        const char *unit = (by & BY_UNIT) && cgroup->unit ? cgroup->unit : "";
        const char *container = (by & BY_CONTAINER) && cgroup->container ? cgroup->container : "";
        const char *program = by & BY_PROGRAM ? session_process(session, thread->id)->name : "";
        const char *host = by & BY_HOST ? session_host(session, thread->id) : "";

        _cleanup_free_ char *key =
                text_format("%u %u %u %zu %zu %zu %zu %s%s%s%s%s", context.process_id, tid,
                            context.cpu, strlen(name), strlen(unit), strlen(container),
                            strlen(program), name, unit, container, program, host);
        if (!key)
                return -ENOMEM;

        int r = interner_add_string(keys, key, index);
        if (r <= 0)
                return r;

        return vector_push(&costs->contexts, context);
}

/* `counted` is the set of the pairs of a context and a process that have been counted. */
static int count_process(const struct session *session, uint32_t thread_id, uint32_t index,
                         struct hashmap *counted, struct stack_costs *costs)
{
        uint64_t key = hashmap_pair(index, process_first_id(session_process(session, thread_id)));
        if (hashmap_get(counted, key))
                return 0;

        costs->contexts.items[index].process_count++;
        return hashmap_put(counted, key, /* value= */ true);
}

/* Gives the index of each sample's context. */
static int find_contexts(const struct profile *profile, enum dimension by,
                         struct stack_costs *costs, u32_vector *out)
{
        _cleanup_(interner_free) struct interner keys = { 0 };
        _cleanup_(hashmap_free) struct hashmap known = { 0 }; /* indexes plus one */
        _cleanup_(hashmap_free) struct hashmap counted = { 0 };

        vector_foreach(sample, &profile->samples) {
                uint64_t key = hashmap_pair(sample->thread_id, by & BY_CPU ? sample->cpu : 0);
                uint32_t position = hashmap_get(&known, key);

                if (!position) {
                        uint32_t index;

                        int r = find_context(profile->session, by, sample, &keys, costs, &index);
                        if (r < 0)
                                return r;

                        if (by & BY_PROGRAM && count_process(profile->session, sample->thread_id,
                                                             index, &counted, costs) < 0)
                                return -ENOMEM;

                        position = index + 1;
                        if (hashmap_put(&known, key, position) < 0)
                                return -ENOMEM;
                }
                if (vector_push(out, position - 1) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Divides contexts further, by what the kernel did. */
struct splitter {
        enum dimension by;
        kernel_work_vector works;
        struct interner names;
        u64_vector names_of_stack; /* the pair of a call's index and an object's, each plus one */
        struct interner keys;
        VECTOR(struct context) whole_contexts;
        struct hashmap object_weights; /* plus one, by context and object */
        u64_vector heaviest;           /* by context: the most of those */
};

static void splitter_free(struct splitter *splitter)
{
        vector_free(&splitter->works);
        interner_free(&splitter->names);
        vector_free(&splitter->names_of_stack);
        interner_free(&splitter->keys);
        vector_free(&splitter->whole_contexts);
        hashmap_free(&splitter->object_weights);
        vector_free(&splitter->heaviest);
}

/* Returns 0 if memory ran out. */
static uint64_t number_names(struct splitter *splitter, uint32_t stack_id)
{
        const struct kernel_work *work = &splitter->works.items[stack_id];
        uint64_t *pair = &splitter->names_of_stack.items[stack_id];
        uint32_t call, object;

        if (!*pair && interner_add_string(&splitter->names, work->name, &call) >= 0 &&
            interner_add_string(&splitter->names, work->object ?: "", &object) >= 0)
                *pair = hashmap_pair(call + 1, object + 1);
        return *pair;
}

static int weigh_object(struct splitter *splitter, struct context *context, uint64_t key,
                        const char *object, uint64_t weight)
{
        uint64_t *heaviest = &splitter->heaviest.items[key >> 32];
        uint64_t known = hashmap_get(&splitter->object_weights, key);
        uint64_t sum = MAX(MAX(known, 1) + weight, 1);

        context->object_count += !known;
        if (sum > *heaviest) {
                *heaviest = sum;
                context->object = object;
        }
        return hashmap_put(&splitter->object_weights, key, sum);
}

/* Replaces `*index`, which is that of the sample's context among the whole ones. */
static int split_sample(struct splitter *splitter, uint32_t stack_id, uint64_t weight,
                        struct stack_costs *costs, uint32_t *index)
{
        const struct kernel_work *work = &splitter->works.items[stack_id];
        struct context context = splitter->whole_contexts.items[*index];
        uint64_t names = number_names(splitter, stack_id);
        uint32_t key[] = { *index, splitter->by & BY_SYSCALL ? names >> 32 : 0,
                           splitter->by & BY_OBJECT ? (uint32_t)names : 0 };

        context.system_call = splitter->by & BY_SYSCALL ? work->name : NULL;
        int is_new = names ? interner_add(&splitter->keys, key, sizeof(key), index) : -ENOMEM;
        if (is_new < 0 || (is_new && (vector_push(&costs->contexts, context) < 0 ||
                                      vector_push(&splitter->heaviest, 0) < 0)))
                return -ENOMEM;
        if (!work->object)
                return 0;

        return weigh_object(splitter, &costs->contexts.items[*index], hashmap_pair(*index, names),
                            work->object, weight);
}

static int split_by_kernel_work(const struct profile *profile, enum dimension by,
                                struct stack_costs *costs, u32_vector *contexts)
{
        _cleanup_(splitter_free) struct splitter splitter = { .by = by };

        assert(profile->stack_ids.count == profile->samples.count);

        if (profile_kernel_work(profile, &splitter.works) < 0 ||
            vector_extend_to(&splitter.names_of_stack, splitter.works.count) < 0 ||
            vector_append(&splitter.whole_contexts, costs->contexts.items, costs->contexts.count) <
                    0)
                return -ENOMEM;
        costs->contexts.count = 0;

        for (size_t i = 0; i < profile->samples.count; i++) {
                int r = split_sample(&splitter, profile->stack_ids.items[i],
                                     profile->samples.items[i].weight, costs, &contexts->items[i]);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int sum_by_context(const struct profile *profile, const u32_vector *contexts,
                          struct stack_costs *out)
{
        _cleanup_(hashmap_free) struct hashmap positions = { 0 }; /* in `stacks`, plus one */

        for (size_t i = 0; i < profile->samples.count; i++) {
                const struct sample_row *sample = &profile->samples.items[i];
                uint64_t key = hashmap_pair(contexts->items[i], sample->node_id);
                size_t position = hashmap_get(&positions, key);

                if (!position) {
                        struct stack_cost stack = { .leaf = sample->node_id,
                                                    .context = contexts->items[i] };

                        position = out->stacks.count + 1;
                        if (vector_push(&out->stacks, stack) < 0 ||
                            hashmap_put(&positions, key, position) < 0)
                                return -ENOMEM;
                }
                profile_add_sample(profile, &out->stacks.items[position - 1].cost, sample);
        }
        return 0;
}

/* Stacks come out in the order of their calls, which keeps those with common callers together. */
static int sum_by_stack_alone(const struct profile *profile, struct stack_costs *out)
{
        _cleanup_vector_ byte_vector is_leaf = { 0 };
        _cleanup_vector_ u32_vector stack_of_call = { 0 };
        size_t context_count = profile->samples.count > 0 ? 1 : 0;

        if (vector_extend_to(&is_leaf, profile->calls.count) < 0 ||
            vector_extend_to(&stack_of_call, profile->calls.count) < 0 ||
            vector_extend_to(&out->contexts, context_count) < 0)
                return -ENOMEM;

        vector_foreach(sample, &profile->samples)
                is_leaf.items[sample->node_id] = true;

        for (uint32_t call = 0; call < profile->calls.count; call++) {
                if (!is_leaf.items[call])
                        continue;

                stack_of_call.items[call] = out->stacks.count;
                if (vector_push(&out->stacks, (struct stack_cost){ .leaf = call }) < 0)
                        return -ENOMEM;
        }

        vector_foreach(sample, &profile->samples) {
                struct stack_cost *stack = &out->stacks.items[stack_of_call.items[sample->node_id]];

                profile_add_sample(profile, &stack->cost, sample);
        }
        return 0;
}

int stack_costs_build(const struct profile *profile, enum dimension by, struct stack_costs *out)
{
        _cleanup_vector_ u32_vector contexts = { 0 };

        assert(out->stacks.count == 0 && out->contexts.count == 0);

        if (!(by & ~BY_CODE))
                return sum_by_stack_alone(profile, out);

        int r = find_contexts(profile, by, out, &contexts);
        if (r < 0)
                return r;

        if (by & BY_KERNEL_WORK) {
                r = split_by_kernel_work(profile, by, out, &contexts);
                if (r < 0)
                        return r;
        }
        return sum_by_context(profile, &contexts, out);
}

void stack_costs_free(struct stack_costs *costs)
{
        vector_free(&costs->stacks);
        vector_free(&costs->contexts);
}
