#include "daemon/recorder/runtimes/script_texts.h"

enum {
        FULL_EDITION = 4 << 20,
        MOST_OF_PROCESS = 4 << 20,
        MOST_OF_EDITION = 24 << 20,
        ENTRY_OVERHEAD = 64,
};

int script_texts_add(struct script_texts *texts, uint32_t pid, uint64_t id, struct blob text)
{
        struct text_edition *edition = &texts->current;
        uint64_t of_process = hashmap_get(&edition->bytes_by_pid, pid);
        if (hashmap_get(&edition->by_id, id) || of_process > MOST_OF_PROCESS ||
            edition->bytes > MOST_OF_EDITION)
                return 0;

        struct blob *copy = arena_alloc(&edition->arena, sizeof(*copy));
        if (!copy)
                return -ENOMEM;

        *copy = (struct blob){ arena_copy(&edition->arena, text.data, text.size), text.size };
        edition->bytes += text.size + ENTRY_OVERHEAD;
        if (!copy->data ||
            hashmap_put(&edition->bytes_by_pid, pid, of_process + text.size + ENTRY_OVERHEAD) < 0)
                return -ENOMEM;
        return hashmap_put_pointer(&edition->by_id, id, copy);
}

struct blob script_texts_find(const struct script_texts *texts, uint64_t id)
{
        const struct blob *text = hashmap_get_pointer(&texts->current.by_id, id);

        if (!text)
                text = hashmap_get_pointer(&texts->previous.by_id, id);
        return text ? *text : (struct blob){ 0 };
}

static void edition_free(struct text_edition *edition)
{
        hashmap_free(&edition->by_id);
        hashmap_free(&edition->bytes_by_pid);
        arena_free(&edition->arena);
}

bool script_texts_renew(struct script_texts *texts)
{
        if (texts->current.bytes < FULL_EDITION)
                return false;

        edition_free(&texts->previous);
        texts->previous = texts->current;
        texts->current = (struct text_edition){ 0 };
        return true;
}

void script_texts_free(struct script_texts *texts)
{
        edition_free(&texts->current);
        edition_free(&texts->previous);
}
