#include "query/views/annotate/assembly.h"

#include <assert.h>
#include <zlib.h>

#include "lib/base/hashmap.h"
#include "lib/base/text.h"
#include "query/views/annotate/assembly_loops.h"

enum {
        LARGEST_CODE = 4 << 20
};

/* A frame of the subject's module. */
struct known_frame {
        uint64_t file_offset;
        uint32_t id;
        uint32_t row; /* an index plus one, once it has one */
        bool is_on_stack;
        bool is_wanted; /* the subject has cost there */
};

struct builder {
        const struct profile *profile;
        const struct session *session;
        uint32_t function_id;
        uint32_t file_id;
        uint32_t module_id;
        struct assembly *out;
        struct error *err;

        VECTOR(struct known_frame) frames; /* by offset */
        struct hashmap starts;             /* the function of each stored stretch, by its offset */
        struct disassembler *disassembler;
};

static void builder_free(struct builder *builder)
{
        vector_free(&builder->frames);
        hashmap_free(&builder->starts);
        disassembler_free(builder->disassembler);
}

void assembly_free(struct assembly *assembly)
{
        vector_free(&assembly->parts);
        vector_free(&assembly->rows);
        vector_free(&assembly->loops);
        arena_free(&assembly->arena);
}

static const struct location_row *outermost(const struct session *session, uint32_t frame_id)
{
        return &session->locations.items[session->first_location.items[frame_id + 1] - 1];
}

struct location_row assembly_location(const struct profile *profile, const struct assembly_row *row)
{
        const struct session *session = profile->session;

        if (!row->frame_id)
                return (struct location_row){ 0 };
        return profile->filter->without_inlines
                       ? *outermost(session, row->frame_id)
                       : session->locations.items[session->first_location.items[row->frame_id]];
}

static bool is_subject(const struct builder *builder, const struct location_row *location)
{
        return builder->function_id ? location->function_id == builder->function_id
                                    : location->file_id == builder->file_id;
}

static bool frame_has_subject(const struct builder *builder, uint32_t frame_id)
{
        const struct session *session = builder->session;

        for (uint32_t i = session->first_location.items[frame_id];
             i < session->first_location.items[frame_id + 1]; i++)
                if (is_subject(builder, &session->locations.items[i]))
                        return true;
        return false;
}

static int compare_frames(const void *left, const void *right)
{
        const struct known_frame *a = left, *b = right;
        return COMPARE(a->file_offset, b->file_offset) ?: COMPARE(a->id, b->id);
}

static int gather_frames(struct builder *builder)
{
        const struct session *session = builder->session;
        _cleanup_vector_ VECTOR(struct known_frame) all = { 0 };
        _cleanup_vector_ u32_vector places = { 0 };
        _cleanup_vector_ tally_vector rows = { 0 };

        vector_foreach(location, &session->locations) {
                uint32_t place = is_subject(builder, location) ? location->frame_id : 0;

                if (vector_push(&places, place) < 0)
                        return -ENOMEM;
        }
        if (tally(builder->profile, &places, /* by= */ 0, &rows) < 0 ||
            vector_extend_to(&all, session->frames.count) < 0)
                return -ENOMEM;

        vector_foreach(row, &rows)
                all.items[row->place].is_wanted = true;
        vector_foreach(node, &session->nodes)
                all.items[node->frame_id].is_on_stack = true;

        for (uint32_t id = 1; id < all.count; id++) {
                const struct frame_row *frame = &session->frames.items[id];
                if (session->module_of_binary.items[frame->binary_id] != builder->module_id)
                        continue;

                all.items[id].id = id;
                all.items[id].file_offset = frame->file_offset;
                if (vector_push(&builder->frames, all.items[id]) < 0)
                        return -ENOMEM;
        }
        vector_sort(&builder->frames, compare_frames);
        return 0;
}

static size_t count_frames_before(const struct builder *builder, uint64_t file_offset)
{
        return file_offset ? vector_count_up_to(&builder->frames, file_offset, file_offset - 1) : 0;
}

static int open_disassembler(struct builder *builder)
{
        const char *architecture = builder->session->row.architecture;

        if (builder->disassembler)
                return 0;

        if (text_equal(architecture, MIXED)) {
                error_format(builder->err, 0,
                             "sessions of several architectures are merged here, so their code "
                             "cannot be decoded");
                return error_remedy(builder->err, -ENOEXEC,
                                    "Give the sessions of one architecture at a time.");
        }
        return disassembler_new(architecture, &builder->disassembler, builder->err);
}

