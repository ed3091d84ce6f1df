#include "daemon/recorder/stacks/frames.h"

#include "daemon/recorder/runtimes/jit_code.h"
#include "daemon/recorder/track/kernel_symbols.h"
#include "lib/base/clock.h"
#include "lib/worker/patch_plan.h"

/* A binary's map of frames holds the id, and this bit once its source is wanted: it has been a
 * leaf, or part of a wait, a wake-up or an allocation. */
#define WAS_LEAF (UINT64_C(1) << 32)

/* What our own code in a target costs. Each is one frame, with the kernel's work for it. */
enum own_cost {
        OWN_HEAP_SAMPLING,
        OWN_CALL_COUNTING,
        OWN_COST_COUNT
};

struct frames {
        struct catalog catalog;
        struct namer *namer;
        uint64_t start_ns;

        struct kernel_port kernel;
        struct interner kernel_module_names;
        VECTOR(struct binary_row) kernel_modules;
        struct hashmap kernel_frames; /* by address */

        /* A module or a BPF program can be unloaded, and another can take its address. So the
         * frames of such code are cached by the kernel's description, which is soon asked again. */
        struct interner loadable_texts;
        u32_vector loadable_ids;        /* by the index of the text */
        struct hashmap loadable_frames; /* by address */
        uint64_t loadable_until_ns;

        struct jit_code jit_code;
        uint32_t unknown_id;
        uint32_t guest_id;
        uint32_t earlier_id;
        struct binary_row own_module; /* it has no name until it is needed */
        uint32_t own_cost_ids[OWN_COST_COUNT];
};

int frames_new(struct session_writer *writer, struct file_access *access, bool stores_source,
               struct frames **out, struct error *err)
{
        _cleanup_free_ struct frames *frames = calloc(1, sizeof(*frames));
        if (!frames)
                return error_no_memory(err);
        frames->catalog = (struct catalog){ .writer = writer, .stores_source = stores_source };

        int r = namer_new(&frames->catalog, NAMER_NAME_ALL, &frames->namer, err);
        if (r < 0)
                return r;

        frames->jit_code =
                (struct jit_code){ .writer = writer, .access = access, .namer = frames->namer };
        *out = take_pointer(frames);
        return 0;
}

static void forget_kernel_frames(struct frames *frames)
{
        vector_free(&frames->kernel_modules);
        hashmap_free(&frames->kernel_frames);
        interner_free(&frames->loadable_texts);
        vector_free(&frames->loadable_ids);
        hashmap_free(&frames->loadable_frames);
}

void frames_free(struct frames *frames)
{
        if (!frames)
                return;

        namer_free(frames->namer);
        catalog_free(&frames->catalog);
        jit_code_free(&frames->jit_code);
        interner_free(&frames->kernel_module_names);
        forget_kernel_frames(frames);
        free(frames);
}

void frames_start(struct frames *frames, struct kernel_port kernel, uint64_t start_ns)
{
        frames->kernel = kernel;
        frames->start_ns = start_ns;
}

void frames_begin_again(struct frames *frames, struct session_writer *writer, uint64_t start_ns)
{
        catalog_free(&frames->catalog);
        frames->catalog.writer = frames->jit_code.writer = writer;
        namer_begin_again(frames->namer);
        forget_kernel_frames(frames);
        frames->unknown_id = frames->guest_id = frames->earlier_id = 0;
        frames->own_module = (struct binary_row){ 0 };
        memset(frames->own_cost_ids, 0, sizeof(frames->own_cost_ids));
        frames->start_ns = start_ns;
}

static uint32_t store_frame(struct frames *frames, struct binary_row *binary, uint64_t offset)
{
        if (!binary->id)
                session_writer_put(frames->catalog.writer, TABLE_BINARIES, binary);
        return session_writer_put(frames->catalog.writer, TABLE_FRAMES,
                                  &(struct frame_row){ 0, binary->id, offset });
}

static struct binary_row binary_without_file(enum binary_kind kind, const char *name)
{
        return (struct binary_row){
                .kind = kind, .name = name, .size = NOT_MEASURED, .modified_ns = NOT_MEASURED
        };
}

/* A frame that stands for all of some code, and is stored when it is first needed. Without a
 * `function`, it counts as not named. */
