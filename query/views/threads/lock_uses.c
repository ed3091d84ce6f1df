#include "query/views/threads/lock_uses.h"

#include <assert.h>

static int add_track(const struct timeline *timeline, const struct thread_track *track,
                     struct hashmap *positions, lock_use_vector *out)
{
        uint64_t period_ns = thread_track_period_ns(track);

        vector_foreach(sample, &track->samples) {
                const struct stack_role *role = timeline_sample_role(timeline, sample);
                if (role->awaited != AWAITS_LOCK || !role->site)
                        continue;

                const struct location_row *site =
                        &timeline->profile->session->locations.items[role->site - 1];
                size_t position = hashmap_get(positions, site->function_id) ?: out->count + 1;
                if (vector_extend_to(out, position) < 0 ||
                    hashmap_put(positions, site->function_id, position) < 0)
                        return -ENOMEM;

                struct lock_use *use = &out->items[position - 1];
                if (!use->site || (site->line && site->line < use->site->line))
                        use->site = site;
                use->function_id = site->function_id;
                use->cpu_ns += sample->count * period_ns;
                use->thread_count += use->last_track_id != track->row.id;
                use->last_track_id = track->row.id;
        }
        return 0;
}

int lock_uses_find(const struct timeline *timeline, lock_use_vector *out)
{
        _cleanup_(hashmap_free) struct hashmap positions = { 0 };

        assert(out->count == 0);

        vector_foreach(id, &timeline->order) {
                int r = add_track(timeline, &timeline->tracks.items[*id], &positions, out);
                if (r < 0)
                        return r;
        }
        return 0;
}
