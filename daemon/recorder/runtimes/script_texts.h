/* The names, paths and line tables that BPF has read from interpreters, by their ids. BPF sends
 * each once. To keep the table small, BPF is now and then made to start again with new ids, and the
 * texts before the last such edition are dropped. A zeroed table is empty. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/hashmap.h"
#include "lib/store/rows.h"

struct text_edition {
        struct hashmap by_id;
        struct hashmap bytes_by_pid;
        struct arena arena;
        size_t bytes;
};

struct script_texts {
        struct text_edition current;
        struct text_edition previous;
};

/* A process that has used up its share of an edition loses the text. */
int script_texts_add(struct script_texts *texts, uint32_t pid, uint64_t id, struct blob text);

/* A NUL follows the text. `data` is NULL if there is none with this id. */
struct blob script_texts_find(const struct script_texts *texts, uint64_t id);

/* Returns true if the edition was full, and a new one has begun. Every sample from before the last
 * call must have been taken. */
bool script_texts_renew(struct script_texts *texts);

void script_texts_free(struct script_texts *texts);