static int add_stand_in(struct frames *frames, uint32_t *id, struct binary_row binary,
                        const char *function, u32_vector *ids)
{
        if (!*id) {
                *id = store_frame(frames, &binary, /* offset= */ 0);

                int r = catalog_label_frame(&frames->catalog, &binary, *id, function, 0);
                if (r < 0)
                        return r;
        }
        return vector_push(ids, *id);
}

static int add_unknown(struct frames *frames, u32_vector *ids)
{
        return add_stand_in(frames, &frames->unknown_id,
                            binary_without_file(BINARY_UNKNOWN, "[unknown]"), /* function= */ NULL,
                            ids);
}

/* What a virtual machine runs is not known, so all of it is one frame. */
static int add_guest(struct frames *frames, u32_vector *ids)
{
        return add_stand_in(frames, &frames->guest_id,
                            binary_without_file(BINARY_KERNEL, "[guest]"), "[guest]", ids);
}

static int add_own_cost(struct frames *frames, enum own_cost cost, u32_vector *ids)
{
        static const char *const names[] = {
                [OWN_HEAP_SAMPLING] = "[heap sampling]", [OWN_CALL_COUNTING] = "[call counting]"
        };
        uint32_t *id = &frames->own_cost_ids[cost];

        if (!frames->own_module.name)
                frames->own_module = binary_without_file(BINARY_UNKNOWN, HOTLINE_MODULE);
        if (!*id) {
                *id = store_frame(frames, &frames->own_module, /* offset= */ cost);

                int r = catalog_label_frame(&frames->catalog, &frames->own_module, *id, names[cost],
                                            0);
                if (r < 0)
                        return r;
        }
        return vector_push(ids, *id);
}

int frames_of_earlier_memory(struct frames *frames, u32_vector *ids)
{
        return add_stand_in(frames, &frames->earlier_id,
                            binary_without_file(BINARY_UNKNOWN, "[not sampled]"),
                            "[before the recording]", ids);
}

/* `text` is the kernel's description of the address. */
static int store_kernel_frame(struct frames *frames, const char *text, uint32_t *id)
{
        struct kernel_symbol symbol = { .module = "[kernel]" };
        const char *name = kernel_symbol_parse(text, &symbol) ? symbol.name : NULL;
        uint32_t module;

        if (interner_add_string(&frames->kernel_module_names, symbol.module, &module) < 0 ||
            vector_extend_to(&frames->kernel_modules, module + 1) < 0)
                return -ENOMEM;

        struct binary_row *binary = &frames->kernel_modules.items[module];
        if (!binary->id)
                *binary = binary_without_file(BINARY_KERNEL,
                                              interner_key(&frames->kernel_module_names, module));
        *id = store_frame(frames, binary, symbol.offset);

        if (!frames->kernel.describe) {
                name = "[kernel]";
                session_writer_note(frames->catalog.writer,
                                    "the kernel hides its symbols (kernel.kptr_restrict), so its "
                                    "work is one [kernel] frame");
        }

        return catalog_label_frame(&frames->catalog, binary, *id, name, 0);
}

static int find_loadable_frame(struct frames *frames, const char *text, uint32_t *id)
{
        uint32_t index;

        if (interner_add_string(&frames->loadable_texts, text, &index) < 0 ||
            vector_extend_to(&frames->loadable_ids, index + 1) < 0)
                return -ENOMEM;

        uint32_t *known = &frames->loadable_ids.items[index];
        int r = *known ? 0 : store_kernel_frame(frames, text, known);
        *id = *known;
        return r;
}

static int add_kernel_frame(struct frames *frames, uint64_t address, u32_vector *ids)
{
        uint32_t id = hashmap_get(&frames->kernel_frames, address)
                              ?: hashmap_get(&frames->loadable_frames, address);
        if (id)
                return vector_push(ids, id);

        char text[KERNEL_TEXT_SIZE] = "";
        if (frames->kernel.describe)
                frames->kernel.describe(frames->kernel.context, address, text);

        bool is_loadable = kernel_symbol_is_loadable(text);
        int r = is_loadable ? find_loadable_frame(frames, text, &id)
                            : store_kernel_frame(frames, text, &id);
        if (r < 0)
                return r;

        if (hashmap_put(is_loadable ? &frames->loadable_frames : &frames->kernel_frames, address,
                        id) < 0)
                return -ENOMEM;
        return vector_push(ids, id);
}

