#include "query/session/merge/merged_stacks.h"

#include <assert.h>
#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/store/pending.h"

enum frame_use {
        FRAME_ON_STACK = 1 << 0,
        FRAME_SAMPLED = 1 << 1
};

/* Each vector gives the merged id for an id in the file, or 0 if the row is not needed so far. */
struct mapping {
        struct merged_stacks *stacks;
        struct row_pool *pool;
        const struct merge_plan *plan;
        struct loaded_file *loaded;
        const struct session *session;
        u32_vector binaries, files, functions, frames, nodes;
        u32_vector first_location; /* by frame */
        struct hashmap taken;      /* the merged binaries that one of the file's has become */
};

static void mapping_free(struct mapping *mapping)
{
        vector_free(&mapping->binaries);
        vector_free(&mapping->files);
        vector_free(&mapping->functions);
        vector_free(&mapping->frames);
        vector_free(&mapping->nodes);
        vector_free(&mapping->first_location);
        hashmap_free(&mapping->taken);
}

static int mapping_begin(struct mapping *mapping)
{
        const struct session *session = mapping->session;

        if (vector_extend_to(&mapping->binaries, session->binaries.count) < 0 ||
            vector_extend_to(&mapping->files, session->files.count) < 0 ||
            vector_extend_to(&mapping->functions, session->functions.count) < 0 ||
            vector_extend_to(&mapping->frames, session->frames.count) < 0 ||
            vector_extend_to(&mapping->nodes, session->nodes.count) < 0 ||
            vector_extend_to(&mapping->first_location, session->frames.count + 1) < 0)
                return -ENOMEM;

        vector_foreach(location, &session->locations)
                mapping->first_location.items[location->frame_id + 1]++;
        for (size_t id = 1; id < mapping->first_location.count; id++)
                mapping->first_location.items[id] += mapping->first_location.items[id - 1];
        return 0;
}

/* Where the id is kept of the latest merged binary that was this file on this host. The id is 0 at
 * first. Returns NULL if memory ran out. */
static uint32_t *find_on_disk(struct mapping *mapping, const struct binary_row *row)
{
        struct merged_stacks *stacks = mapping->stacks;
        _cleanup_free_ char *key =
                text_format("%s\n%" PRIu64 " %" PRIu64 " %s", mapping->session->row.host, row->size,
                            row->modified_ns, row->path);
        uint32_t index;

        if (key && interner_add_string(&stacks->disk_keys, key, &index) >= 0 &&
            vector_extend_to(&stacks->on_disk, index + 1) == 0)
                return &stacks->on_disk.items[index];
        mapping->pool->has_failed = true;
        return NULL;
}

/* Without a build id, a binary is the same only as the same file of the same machine. `twin` tells
 * apart those of one file that look alike. */
static uint32_t intern_binary(struct mapping *mapping, const struct binary_row *row, uint32_t twin)
{
        const struct session_row *head = &mapping->session->row;
        const char *machine = NULL;

        if (!row->build_id)
                machine = binary_traits(row->kind)->is_kernel ? head->kernel : head->host;

        const char *texts[] = {
                binary_kind_name(row->kind), row->name, row->path, row->build_id, row->detail,
                head->architecture,          machine
        };

        row_pool_key_numbers(mapping->pool, row->size, row->modified_ns, twin, row->is_interpreter);
        for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
                row_pool_key_text(mapping->pool, texts[i]);
        return row_pool_intern(mapping->pool, TABLE_BINARIES, row);
}