static int decode(struct builder *builder, const struct code_row *code)
{
        struct assembly *out = builder->out;
        uint64_t address = session_address(builder->session, code->binary_id, code->file_offset);
        uLongf size = MIN(code->size, LARGEST_CODE);
        uint8_t *bytes = arena_alloc(&out->arena, size);
        if (!bytes)
                return -ENOMEM;

        if (uncompress(bytes, &size, code->deflated.data, code->deflated.size) != Z_OK ||
            size != code->size)
                return error_set(builder->err, -EBADMSG,
                                 "%s is damaged: row %u of code does not hold its bytes",
                                 builder->session->path, code->id);

        int r = open_disassembler(builder);
        if (r < 0)
                return r;

        struct disassembler *disassembler = builder->disassembler;
        for (size_t at = 0; at < size;) {
                char text[INSTRUCTION_TEXT_SIZE];
                struct assembly_row row = { .bytes = bytes + at };

                row.instruction = disassembler->decode(disassembler, bytes + at, size - at,
                                                       address + at, text);
                row.text = arena_strdup(&out->arena, text);
                if (!row.text || vector_push(&out->rows, row) < 0)
                        return -ENOMEM;
                at += row.instruction.length;
        }
        return 0;
}

/* Gives each row the frame that has its source line. For a function with all its lines, the
 * recorder stores an outline: a frame wherever the line changes, and one at the last byte. Those
 * frames are on no stack. The frame of a return address lies inside its call instruction. */
static void attach_frames(struct builder *builder, struct assembly_part *part,
                          const struct code_row *code)
{
        size_t next = count_frames_before(builder, code->file_offset),
               end = count_frames_before(builder, code->file_offset + code->size);
        uint64_t offset = code->file_offset;
        uint32_t outline_id = 0;

        for (size_t i = count_frames_before(builder, code->file_offset + code->size - 1); i < end;
             i++)
                part->has_all_lines |= !builder->frames.items[i].is_on_stack;

        for (uint32_t index = part->first_row; index < part->end_row; index++) {
                struct assembly_row *row = &builder->out->rows.items[index];

                for (offset += row->instruction.length;
                     next < end && builder->frames.items[next].file_offset < offset; next++) {
                        struct known_frame *frame = &builder->frames.items[next];

                        frame->row = index + 1;
                        if (frame->is_on_stack || !row->frame_id)
                                row->frame_id = frame->id;
                        if (part->has_all_lines && !frame->is_on_stack)
                                outline_id = frame->id;
                }

                row->frame_id = row->frame_id ?: outline_id;
                row->is_subject = part->function_id == builder->function_id ||
                                  (row->frame_id && frame_has_subject(builder, row->frame_id));
        }
}

static int take_code(void *context, const void *scanned)
{
        struct builder *builder = context;
        const struct code_row *code = scanned;
        const struct session *session = builder->session;
        if (session->module_of_binary.items[code->binary_id] != builder->module_id ||
            hashmap_get(&builder->starts, code->file_offset))
                return 0;

        size_t first = count_frames_before(builder, code->file_offset),
               end = count_frames_before(builder, code->file_offset + code->size);
        if (first >= end)
                return 0;

        size_t wanted = first;
        while (wanted < end &&
               (!builder->frames.items[wanted].is_wanted || builder->frames.items[wanted].row))
                wanted++;

        uint32_t frame_id = builder->frames.items[wanted < end ? wanted : first].id;
        struct assembly_part part = { .function_id = outermost(session, frame_id)->function_id,
                                      .first_row = builder->out->rows.count,
                                      .has_code = true };

        int r = hashmap_put(&builder->starts, code->file_offset, part.function_id);
        if (r < 0 || wanted == end)
                return r;

        r = decode(builder, code);
        if (r < 0)
                return r;
        part.end_row = builder->out->rows.count;
        attach_frames(builder, &part, code);
        return vector_push(&builder->out->parts, part);
}

/* Adds a row for each sampled address whose code was not stored. That is so for the kernel, for
 * generated code, with --no-source, and for functions that only called others. */
static int add_bare_addresses(struct builder *builder)
{
        const struct session *session = builder->session;
        struct assembly *out = builder->out;
        struct assembly_part *part = NULL;

        vector_foreach(frame, &builder->frames) {
                if (!frame->is_wanted || frame->row)
                        continue;

                uint32_t function_id = outermost(session, frame->id)->function_id;
                uint64_t address = session_address(
                        session, session->frames.items[frame->id].binary_id, frame->file_offset);
                if (!part || part->function_id != function_id) {
                        struct assembly_part added = {
                                .function_id = function_id,
                                .first_row = out->rows.count,
                                .end_row = out->rows.count,
                        };

                        if (vector_push(&out->parts, added) < 0)
                                return -ENOMEM;
                        part = vector_last(&out->parts);
                }

                struct assembly_row row = { .instruction.address = address,
                                            .frame_id = frame->id,
                                            .is_subject = true };
                bool is_new = part->first_row == part->end_row ||
                              vector_last(&out->rows)->instruction.address != address;
                if (is_new && vector_push(&out->rows, row) < 0)
                        return -ENOMEM;
                frame->row = part->end_row = out->rows.count;
        }
        return 0;
}