static int add_kernel_frames(struct frames *frames, const struct sample *sample, u32_vector *ids)
{
        if (sample->is_in_guest)
                return add_guest(frames, ids);
        if (!frames->kernel.describe)
                return sample->kernel.count ? add_kernel_frame(frames, /* address= */ 0, ids) : 0;

        if (sample->last_ns > frames->loadable_until_ns) {
                hashmap_free(&frames->loadable_frames);
                frames->loadable_until_ns = sample->last_ns + NS_PER_S;
        }

        for (size_t i = 0; i < sample->kernel.count; i++) {
                int r = add_kernel_frame(frames, sample->kernel.items[i], ids);
                if (r < 0)
                        return r;
        }
        return 0;
}

static uint32_t root_id_of(const struct binary *binary)
{
        if (!binary->view)
                return 0;

        /* Mount ids are small, and inode numbers differ most in their low bits. */
        const struct root_identity *root = &binary->view->view.root;
        return root->mount_id ^ root->inode << 16;
}

static int add_user_frame(struct frames *frames, struct binary *binary, uint64_t offset,
                          bool is_leaf, u32_vector *ids)
{
        struct namer_binary *named = &binary->named;
        uint64_t known = hashmap_get(&binary->frames, offset);
        uint32_t id = known;
        if (id && (!is_leaf || known & WAS_LEAF))
                return vector_push(ids, id);

        if (!named->row.id) {
                named->row.loaded_ns =
                        MAX(binary->first_mapped_ns, frames->start_ns) - frames->start_ns;
                named->row.root_id = root_id_of(binary);
        }
        if (!id)
                id = store_frame(frames, &named->row, offset);

        int r = namer_want(frames->namer, named,
                           (struct wanted_frame){ .file_offset = offset,
                                                  .frame_id = id,
                                                  .has_self_cost = is_leaf,
                                                  .was_wanted = known != 0 });
        if (r < 0)
                return r;

        if (hashmap_put(&binary->frames, offset, id | (is_leaf ? WAS_LEAF : 0)) < 0)
                return -ENOMEM;
        return vector_push(ids, id);
}

int frames_at_offset(struct frames *frames, struct binary *binary, uint64_t offset, uint32_t *id)
{
        _cleanup_vector_ u32_vector ids = { 0 };

        int r = add_user_frame(frames, binary, offset, /* is_leaf= */ true, &ids);
        if (r < 0)
                return r;

        *id = ids.items[0];
        return 0;
}

/* A count sums samples from a stretch of time. Code that was replaced within it has no one name. */
static const struct mapping *find_mapping(const struct process *process,
                                          const struct sample *sample, uint64_t address)
{
        const struct mapping *first =
                address_space_find(&process->space, address, sample->first_ns);
        if (!first || sample->last_ns < first->until_ns)
                return first;

        const struct mapping *last = address_space_find(&process->space, address, sample->last_ns);
        return last && mappings_agree(first, last) ? first : NULL;
}

static bool is_in_agent(const struct process *process, const struct sample *sample, size_t depth)
{
        const struct mapping *mapping =
                depth < sample->user.count
                        ? find_mapping(process, sample, sample->user.items[depth])
                        : NULL;

        return mapping && mapping->binary && mapping->binary->is_agent;
}

bool frames_is_counting_code(const struct mapping *mapping, uint64_t address)
{
        const struct binary *binary = mapping ? mapping->binary : NULL;

        if (binary && binary->stubs_plan)
                return !patch_plan_origin(binary->stubs_plan,
                                          mapping_file_offset(mapping, address));
        return binary && binary->is_patcher;
}

static bool is_heap_allocation(const struct sample *sample)
{
        return sample->memory && sample->memory->action == HEAP_ALLOCATED;
}

/* A block belongs to the code that asked for it. So the stack of an allocation is left out up to
 * the agent's outermost frame, which takes an `operator new` between two of them with it. */
static size_t first_shown_depth(const struct process *process, const struct sample *sample)
{
        const size_t deepest_wrapper = 12;

        for (size_t depth = is_heap_allocation(sample) ? deepest_wrapper : 0; depth > 0; depth--)
                if (is_in_agent(process, sample, depth - 1))
                        return depth;
        return 0;
}

