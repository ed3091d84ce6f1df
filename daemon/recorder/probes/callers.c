#include "daemon/recorder/probes/callers.h"

/* One pass over BPF's map of calls. */
struct map_pass {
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

/* Finds or adds the edge from the call at `call_offset` in `caller` to the function that has
 * `probe`. */
static int intern_edge(struct callers *callers, const struct count_sink *sink,
                       const struct probed_binary *callee, uint32_t probe, struct binary *caller,
                       uint64_t call_offset, uint32_t *edge)
{
        struct call_count_row row = { .source_id = sink->source_id };

        int r = frames_at_offset(sink->frames, callee->binary,
                                 probed_binary_function_offset(callee, probe), &row.frame_id);
        if (r < 0)
                return r;

        r = frames_at_offset(sink->frames, caller, call_offset, &row.caller_frame_id);
        if (r < 0)
                return r;

        if (vector_reserve(&callers->edges, 1) < 0)
                return -ENOMEM;

        uint32_t frames[] = { row.frame_id, row.caller_frame_id };
        r = interner_add(&callers->edge_keys, frames, sizeof(frames), edge);
        if (r < 0)
                return r;

        if (r > 0)
                callers->edges.items[callers->edges.count++] = (struct caller_edge){ .row = row };
        return 0;
}

/* Returns 0 if the caller is in no file, and 1 with its edge. */
static int find_edge(struct map_pass *pass, const struct call_key *key, uint64_t time_ns,
                     uint32_t *edge)
{
        const struct caller_context *context = pass->context;
        struct callers *callers = pass->callers;
        uint32_t index;

        if (interner_find(&callers->known.keys, key, sizeof(*key), &index)) {
                *edge = callers->known.edges.items[index];
                return 1;
        }

        struct process *process;
        int r = tracker_find(context->tracker, key->pid, time_ns, &process);
        if (r < 0)
                return r;

        uint64_t call_address = key->return_address - 1;
        const struct mapping *mapping = address_space_find(&process->space, call_address, time_ns);
        const struct probed_binary *callee =
                hashmap_get_pointer(context->binary_of_probe, key->entry);
        if (!callee || !mapping || !mapping->binary)
                return 0;

        r = intern_edge(callers, context->sink, callee, key->entry, mapping->binary,
                        mapping_file_offset(mapping, call_address), edge);
        if (r < 0)
                return r;

        return 1;
}

/* Returns 1 to have the entry removed from BPF's map, once its process is no longer probed. */
static int take_entry(void *opaque, const struct call_key *key, const struct call_count *count)
{
        struct map_pass *pass = opaque;
        bool is_final = !hashmap_get(pass->context->probed_pids, key->pid);
        uint32_t edge = 0, index;

        int r = find_edge(pass, key, count->first_ns, &edge);
        if (r < 0)
                return r;
        if (r == 0)
                return is_final;

        if (is_final) {
                pass->callers->edges.items[edge].settled += count->calls;
                return 1;
        }

        /* A key that comes twice in one pass counts once. */
        r = interner_add(&pass->known.keys, key, sizeof(*key), &index);
        if (r <= 0)
                return r;

        pass->callers->edges.items[edge].running += count->calls;
        return vector_push(&pass->known.edges, edge);
}

int callers_store(struct callers *callers, const struct caller_context *context)
{
        struct map_pass pass = { .callers = callers, .context = context };

        int r = uprobes_read_calls(context->uprobes, take_entry, &pass);
        known_keys_free(&callers->known);
        callers->known = pass.known;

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
