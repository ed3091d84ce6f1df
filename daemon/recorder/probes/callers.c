#include "daemon/recorder/probes/callers.h"

struct reading {
        struct callers *callers;
        const struct caller_context *context;
        struct known_keys known; /* those that are still in the map */
};

static void known_keys_free(struct known_keys *known)
{
        interner_free(&known->keys);
        vector_free(&known->edges);
}

void callers_free(struct callers *callers)
{
        interner_free(&callers->edge_keys);
        vector_free(&callers->edges);
        known_keys_free(&callers->known);
}

/* Returns 0 if the caller is in no file, and 1 with its edge. */
static int find_edge(struct reading *reading, const struct call_key *key, uint64_t time_ns,
                     uint32_t *edge)
{
        const struct caller_context *context = reading->context;
        struct callers *callers = reading->callers;
        struct process *process;
        uint32_t index;

        if (interner_find(&callers->known.keys, key, sizeof(*key), &index)) {
                *edge = callers->known.edges.items[index];
                return 1;
        }

        const struct probed_binary *callee =
                hashmap_get_pointer(context->binary_of_probe, key->entry);
        int r = tracker_find(context->tracker, key->pid, time_ns, &process);
        const struct mapping *mapping =
                r == 0 ? address_space_find(&process->space, key->return_address - 1, time_ns)
                       : NULL;
        if (!callee || !mapping || !mapping->binary)
                return r;

        struct call_count_row row = { .source_id = context->sink->source_id };
        r = frames_at_offset(context->sink->frames, callee->binary,
                             probed_binary_function_offset(callee, key->entry), &row.frame_id)
                    ?: frames_at_offset(context->sink->frames, mapping->binary,
                                        mapping_file_offset(mapping, key->return_address - 1),
                                        &row.caller_frame_id);
        if (r < 0 || vector_reserve(&callers->edges, 1) < 0)
                return -ENOMEM;

        uint32_t frames[] = { row.frame_id, row.caller_frame_id };
        r = interner_add(&callers->edge_keys, frames, sizeof(frames), edge);
        if (r > 0)
                callers->edges.items[callers->edges.count++] = (struct caller_edge){ row };
        return r < 0 ? r : 1;
}

static int take_entry(void *opaque, const struct call_key *key, const struct call_count *count)
{
        struct reading *reading = opaque;
        bool is_final = !hashmap_get(reading->context->probed_pids, key->pid);
        uint32_t edge = 0, index;

        int r = find_edge(reading, key, count->first_ns, &edge);
        if (r <= 0)
                return r ?: is_final;

        if (is_final) {
                reading->callers->edges.items[edge].settled += count->calls;
                return 1;
        }

        r = interner_add(&reading->known.keys, key, sizeof(*key), &index);
        if (r <= 0)
                return r;
        reading->callers->edges.items[edge].running += count->calls;
        return vector_push(&reading->known.edges, edge);
}

int callers_store(struct callers *callers, const struct caller_context *context)
{
        struct reading reading = { callers, context };

        int r = uprobes_read_calls(context->uprobes, take_entry, &reading);
        known_keys_free(&callers->known);
        callers->known = reading.known;

        vector_foreach(edge, &callers->edges) {
                uint64_t calls = MAX(edge->settled + edge->running, 0);

                edge->running = 0;
                if (r == 0 && calls != edge->row.calls) {
                        edge->row.calls = calls;
                        session_writer_put(context->sink->writer, TABLE_CALL_COUNTS, &edge->row);
                }
        }
        return r;
}
