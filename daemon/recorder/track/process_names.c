#include "daemon/recorder/track/process_names.h"

#include <string.h>

#include "lib/base/vector.h"

int process_names_add(struct process_names_table *table, uint64_t id, const char *leader_name,
                      const char *title, uint64_t time_ns)
{
        struct process_names *names = hashmap_get_pointer(&table->by_id, id);

        if (!names) {
                names = calloc(1, sizeof(*names) + strlen(leader_name) + 1 + strlen(title) + 1);
                if (!names || hashmap_put_pointer(&table->by_id, id, names) < 0) {
                        free(names);
                        return -ENOMEM;
                }

                char *after_name = stpcpy(names->leader_name, leader_name) + 1;
                names->title = memcpy(after_name, title, strlen(title) + 1);
        }

        names->used_ns = MAX(names->used_ns, time_ns);
        table->latest = names;
        return 0;
}

const struct process_names *process_names_find(struct process_names_table *table, uint64_t id,
                                               uint64_t time_ns)
{
        if (!id)
                return NULL;

        struct process_names *names = hashmap_get_pointer(&table->by_id, id);
        if (!names)
                return table->latest;

        names->used_ns = MAX(names->used_ns, time_ns);
        return names;
}

int process_names_prune(struct process_names_table *table, uint64_t time_ns)
{
        _cleanup_vector_ u64_vector unused = { 0 };

        if (table->by_id.count < 2)
                return 0;

        hashmap_foreach(entry, &table->by_id) {
                const struct process_names *names = hashmap_pointer(entry);
                if (names != table->latest && names->used_ns < time_ns &&
                    vector_push(&unused, entry->key) < 0)
                        return -ENOMEM;
        }

        vector_foreach(id, &unused) {
                free(hashmap_get_pointer(&table->by_id, *id));
                hashmap_remove(&table->by_id, *id);
        }
        return 0;
}

void process_names_free(struct process_names_table *table)
{
        hashmap_foreach(entry, &table->by_id)
                free(hashmap_pointer(entry));
        hashmap_free(&table->by_id);
        table->latest = NULL;
}
