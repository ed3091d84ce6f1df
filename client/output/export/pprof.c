/* pprof's gzipped protocol buffer. Messages that follow each other merge into one, so each sample,
 * location and function goes out as a small Profile of its own, and the whole is never built. */

#include <assert.h>

#include "client/output/export/caption.h"
#include "client/output/export/export.h"
#include "client/output/export/gzip.h"
#include "client/output/export/pprof.pb-c.h"
#include "lib/base/clock.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "lib/store/memory_measures.h"
#include "query/views/code_kind.h"
#include "query/views/stack_values.h"

/* A session does not keep where a binary was loaded. The main program gets the addresses that
 * objdump shows, because Go's pprof can disassemble no others. Every other mapping has its id in
 * the bits above these, to keep the mappings apart. */
enum {
        ADDRESS_BITS = 48
};

struct mapping {
        uint32_t module_id;
        uint32_t segment_id; /* 0 for code that is not in a file */
};

/* The machine frame that a call belongs to, and the nearest caller outside that frame. The calls in
 * between are inlined. */
struct hop {
        uint32_t frame_id;
        uint32_t next;
};

struct thread_labels {
        Pprof__Label items[PPROF_LABEL_COUNT];
        size_t count;
};

struct encoder {
        const struct profile *profile;
        const struct session *session;
        struct pprof_excerpt *excerpt; /* or NULL */
        uint32_t program_id;           /* a module, or 0 */
        struct stack_values values;
        struct gzip gzip;
        bool is_out_of_memory; /* stays set, so that filling in a field needs no check of its own */

        struct interner strings;
        struct interner functions; /* by function and file, as a Line has no file of its own */
        struct interner mappings;
        byte_vector written_frames; /* by frame id, which is also the id of pprof's Location */
        VECTOR(struct thread_labels) labels;
        u32_vector labels_of_thread; /* an index plus one, or 0 until they are needed */
        VECTOR(struct hop) hops;     /* by call */
        u64_vector path;
};

static void encoder_free(struct encoder *encoder)
{
        stack_values_free(&encoder->values);
        gzip_free(&encoder->gzip);
        interner_free(&encoder->strings);
        interner_free(&encoder->functions);
        interner_free(&encoder->mappings);
        vector_free(&encoder->written_frames);
        vector_free(&encoder->labels);
        vector_free(&encoder->labels_of_thread);
        vector_free(&encoder->hops);
        vector_free(&encoder->path);
}

static void write_part(struct encoder *encoder, const Pprof__Profile *part)
{
        uint8_t *room = gzip_extend(&encoder->gzip, pprof__profile__get_packed_size(part));

        if (room)
                pprof__profile__pack(part, room);
        else
                encoder->is_out_of_memory = true;
}

/* Writes one more item of a repeated field of the Profile. */
#define write_item(encoder, field, item)                                                           \
        ({                                                                                         \
                Pprof__Profile part_ = PPROF__PROFILE__INIT;                                       \
                __typeof__(*part_.field) item_ = (item);                                           \
                part_.n_##field = 1;                                                               \
                part_.field = &item_;                                                              \
                write_part(encoder, &part_);                                                       \
        })

/* Returns whether the key is new. */
static bool intern(struct encoder *encoder, struct interner *interner, const void *key, size_t size,
                   uint32_t *index)
{
        *index = 0;
        int r = interner_add(interner, key, size, index);
        encoder->is_out_of_memory |= r < 0;
        return r > 0;
}

/* pprof prints names as they are, and strict readers refuse bad UTF-8. */
static int64_t string_index(struct encoder *encoder, const char *text)
{
        _cleanup_free_ char *printable = text_printable(text ?: "");
        uint32_t index = 0;

        if (!printable)
                encoder->is_out_of_memory = true;
        else if (intern(encoder, &encoder->strings, printable, strlen(printable), &index))
                write_item(encoder, strings, printable);
        return index;
}