/* An address has a name if stored code starts there, or if there is a frame at that very place. */
static uint32_t function_at(const struct builder *builder, uint64_t address)
{
        const struct session *session = builder->session;
        uint64_t offset = address;

        vector_foreach(segment, &session->segments)
                if (session->module_of_binary.items[segment->binary_id] == builder->module_id &&
                    address - segment->address < segment->size)
                        offset = address - segment->address + segment->file_offset;

        size_t index = count_frames_before(builder, offset);
        if (index < builder->frames.count && builder->frames.items[index].file_offset == offset)
                return outermost(session, builder->frames.items[index].id)->function_id;
        return hashmap_get(&builder->starts, offset);
}

static void resolve_targets(struct builder *builder, const struct assembly_part *part)
{
        const VECTOR(struct assembly_row) rows = {
                .items = builder->out->rows.items + part->first_row,
                .count = part->end_row - part->first_row,
        };

        vector_foreach(row, &rows) {
                if (!row->instruction.has_target)
                        continue;

                size_t count =
                        vector_count_up_to(&rows, instruction.address, row->instruction.target);
                if (count && rows.items[count - 1].instruction.address == row->instruction.target)
                        row->target_row = part->first_row + count;
                if (!row->target_row || row->instruction.kind == INSTRUCTION_CALL)
                        row->target_function_id = function_at(builder, row->instruction.target);
        }
}

static int add_costs(struct builder *builder)
{
        const struct session *session = builder->session;
        struct assembly *out = builder->out;
        _cleanup_vector_ u32_vector places = { 0 };
        _cleanup_vector_ tally_vector costs = { 0 };

        if (vector_extend_to(&places, session->locations.count) < 0)
                return -ENOMEM;
        vector_foreach(frame, &builder->frames)
                for (uint32_t i = session->first_location.items[frame->id];
                     i < session->first_location.items[frame->id + 1]; i++)
                        places.items[i] = frame->row;
        if (tally(builder->profile, &places, /* by= */ 0, &costs) < 0)
                return -ENOMEM;

        vector_foreach(cost, &costs) {
                struct assembly_row *row = &out->rows.items[cost->place - 1];

                row->self = cost->self;
                row->total = cost->total;
                for (uint32_t loop = row->loop; loop; loop = out->loops.items[loop].parent)
                        cost_add(&out->loops.items[loop].self, &cost->self);
        }

        vector_foreach(part, &out->parts) {
                for (uint32_t i = part->first_row; i < part->end_row; i++)
                        if (out->rows.items[i].is_subject)
                                cost_add(&part->self, &out->rows.items[i].self);
                cost_add(&out->self, &part->self);
        }
        return 0;
}

static int compare_parts(const void *left, const void *right)
{
        const struct assembly_part *a = left, *b = right;
        return COMPARE(b->self.weight, a->self.weight) ?: COMPARE(a->first_row, b->first_row);
}

int assembly_build(const struct profile *profile, uint32_t function_id, uint32_t file_id,
                   struct assembly *out, struct error *err)
{
        const struct session *session = profile->session;
        uint32_t binary_id = function_id ? session->functions.items[function_id].binary_id
                                         : session->files.items[file_id].binary_id;
        _cleanup_(builder_free) struct builder builder = {
                .profile = profile,
                .session = session,
                .function_id = function_id,
                .file_id = file_id,
                .module_id = session->module_of_binary.items[binary_id],
                .out = out,
                .err = err,
        };

        assert(!function_id || !file_id);
        assert(out->loops.count == 0);

        if (vector_extend_to(&out->loops, 1) < 0)
                return -ENOMEM;

        int r = gather_frames(&builder);
        if (r < 0)
                return r;

        r = session_reader_scan(session->reader, TABLE_CODE, take_code, &builder, err);
        if (r < 0)
                return r;

        vector_foreach(part, &out->parts) {
                resolve_targets(&builder, part);
                r = assembly_find_loops(out, part, session);
                if (r < 0)
                        return r;
        }

        r = add_bare_addresses(&builder);
        if (r < 0)
                return r;

        r = add_costs(&builder);
        if (r < 0)
                return r;

        vector_sort(&out->parts, compare_parts);
        return 0;
}
