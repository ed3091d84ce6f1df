#include "client/output/export/diff_flamegraph.h"

#include <assert.h>

#include "client/output/export/export.h"

int diff_flamegraph_write(const struct diff *diff, FILE *file, struct error *err)
{
        struct profile before = *diff->profiles[BEFORE];
        _cleanup_vector_ string_vector notes = { 0 };
        bool is_scaled = diff->comparison.before_scale != 1;

        /* The first note of a scaled diff gives the scale. */
        assert(!is_scaled || diff->notes.count > 0);
        if (vector_append(&notes, before.trust.notes.items, before.trust.notes.count) < 0 ||
            (is_scaled && vector_push(&notes, diff->notes.items[0]) < 0))
                return -ENOMEM;

        before.trust.notes = notes;

        struct comparison comparison = diff->comparison;
        comparison.profiles[BEFORE] = &before;
        return export_differential_flamegraph(&comparison, file, err);
}
