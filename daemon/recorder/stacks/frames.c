#include "daemon/recorder/stacks/frames.h"

#include "daemon/recorder/runtimes/jit_code.h"
#include "daemon/recorder/track/kernel_symbols.h"

/* A binary's map of frames holds the id, and this bit once its source is wanted: it has been a
 * leaf, or part of a wait or a wake-up. */
#define WAS_LEAF (UINT64_C(1) << 32)

struct frames {
        struct catalog catalog;
        struct namer *namer;
        struct file_access *access;
        uint64_t start_ns;

        struct kernel_port kernel;
        struct interner kernel_module_names;
        VECTOR(struct binary_row) kernel_modules;
        struct hashmap kernel_frames; /* by address */

        VECTOR(struct jit_code *) jits;
        uint32_t unknown_id;
        uint32_t guest_id;
};

int frames_new(struct session_writer *writer, struct file_access *access, bool stores_source,
               struct frames **out, struct error *err)
{
        _cleanup_free_ struct frames *frames = calloc(1, sizeof(*frames));
        if (!frames)
                return error_no_memory(err);
        frames->catalog = (struct catalog){ .writer = writer, .stores_source = stores_source };
        frames->access = access;

        int r = namer_new(&frames->catalog, NAMER_NAME_ALL, &frames->namer, err);
        if (r < 0)
                return r;

        *out = take_pointer(frames);
        return 0;
}

void frames_free(struct frames *frames)
{
        if (!frames)
                return;

        namer_free(frames->namer);
        catalog_free(&frames->catalog);
        vector_foreach(jit, &frames->jits)
                jit_code_free(*jit);
        vector_free(&frames->jits);
        interner_free(&frames->kernel_module_names);
        vector_free(&frames->kernel_modules);
        hashmap_free(&frames->kernel_frames);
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
        frames->catalog.writer = writer;
        namer_begin_again(frames->namer);
        vector_free(&frames->kernel_modules);
        hashmap_free(&frames->kernel_frames);
        frames->unknown_id = frames->guest_id = 0;
        frames->start_ns = start_ns;
}

static uint32_t store_frame(struct frames *frames, struct binary_row *binary, uint64_t offset)
{
        if (!binary->id)
                session_writer_put(frames->catalog.writer, TABLE_BINARIES, binary);
        return session_writer_put(frames->catalog.writer, TABLE_FRAMES,
                                  &(struct frame_row){ 0, binary->id, offset });
}

static struct binary_row binary_without_file(const char *kind, const char *name)
{
        return (struct binary_row){
                .kind = kind, .name = name, .size = NOT_MEASURED, .modified_ns = NOT_MEASURED
        };
}

static int add_unknown(struct frames *frames, u32_vector *ids)
{
        if (!frames->unknown_id) {
                struct binary_row binary = binary_without_file("unknown", "[unknown]");
                frames->unknown_id = store_frame(frames, &binary, 0);

                int r = catalog_label_frame(&frames->catalog, &binary, frames->unknown_id, NULL, 0);
                if (r < 0)
                        return r;
        }
        return vector_push(ids, frames->unknown_id);
}

/* What a virtual machine runs is not known, so all of it is one frame. */
static int add_guest(struct frames *frames, u32_vector *ids)
{
        if (!frames->guest_id) {
                struct binary_row binary = binary_without_file("kernel", "[guest]");
                frames->guest_id = store_frame(frames, &binary, 0);

                int r = catalog_label_frame(&frames->catalog, &binary, frames->guest_id, "[guest]",
                                            0);
                if (r < 0)
                        return r;
        }
        return vector_push(ids, frames->guest_id);
}

static int add_kernel_frame(struct frames *frames, uint64_t address, u32_vector *ids)
{

        uint32_t id = hashmap_get(&frames->kernel_frames, address);
        if (id)
                return vector_push(ids, id);

        struct kernel_symbol symbol = { .module = "[kernel]" };
        char text[KERNEL_TEXT_SIZE] = "";
        uint32_t module;

        if (frames->kernel.describe)
                frames->kernel.describe(frames->kernel.context, address, text);
        const char *name = kernel_symbol_parse(text, &symbol) ? symbol.name : NULL;
        if (interner_add_string(&frames->kernel_module_names, symbol.module, &module) < 0 ||
            vector_extend_to(&frames->kernel_modules, module + 1) < 0)
                return -ENOMEM;

        struct binary_row *binary = &frames->kernel_modules.items[module];
        if (!binary->id)
                *binary = binary_without_file("kernel",
                                              interner_key(&frames->kernel_module_names, module));
        id = store_frame(frames, binary, symbol.offset);

        if (!frames->kernel.describe) {
                name = "[kernel]";
                session_writer_note(frames->catalog.writer,
                                    "the kernel hides its symbols (kernel.kptr_restrict), so its "
                                    "work is one [kernel] frame");
        }

        int r = catalog_label_frame(&frames->catalog, binary, id, name, 0);
        if (r == 0)
                r = hashmap_put(&frames->kernel_frames, address, id);
        return r < 0 ? r : vector_push(ids, id);
}