static uint32_t add_binary(struct mapping *mapping, struct binary_row row)
{
        struct row_pool *pool = mapping->pool;
        uint64_t loaded_ns = mapping->session->row.started_ns + row.loaded_ns;
        size_t known = row_pool_count(pool, TABLE_BINARIES);
        uint32_t id, twin = 0;

        /* A live part has binaries that the worker has not read yet. They have no build id, or
         * not yet their last detail, and are recognised by their file. */
        uint32_t *on_disk = row.path ? find_on_disk(mapping, &row) : NULL;
        if (on_disk && *on_disk && ((!row.detail && !row.build_id) || binary_is_pending(&row)) &&
            !hashmap_get(&mapping->taken, *on_disk))
                return *on_disk;

        /* Readers take a build that was loaded later for the replacement of an earlier one. That is
         * true only within one session. */
        uint64_t start_ns = mapping->plan->row.started_ns;
        row.loaded_ns = 0;
        if (mapping->plan->labels.count == 1 && loaded_ns > start_ns)
                row.loaded_ns = MIN(loaded_ns - start_ns, INT64_MAX);

        do
                id = intern_binary(mapping, &row, twin++);
        while (id && !row.build_id && hashmap_get(&mapping->taken, id));

        pool->has_failed |= hashmap_put(&mapping->taken, id, true) < 0;
        if (on_disk)
                *on_disk = id;
        for (size_t i = 1; id > known && i < mapping->session->segments.count; i++) {
                struct segment_row segment = mapping->session->segments.items[i];
                if (segment.binary_id == row.id) {
                        segment.binary_id = id;
                        row_pool_add(pool, TABLE_SEGMENTS, &segment);
                }
        }
        return id;
}

static uint32_t map_binary(struct mapping *mapping, uint32_t id)
{
        if (!mapping->binaries.items[id])
                mapping->binaries.items[id] =
                        add_binary(mapping, mapping->session->binaries.items[id]);
        return mapping->binaries.items[id];
}

/* The merged file has lines of each input, so it has the doubts about each. */
static void add_doubts(struct row_pool *pool, uint32_t merged_id, const struct file_row *input)
{
        struct file_row *merged = row_pool_row(pool, TABLE_FILES, file_row, merged_id);

        merged->is_newer |= input->is_newer;
        if (merged->guessed_path || !input->guessed_path)
                return;

        merged->guessed_path = arena_strdup(&pool->rows.arena, input->guessed_path);
        pool->has_failed |= !merged->guessed_path;
}

static uint32_t map_file(struct mapping *mapping, uint32_t id)
{
        if (!id || mapping->files.items[id])
                return mapping->files.items[id];

        struct file_row row = mapping->session->files.items[id];
        row.binary_id = map_binary(mapping, row.binary_id);
        row_pool_key_numbers(mapping->pool, row.binary_id);
        row_pool_key_text(mapping->pool, row.path);

        uint32_t merged = row_pool_intern(mapping->pool, TABLE_FILES, &row);
        if (merged)
                add_doubts(mapping->pool, merged, &row);
        return mapping->files.items[id] = merged;
}

static uint32_t map_function(struct mapping *mapping, uint32_t id)
{
        if (mapping->functions.items[id])
                return mapping->functions.items[id];

        struct function_row row = mapping->session->functions.items[id];
        row.binary_id = map_binary(mapping, row.binary_id);
        row.file_id = map_file(mapping, row.file_id);
        row_pool_key_numbers(mapping->pool, row.binary_id, row.file_id, row.line, row.is_named);
        row_pool_key_text(mapping->pool, row.name);
        row_pool_key_text(mapping->pool, row.symbol);
        return mapping->functions.items[id] = row_pool_intern(mapping->pool, TABLE_FUNCTIONS, &row);
}

/* A frame's key includes its locations, because in the kernel and in generated code an offset alone
 * does not identify it. The frames that outline stored code are kept apart from those of stacks:
 * readers recognise them by being on no stack. */
