#include "client/output/export/diff_flamegraph.h"

#include <assert.h>

#include "client/output/export/export.h"

int diff_flamegraph_write(const struct diff *diff, FILE *file, struct error *err)
{
        struct profile before = *diff->profiles[BEFORE];
        _cleanup_vector_ string_vector notes = { 0 };
        bool is_scaled = diff->before_scale != 1;

        /* The first note of a scaled diff gives the scale. */
        assert(!is_scaled || diff->notes.count > 0);
        if (vector_append(&notes, before.trust.notes.items, before.trust.notes.count) < 0 ||
            (is_scaled && vector_push(&notes, diff->notes.items[0]) < 0))
                return -ENOMEM;

        before.trust.notes = notes;
        before.seconds_per_weight *= diff->before_scale;

        /* A flame graph can scale only seconds, so other events are compared as shares. */
        bool normalize = diff->is_normalized || (diff->unit == DIFF_EVENTS && is_scaled);
        return export_differential_flamegraph(&before, diff->profiles[AFTER], normalize, file, err);
}