static int add_kernel_frames(struct frames *frames, struct addresses addresses, u32_vector *ids)
{
        if (!frames->kernel.describe)
                return addresses.count ? add_kernel_frame(frames, 0, ids) : 0;

        int r = 0;
        for (size_t i = 0; i < addresses.count && r == 0; i++)
                r = add_kernel_frame(frames, addresses.items[i], ids);
        return r;
}

static int begin_generated_code(struct frames *frames, struct process *process,
                                const struct sample *sample)
{
        if (vector_reserve(&frames->jits, 1) < 0 ||
            !(process->jit = jit_code_new(process, sample->tid, frames->access)))
                return -ENOMEM;

        frames->jits.items[frames->jits.count++] = process->jit;
        process->jit->binary->first_mapped_ns = sample->first_ns;
        jit_code_open_map(process->jit);
        if (process->jit_omits_frame_pointer)
                session_writer_note(frames->catalog.writer,
                                    "stacks end in Java code unless the JVM runs with "
                                    "-XX:+PreserveFramePointer");
        return 0;
}

static int add_user_frame(struct frames *frames, struct binary *binary, uint64_t offset,
                          bool is_leaf, u32_vector *ids)
{
        struct namer_binary *named = &binary->named;
        uint64_t known = hashmap_get(&binary->frames, offset);
        uint32_t id = known;
        if (id && (!is_leaf || known & WAS_LEAF))
                return vector_push(ids, id);

        if (!named->row.id)
                named->row.loaded_ns =
                        MAX(binary->first_mapped_ns, frames->start_ns) - frames->start_ns;
        if (!id)
                id = store_frame(frames, &named->row, offset);

        int r = namer_want(frames->namer, named,
                           (struct wanted_frame){ offset, id, is_leaf, .was_wanted = known != 0 });
        if (r == 0)
                r = hashmap_put(&binary->frames, offset, id | (is_leaf ? WAS_LEAF : 0));
        return r < 0 ? r : vector_push(ids, id);
}

int frames_at_offset(struct frames *frames, struct binary *binary, uint64_t offset, uint32_t *id)
{
        _cleanup_vector_ u32_vector ids = { 0 };

        int r = add_user_frame(frames, binary, offset, true, &ids);
        if (r == 0)
                *id = ids.items[0];
        return r;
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

static int add_user_frames(struct frames *frames, struct process *process,
                           const struct sample *sample, u32_vector *ids)
{
        const struct mapping *mapping = NULL;
        int r = 0;

        for (size_t i = 0; i < sample->user.count && r == 0; i++) {
                uint64_t address = sample->user.items[i];
                if (!mapping || address < mapping->start || address >= mapping->end ||
                    process->space.past.count > 0)
                        mapping = find_mapping(process, sample, address);

                /* Without frame pointers, the register holds anything at all. */
                if (!mapping && i > 0 && sample->end == STACK_FRAME_POINTERS)
                        break;
                if (!mapping) {
                        r = add_unknown(frames, ids);
                        continue;
                }

                if (!mapping->binary && !process->jit)
                        r = begin_generated_code(frames, process, sample);
                if (r == 0)
                        r = add_user_frame(frames, mapping->binary ?: process->jit->binary,
                                           mapping_file_offset(mapping, address),
                                           i == 0 || sample->step, ids);
        }
        return r;
}

int frames_of_sample(struct frames *frames, struct process *process, const struct sample *sample,
                     u32_vector *ids)
{
        int r = sample->is_in_guest ? add_guest(frames, ids)
                                    : add_kernel_frames(frames, sample->kernel, ids);
        if (r == 0)
                r = add_user_frames(frames, process, sample, ids);
        return r == 0 && ids->count == 0 ? add_unknown(frames, ids) : r;
}

/* A map is written as the program goes, or only at its end, and its later entries win. */
static int rename_generated_code(struct frames *frames, struct jit_code *jit)
{
        if (!jit_code_open_map(jit))
                return 0;

        hashmap_foreach(entry, &jit->binary->frames) {
                int r = namer_want(frames->namer, &jit->binary->named,
                                   (struct wanted_frame){ .file_offset = entry->key,
                                                          .frame_id = entry->value,
                                                          .was_wanted = true });
                if (r < 0)
                        return r;
        }
        return 0;
}

int frames_leave_process(struct frames *frames, struct process *process)
{
        struct jit_code *jit = take_pointer(process->jit);
        if (!jit)
                return 0;

        jit->has_ended = true;
        return rename_generated_code(frames, jit);
}

int frames_name(struct frames *frames, bool wait)
{
        int r = namer_work(frames->namer, wait);
        size_t kept = 0;

        vector_foreach(jit, &frames->jits) {
                if ((*jit)->has_ended && !(*jit)->binary->named.is_queued)
                        jit_code_free(*jit);
                else
                        frames->jits.items[kept++] = *jit;
        }
        frames->jits.count = kept;
        return r;
}

int frames_poll_fd(const struct frames *frames)
{
        return namer_poll_fd(frames->namer);
}