static uint32_t add_frame(struct mapping *mapping, uint32_t id, bool is_outline)
{
        struct row_pool *pool = mapping->pool;
        struct frame_row row = mapping->session->frames.items[id];
        struct location_row *locations = mapping->loaded->session->locations.items;
        uint32_t first = mapping->first_location.items[id];
        uint32_t end = mapping->first_location.items[id + 1];
        size_t known = row_pool_count(pool, TABLE_FRAMES);

        row.binary_id = map_binary(mapping, row.binary_id);
        for (uint32_t i = first; i < end; i++) {
                struct location_row *location = &locations[i];

                location->frame_id = 0;
                location->depth = i - first;
                location->function_id = map_function(mapping, location->function_id);
                location->file_id = map_file(mapping, location->file_id);
        }

        row_pool_key_numbers(pool, hashmap_pair(row.binary_id, is_outline), row.file_offset);
        if (end > first)
                row_pool_key_bytes(pool, locations + first, (end - first) * sizeof(*locations));

        uint32_t merged = row_pool_intern(pool, TABLE_FRAMES, &row);
        for (uint32_t i = first; i < end && merged > known; i++) {
                locations[i].frame_id = merged;
                row_pool_add(pool, TABLE_LOCATIONS, &locations[i]);
        }
        return merged;
}

static uint32_t map_truncation(struct mapping *mapping, uint32_t id)
{
        const struct truncation_row *row = &mapping->session->truncations.items[id];
        if (!id)
                return 0;

        row_pool_key_text(mapping->pool, row->name);
        return row_pool_intern(mapping->pool, TABLE_TRUNCATIONS, row);
}