/* `location` is zeroed for `[truncated]`. */
static uint64_t function_id(struct encoder *encoder, const struct location_row *location)
{
        const struct function_row *row = &encoder->session->functions.items[location->function_id];
        uint32_t key[] = { location->function_id, location->file_id }, index;

        if (intern(encoder, &encoder->functions, key, sizeof(key), &index)) {
                Pprof__Function function = PPROF__FUNCTION__INIT;
                function.id = index + 1;
                function.name =
                        string_index(encoder, location->function_id ? row->name : "[truncated]");
                /* Where the two are equal, pprof cuts brackets out of the name. */
                if (row->symbol && !text_equal(row->symbol, row->name))
                        function.symbol = string_index(encoder, row->symbol);
                function.path = string_index(encoder,
                                             encoder->session->files.items[location->file_id].path);
                function.first_line = row->file_id == location->file_id ? row->line : 0;
                write_item(encoder, functions, &function);
        }
        return index + 1;
}

static uint64_t mapped_address(const struct encoder *encoder, uint64_t mapping_id,
                               uint32_t module_id, uint64_t address)
{
        return (module_id == encoder->program_id ? 0 : mapping_id << ADDRESS_BITS) |
               (address & ((1ULL << ADDRESS_BITS) - 1));
}

static void place_location(struct encoder *encoder, const struct frame_row *frame,
                           Pprof__Location *location)
{
        const struct session *session = encoder->session;
        struct mapping mapping = { session->module_of_binary.items[frame->binary_id] };
        const struct module *module = &session->modules.items[mapping.module_id];
        uint64_t address = frame->file_offset;
        uint32_t index;

        vector_foreach(segment, &session->segments)
                if (segment->binary_id == module->binary->id &&
                    frame->file_offset - segment->file_offset < segment->size) {
                        mapping.segment_id = segment->id;
                        address += segment->address - segment->file_offset;
                        break;
                }

        intern(encoder, &encoder->mappings, &mapping, sizeof(mapping), &index);
        location->mapping_id = index + 1;
        location->address =
                module->traits->is_kernel || frame->file_offset == NO_FILE_OFFSET
                        ? 0
                        : mapped_address(encoder, index + 1, mapping.module_id, address);
}

/* Filters keep the same inlined calls of a frame in every stack, so that each frame can be one
 * Location. */
static int find_hops(struct encoder *encoder)
{
        const struct profile *profile = encoder->profile;
        if (vector_extend_to(&encoder->hops, profile->calls.count) < 0)
                return -ENOMEM;

        for (uint32_t call = CALL_TRUNCATED + 1; call < profile->calls.count; call++) {
                const struct call *step = &profile->calls.items[call];
                struct hop hop = { profile_location(profile, call)->frame_id, step->caller };
                bool is_inlined_into_caller =
                        encoder->hops.items[step->caller].frame_id == hop.frame_id &&
                        profile->calls.items[step->caller].location > step->location;

                encoder->hops.items[call] =
                        is_inlined_into_caller ? encoder->hops.items[step->caller] : hop;
        }
        return 0;
}

static int write_location(struct encoder *encoder, uint32_t call, uint32_t end)
{
        const struct profile *profile = encoder->profile;
        _cleanup_vector_ VECTOR(Pprof__Line) lines = { 0 };
        _cleanup_vector_ VECTOR(Pprof__Line *) pointers = { 0 };
        Pprof__Location location = PPROF__LOCATION__INIT;

        location.id = profile_location(profile, call)->frame_id;
        place_location(encoder, &encoder->session->frames.items[location.id], &location);
        for (; call != end; call = profile->calls.items[call].caller) {
                Pprof__Line line = PPROF__LINE__INIT;
                line.function_id = function_id(encoder, profile_location(profile, call));
                line.line = profile_location(profile, call)->line;
                if (vector_push(&lines, line) < 0)
                        return -ENOMEM;
        }
        vector_foreach(line, &lines)
                if (vector_push(&pointers, line) < 0)
                        return -ENOMEM;

        location.n_lines = pointers.count;
        location.lines = pointers.items;
        write_item(encoder, locations, &location);
        return 0;
}