static int add_mapped_frame(struct frames *frames, const struct process *process,
                            const struct sample *sample, const struct mapping *mapping,
                            size_t depth, u32_vector *ids)
{
        struct binary *binary = mapping->binary;
        uint64_t address = sample->user.items[depth],
                 offset = mapping_file_offset(mapping, address);

        if ((binary && binary->is_agent) || frames_is_counting_code(mapping, address))
                return 0;

        /* An instruction that a patch has displaced is shown in its own place. */
        if (binary && binary->stubs_plan) {
                offset = patch_plan_origin(binary->stubs_plan, offset);
                binary = binary->stubs_owner;
        } else if (!binary) {
                int r = jit_code_find(&frames->jit_code, process, mapping, sample, &binary);
                if (r < 0)
                        return r;
        }
        return add_user_frame(frames, binary, offset,
                              /* is_leaf= */ depth == 0 || !sample_is_of_perf_event(sample), ids);
}

/* Adds the inserted frames from `*next` on that come before the user frame at `depth`. */
static int add_inserted(const inserted_frame_vector *inserted, size_t *next, size_t depth,
                        u32_vector *ids)
{
        for (; *next < inserted->count && inserted->items[*next].depth <= depth; ++*next)
                if (vector_push(ids, inserted->items[*next].id) < 0)
                        return -ENOMEM;
        return 0;
}

static int add_user_frames(struct frames *frames, const struct process *process,
                           const struct sample *sample, const inserted_frame_vector *inserted,
                           u32_vector *ids)
{
        const struct mapping *mapping = NULL;
        size_t next_inserted = 0;

        for (size_t depth = first_shown_depth(process, sample); depth < sample->user.count;
             depth++) {
                if (add_inserted(inserted, &next_inserted, depth, ids) < 0)
                        return -ENOMEM;

                uint64_t address = sample->user.items[depth];
                if (!mapping || address < mapping->start || address >= mapping->end ||
                    process->space.past.count > 0)
                        mapping = find_mapping(process, sample, address);

                /* Without frame pointers, the register holds anything at all. */
                if (!mapping && depth > 0 && sample->end == STACK_FRAME_POINTERS)
                        break;

                int r = mapping ? add_mapped_frame(frames, process, sample, mapping, depth, ids)
                                : add_unknown(frames, ids);
                if (r < 0)
                        return r;
        }
        return add_inserted(inserted, &next_inserted, SIZE_MAX, ids);
}

/* Adds what the innermost user frame has called: the kernel, or the cost of our own code. */
static int add_innermost_frames(struct frames *frames, const struct process *process,
                                const struct sample *sample, u32_vector *ids)
{
        if (is_heap_allocation(sample) || sample->user.count == 0)
                return add_kernel_frames(frames, sample, ids);

        uint64_t address = sample->user.items[0];
        if (is_in_agent(process, sample, 0))
                return add_own_cost(frames, OWN_HEAP_SAMPLING, ids);
        if (frames_is_counting_code(find_mapping(process, sample, address), address))
                return add_own_cost(frames, OWN_CALL_COUNTING, ids);
        return add_kernel_frames(frames, sample, ids);
}

int frames_of_sample(struct frames *frames, struct process *process, const struct sample *sample,
                     const inserted_frame_vector *inserted, u32_vector *ids)
{
        int r = add_innermost_frames(frames, process, sample, ids);
        if (r < 0)
                return r;

        r = add_user_frames(frames, process, sample, inserted, ids);
        if (r < 0)
                return r;

        return ids->count == 0 ? add_unknown(frames, ids) : 0;
}

struct catalog *frames_catalog(struct frames *frames)
{
        return &frames->catalog;
}

int frames_leave_process(struct frames *frames, struct process *process)
{
        return jit_code_leave_process(&frames->jit_code, process);
}

int frames_name(struct frames *frames, bool wait)
{
        int r = namer_work(frames->namer, wait);

        jit_code_prune(&frames->jit_code);
        return r;
}

int frames_poll_fd(const struct frames *frames)
{
        return namer_poll_fd(frames->namer);
}