/* A parent has a lower id than its children, so it is mapped before them. */
static int add_nodes(struct mapping *mapping)
{
        const struct session *session = mapping->session;
        uint32_t *nodes = mapping->nodes.items;

        for (size_t id = 1; id < session->nodes.count; id++) {
                const struct node_row *node = &session->nodes.items[id];
                if (!nodes[id])
                        continue;

                struct node_row row = {
                        .parent_id = nodes[node->parent_id],
                        .frame_id = mapping->frames.items[node->frame_id],
                };
                if (!node->parent_id)
                        row.truncation_id = map_truncation(mapping, node->truncation_id);

                /* Ids stay below 2^31, so a root's inverted truncation is no parent's id. */
                uint64_t key = hashmap_pair(row.parent_id ?: ~row.truncation_id, row.frame_id);
                nodes[id] = hashmap_get(&mapping->stacks->nodes, key);
                if (nodes[id])
                        continue;

                nodes[id] = row_pool_add(mapping->pool, TABLE_NODES, &row);
                if (!nodes[id] || hashmap_put(&mapping->stacks->nodes, key, nodes[id]) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int map_nodes(struct mapping *mapping)
{
        const struct session *session = mapping->session;
        uint32_t *nodes = mapping->nodes.items, *frames = mapping->frames.items;

        /* Before they hold ids, both vectors mark what is needed: the sampled nodes, their
         * ancestors, and the frames of those. */
        vector_foreach(sample, &mapping->loaded->samples)
                nodes[sample->node_id] = true;
        for (size_t id = session->nodes.count - 1; id > 0; id--) {
                const struct node_row *node = &session->nodes.items[id];

                if (nodes[id])
                        nodes[node->parent_id] = frames[node->frame_id] = true;
        }
        nodes[0] = 0;

        for (uint32_t id = 1; id < session->frames.count; id++)
                if (frames[id])
                        frames[id] = add_frame(mapping, id, /* is_outline= */ false);
        return add_nodes(mapping);
}

static int compare_code(const void *left, const void *right)
{
        const struct code_row *a = left, *b = right;
        return COMPARE(a->binary_id, b->binary_id) ?: COMPARE(a->file_offset, b->file_offset);
}

static int compare_frame_with_code(const void *left, const void *right)
{
        const struct frame_row *frame = left;
        const struct code_row *code = right;

        if (frame->binary_id != code->binary_id)
                return COMPARE(frame->binary_id, code->binary_id);
        if (frame->file_offset < code->file_offset)
                return -1;
        return frame->file_offset - code->file_offset >= code->size;
}

static struct code_row *find_code(const struct loaded_file *loaded, size_t frame_id)
{
        return bsearch(&loaded->session->frames.items[frame_id], loaded->code.items,
                       loaded->code.count, sizeof(struct code_row), compare_frame_with_code);
}

/* Takes the code in which samples fell, and the frames that outline it. */
static int add_code(struct mapping *mapping)
{
        struct loaded_file *loaded = mapping->loaded;
        const struct session *session = mapping->session;
        _cleanup_vector_ byte_vector uses = { 0 };
        _cleanup_vector_ byte_vector is_taken = { 0 };
        if (vector_extend_to(&uses, session->frames.count) < 0 ||
            vector_extend_to(&is_taken, loaded->code.count) < 0)
                return -ENOMEM;

        vector_foreach(node, &session->nodes)
                uses.items[node->frame_id] |= FRAME_ON_STACK;
        vector_foreach(sample, &loaded->samples)
                uses.items[session->nodes.items[sample->node_id].frame_id] |= FRAME_SAMPLED;
        vector_sort(&loaded->code, compare_code);

        for (size_t id = 1; id < uses.count; id++) {
                const struct code_row *code =
                        uses.items[id] & FRAME_SAMPLED ? find_code(loaded, id) : NULL;
                if (!code || is_taken.items[code->id])
                        continue;

                struct code_row row = *code;
                is_taken.items[code->id] = true;
                row.binary_id = map_binary(mapping, row.binary_id);
                row_pool_key_numbers(mapping->pool, row.binary_id, row.file_offset);
                row_pool_intern(mapping->pool, TABLE_CODE, &row);
        }

        for (size_t id = 1; id < uses.count; id++) {
                const struct frame_row *frame = &session->frames.items[id];
                if (uses.items[id] || !mapping->binaries.items[frame->binary_id])
                        continue;

                /* A frame at the start of code that is not taken, or outside all stored code, is
                 * kept too, because it may name the target of a call. */
                const struct code_row *code = find_code(loaded, id);
                if (!code || is_taken.items[code->id] || code->file_offset == frame->file_offset)
                        add_frame(mapping, id, /* is_outline= */ true);
        }
        return 0;
}

static int add_source(struct mapping *mapping)
{
        vector_foreach(line, &mapping->loaded->source_lines) {
                line->file_id = mapping->files.items[line->file_id];

                uint64_t key = hashmap_pair(line->file_id, line->line);
                if (!line->file_id || hashmap_get(&mapping->stacks->source_lines, key))
                        continue;
                if (!row_pool_add(mapping->pool, TABLE_SOURCE_LINES, line) ||
                    hashmap_put(&mapping->stacks->source_lines, key, true) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int merged_stacks_add(struct merged_stacks *stacks, struct row_pool *pool,
                      const struct merge_plan *plan, struct loaded_file *loaded)
{
        _cleanup_(mapping_free) struct mapping mapping = {
                .stacks = stacks,
                .pool = pool,
                .plan = plan,
                .loaded = loaded,
                .session = loaded->session,
        };

        /* The file's rows are loaded, and so each table has its unused row 0. */
        assert(loaded->session->nodes.count > 0);

        if (mapping_begin(&mapping) < 0 || map_nodes(&mapping) < 0)
                return -ENOMEM;
        if (loaded->code.count > 1 && add_code(&mapping) < 0)
                return -ENOMEM;
        if (add_source(&mapping) < 0 || pool->has_failed)
                return -ENOMEM;

        vector_foreach(sample, &loaded->samples)
                sample->node_id = mapping.nodes.items[sample->node_id];
        return 0;
}

static int compare_lines(const void *left, const void *right)
{
        const struct source_line_row *a = left, *b = right;
        return COMPARE(a->file_id, b->file_id) ?: COMPARE(a->line, b->line);
}

void merged_stacks_conclude(struct row_pool *pool)
{
        if (row_pool_count(pool, TABLE_SOURCE_LINES))
                qsort(row_pool_row(pool, TABLE_SOURCE_LINES, source_line_row, 1),
                      row_pool_count(pool, TABLE_SOURCE_LINES), sizeof(struct source_line_row),
                      compare_lines);
}

void merged_stacks_free(struct merged_stacks *stacks)
{
        hashmap_free(&stacks->nodes);
        hashmap_free(&stacks->source_lines);
        interner_free(&stacks->disk_keys);
        vector_free(&stacks->on_disk);
}