static uint64_t truncated_location_id(struct encoder *encoder)
{
        Pprof__Location location = PPROF__LOCATION__INIT;
        Pprof__Line line = PPROF__LINE__INIT, *pointer = &line;

        location.id = encoder->session->frames.count;
        if (!encoder->written_frames.items[location.id]) {
                encoder->written_frames.items[location.id] = true;
                line.function_id = function_id(encoder, &(struct location_row){ 0 });
                location.n_lines = 1;
                location.lines = &pointer;
                write_item(encoder, locations, &location);
        }
        return location.id;
}

static int trace_path(struct encoder *encoder, uint32_t call)
{
        size_t most_frames = encoder->excerpt ? encoder->excerpt->most_frames : SIZE_MAX;

        encoder->path.count = 0;
        while (call_is_step(call)) {
                struct hop hop = encoder->hops.items[call];

                /* The last place goes to [truncated], unless this frame is the root. */
                if (encoder->path.count + 1 == most_frames && hop.next != CALL_ROOT)
                        break;

                int r = vector_push(&encoder->path, hop.frame_id);
                if (r < 0)
                        return r;

                if (!encoder->written_frames.items[hop.frame_id]) {
                        r = write_location(encoder, call, hop.next);
                        if (r < 0)
                                return r;

                        encoder->written_frames.items[hop.frame_id] = true;
                }
                call = hop.next;
        }
        if (call != CALL_ROOT)
                return vector_push(&encoder->path, truncated_location_id(encoder));
        return 0;
}

/* The label's value is `text`, or `number` if that is NULL. */
static void add_label(struct encoder *encoder, struct thread_labels *labels, const char *key,
                      const char *text, int64_t number)
{
        Pprof__Label label = PPROF__LABEL__INIT;

        assert(labels->count < ARRAY_SIZE(labels->items));

        label.key = string_index(encoder, key);
        label.text = string_index(encoder, text);
        label.number = number;
        labels->items[labels->count++] = label;
}

static int label_thread(struct encoder *encoder, uint32_t thread_id)
{
        static const char *const keys[PPROF_LABEL_COUNT] = {
                [PPROF_HOST] = "host",
                [PPROF_UNIT] = "unit",
                [PPROF_CONTAINER] = "container",
                [PPROF_PROCESS] = "process",
        };
        const struct thread_row *thread = &encoder->session->threads.items[thread_id];
        const struct process_row *process = session_process(encoder->session, thread_id);
        struct thread_labels labels = { 0 };

        if (encoder->excerpt) {
                const char *const *values = encoder->excerpt->labels_of_thread[thread_id].values;
                for (size_t i = 0; i < PPROF_LABEL_COUNT; i++)
                        if (values[i])
                                add_label(encoder, &labels, keys[i], values[i], /* number= */ 0);
        } else {
                add_label(encoder, &labels, "process", process->name, /* number= */ 0);
                add_label(encoder, &labels, "pid", /* text= */ NULL, process->pid);
                add_label(encoder, &labels, "thread", thread->name, /* number= */ 0);
                add_label(encoder, &labels, "tid", /* text= */ NULL, thread->tid);
        }
        encoder->labels_of_thread.items[thread_id] = encoder->labels.count + 1;
        return vector_push(&encoder->labels, labels);
}

