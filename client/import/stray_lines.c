#include "client/import/stray_lines.h"

/* An owner is an imported function's index plus one, or one of these. */
#define NO_OWNER 0
#define SEVERAL_OWNERS UINT32_MAX

static uint32_t join_owners(uint32_t a, uint32_t b)
{
        return a == NO_OWNER || b == NO_OWNER || a == b ? MAX(a, b) : SEVERAL_OWNERS;
}

/* Fills `owners`, by the session's file and line, from the frames of machine code. */
static int find_owners(const struct session *session, const struct matching *matching,
                       struct hashmap *owners)
{
        _cleanup_vector_ u32_vector owner_of_function = { 0 };
        if (vector_extend_to(&owner_of_function, session->functions.count) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < matching->function_ids.count; i++)
                owner_of_function.items[matching->function_ids.items[i]] = i + 1;

        vector_foreach(location, &session->locations) {
                uint64_t key = hashmap_pair(location->file_id, location->line);
                uint32_t owner = owner_of_function.items[location->function_id];

                if (location->file_id && owner &&
                    session->frames.items[location->frame_id].file_offset != NO_FILE_OFFSET &&
                    hashmap_put(owners, key, join_owners(hashmap_get(owners, key), owner)) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static uint32_t owner_of(const struct hashmap *owners, const struct matching *matching,
                         const struct imported_count *count)
{
        return hashmap_get(
                owners, hashmap_pair(matching->file_ids.items[count->key.file], count->key.line));
}

struct stray_file {
        uint32_t owner;      /* of all its lines together */
        bool is_shared_body; /* several functions have one of its lines */
};

int stray_lines_adopt(const struct session *session, const struct matching *matching,
                      struct imported *imported)
{
        _cleanup_(hashmap_free) struct hashmap owners = { 0 };
        _cleanup_vector_ VECTOR(struct stray_file) files = { 0 };
        struct imported_function *functions = imported->functions.items;

        if (imported->flaws[IMPORT_STRAY_LINES] == 0)
                return 0;
        if (find_owners(session, matching, &owners) < 0 ||
            vector_extend_to(&files, imported->files.count + 1) < 0)
                return -ENOMEM;

        vector_foreach(count, &imported->counts) {
                if (!functions[count->key.function].holds_stray_lines)
                        continue;

                struct stray_file *file = &files.items[count->key.file];
                uint32_t owner = owner_of(&owners, matching, count);

                file->owner = join_owners(file->owner, owner);
                file->is_shared_body |= owner == SEVERAL_OWNERS;
        }

        vector_foreach(count, &imported->counts) {
                const struct stray_file *file = &files.items[count->key.file];

                /* A shared body's count is a sum, even where only one function was sampled. */
                if (!functions[count->key.function].holds_stray_lines || file->is_shared_body)
                        continue;

                /* A line that the optimiser left no code of goes with the others of its file. */
                uint32_t owner = owner_of(&owners, matching, count) ?: file->owner;
                if (owner != NO_OWNER && owner != SEVERAL_OWNERS)
                        count->key.function = owner - 1;
        }
        return 0;
}