static int write_samples(struct encoder *encoder)
{
        Pprof__Label *pointers[PPROF_LABEL_COUNT];
        Pprof__Sample sample = PPROF__SAMPLE__INIT;

        sample.labels = pointers;
        sample.n_values = encoder->values.columns.count;

        for (size_t i = 0; i < encoder->values.stacks.count; i++) {
                const struct stack_key *stack = &encoder->values.stacks.items[i];
                const uint32_t *position = &encoder->labels_of_thread.items[stack->thread_id];

                int r = trace_path(encoder, stack->leaf);
                if (r < 0)
                        return r;

                if (!*position) {
                        r = label_thread(encoder, stack->thread_id);
                        if (r < 0)
                                return r;
                }

                struct thread_labels *labels = &encoder->labels.items[*position - 1];
                for (sample.n_labels = 0; sample.n_labels < labels->count; sample.n_labels++)
                        pointers[sample.n_labels] = &labels->items[sample.n_labels];
                sample.n_location_ids = encoder->path.count;
                sample.location_ids = encoder->path.items;
                sample.values = (int64_t *)stack_values_of(&encoder->values, i);
                write_item(encoder, samples, &sample);
        }
        return 0;
}

static void write_mapping(struct encoder *encoder, uint32_t index)
{
        const struct mapping *key = interner_key(&encoder->mappings, index);
        const struct binary_row *binary = encoder->session->modules.items[key->module_id].binary;
        const struct segment_row *segment = &encoder->session->segments.items[key->segment_id];
        Pprof__Mapping mapping = PPROF__MAPPING__INIT;

        mapping.id = index + 1;
        mapping.start = mapped_address(encoder, mapping.id, key->module_id, segment->address);
        mapping.end = key->segment_id
                              ? mapping.start + segment->size
                              : mapped_address(encoder, mapping.id, key->module_id, UINT64_MAX);
        mapping.file_offset = segment->file_offset;
        mapping.path = string_index(encoder, binary->path ?: binary->name);
        mapping.build_id = string_index(encoder, binary->build_id);
        /* Without this, pprof would take names from whatever file now has the path. */
        mapping.has_functions = true;
        mapping.has_files = mapping.has_lines = mapping.has_inlines =
                binary->detail && text_equal(binary->detail, "lines");
        write_item(encoder, mappings, &mapping);
}

/* pprof takes the first mapping for the program. */
static void write_mappings(struct encoder *encoder)
{
        size_t first = 0, count = encoder->mappings.keys.count;

        for (; first < count; first++) {
                const struct mapping *mapping = interner_key(&encoder->mappings, first);
                if (mapping->module_id == encoder->program_id)
                        break;
        }
        for (size_t i = 0; i < count; i++)
                write_mapping(encoder, (first + i) % count);
}

/* The module of the main program, or 0. If there are several programs, it is the hottest. */
static uint32_t find_program(const struct profile *profile)
{
        const uint64_t *samples = profile->trust.by_module.items;
        uint32_t best = 0;

        for (uint32_t id = 1; id < profile->session->modules.count; id++)
                if (code_kind_of(&profile->session->modules.items[id]) == CODE_PROGRAM &&
                    (!best || samples[id] > samples[best]))
                        best = id;
        return best;
}

/* pprof's options, such as -alloc_space, expect the names of Go's heap profiles. */
static const char *sample_type_of(const char *name)
{
        static const struct {
                const char *ours, *theirs;
        } types[] = {
                { MEASURE_ALLOCATIONS, "alloc_objects" },
                { MEASURE_ALLOCATED, "alloc_space" },
                { STACK_COLUMN_LEAKED_BLOCKS, "inuse_objects" },
                { MEASURE_LEAKED, "inuse_space" },
        };

        for (size_t i = 0; i < ARRAY_SIZE(types); i++)
                if (text_equal(name, types[i].ours))
                        return types[i].theirs;
        return name;
}

static Pprof__Measure describe_measure(struct encoder *encoder, const struct stack_column *column)
{
        Pprof__Measure measure = PPROF__MEASURE__INIT;
        char name[128];

        /* Pyroscope refuses a dash here. */
        text_copy(name, sizeof(name), sample_type_of(column->name));
        for (char *dash = name; encoder->excerpt && (dash = strchr(dash, '-'));)
                *dash = '_';

        measure.name = string_index(encoder, name);
        measure.unit = string_index(encoder, column->unit == UNIT_SECONDS
                                                     ? "nanoseconds"
                                                     : amount_unit_name(column->unit));
        return measure;
}

static int write_head(struct encoder *encoder)
{
        const struct profile *profile = encoder->profile;
        const struct session_row *row = &encoder->session->row;
        _cleanup_(caption_free) struct caption caption = { 0 };
        if (!encoder->excerpt && caption_build(profile, &caption) < 0)
                return -ENOMEM;

        /* The format reserves index 0 for the empty string. */
        string_index(encoder, "");
        vector_foreach(line, &caption.lines)
                write_item(encoder, comments, string_index(encoder, *line));
        vector_foreach(column, &encoder->values.columns) {
                Pprof__Measure measure = describe_measure(encoder, column);
                write_item(encoder, measures, &measure);
        }

        const struct stack_column *column = &encoder->values.columns.items[STACK_COLUMN_MAIN];
        Pprof__Measure measure = describe_measure(encoder, column);
        Pprof__Profile head = PPROF__PROFILE__INIT;
        struct cost period = { .weight = profile->measure.period };
        uint64_t until_ns = MIN(profile->filter->until_ns ?: UINT64_MAX, row->duration_ns);
        uint64_t from_ns = MIN(profile->filter->from_ns, until_ns);

        head.started_ns = encoder->excerpt ? encoder->excerpt->from_ns : row->started_ns + from_ns;
        head.duration_ns = encoder->excerpt ? encoder->excerpt->until_ns - encoder->excerpt->from_ns
                                            : until_ns - from_ns;
        head.period_measure = &measure;
        head.period = column->unit == UNIT_SECONDS
                              ? llround(profile_seconds(profile, &period) * NS_PER_S)
                              : (int64_t)period.weight;
        head.default_measure_name = measure.name;
        write_part(encoder, &head);
        return 0;
}

static int encode(struct encoder *encoder, byte_vector *out)
{
        const struct session *session = encoder->session;

        if (vector_extend_to(&encoder->written_frames, session->frames.count + 1) < 0 ||
            vector_extend_to(&encoder->labels_of_thread, session->threads.count) < 0)
                return -ENOMEM;

        int r = find_hops(encoder);
        if (r < 0)
                return r;

        r = gzip_begin(&encoder->gzip, out);
        if (r < 0)
                return r;

        r = write_head(encoder);
        if (r < 0)
                return r;

        r = write_samples(encoder);
        if (r < 0)
                return r;

        write_mappings(encoder);
        if (encoder->is_out_of_memory)
                return -ENOMEM;

        return gzip_finish(&encoder->gzip);
}

int export_pprof_excerpt(const struct profile *profile, struct pprof_excerpt *excerpt,
                         byte_vector *out, struct error *err)
{
        _cleanup_(encoder_free) struct encoder encoder = {
                .profile = profile,
                .session = profile->session,
                .excerpt = excerpt,
                .program_id = find_program(profile),
        };

        /* An excerpt is a slice of time, and a server adds those up. */
        enum stack_detail detail =
                STACKS_BY_THREAD | (excerpt ? 0 : STACKS_WITH_LEVELS | STACKS_WITH_BLOCKS);

        int r = stack_values_build(profile, detail, &encoder.values, err);
        if (r < 0)
                return r;

        r = encode(&encoder, out);
        if (r < 0)
                return error_no_memory(err);

        if (excerpt) {
                excerpt->stack_count = encoder.values.stacks.count;
                excerpt->plain_size = encoder.gzip.stream.total_in;
        }
        return 0;
}

int export_pprof(const struct profile *profile, FILE *file, struct error *err)
{
        _cleanup_vector_ byte_vector bytes = { 0 };

        int r = export_pprof_excerpt(profile, /* excerpt= */ NULL, &bytes, err);
        if (r < 0)
                return r;

        fwrite(bytes.items, 1, bytes.count, file);
        return 0;
}
