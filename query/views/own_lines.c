#include "query/views/own_lines.h"

enum {
        MOST_ROWS = 5,
        LEAST_ROW_PCT = 1,
};

struct builder {
        const struct own_code *own;
        u32_vector own_calls; /* by call: the nearest that is the user's, or CALL_ROOT */

        /* A shallow copy that owns only its samples, which end at those calls. That saves reading
         * the session a second time. */
        struct profile folded;
        struct cost self;
        struct cost called;
        struct cost measuring;
};

static void builder_free(struct builder *builder)
{
        vector_free(&builder->own_calls);
        vector_free(&builder->folded.samples);
}

void own_lines_free(struct own_lines *lines)
{
        own_code_free(&lines->code);
        vector_free(&lines->rows);
}

static int fold_samples(struct builder *builder, const struct profile *profile)
{
        if (vector_extend_to(&builder->own_calls, profile->calls.count) < 0)
                return -ENOMEM;

        uint32_t *own_calls = builder->own_calls.items;
        for (uint32_t call = CALL_TRUNCATED + 1; call < profile->calls.count; call++) {
                const struct call *step = &profile->calls.items[call];

                own_calls[call] =
                        own_code_has(builder->own, step->location) ? call : own_calls[step->caller];
        }

        vector_foreach(sample, &profile->samples) {
                uint32_t leaf = profile->calls.items[sample->node_id].location;
                if (own_code_owner(builder->own, leaf) == OWNER_HOTLINE) {
                        profile_add_sample(profile, &builder->measuring, sample);
                        continue;
                }

                struct sample_row moved = *sample;
                moved.node_id = own_calls[sample->node_id];
                if (!call_is_step(moved.node_id))
                        continue;

                profile_add_sample(profile,
                                   moved.node_id == sample->node_id ? &builder->self
                                                                    : &builder->called,
                                   sample);
                if (vector_push(&builder->folded.samples, moved) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int own_lines_build(const struct profile *profile, struct own_lines *out)
{
        _cleanup_(builder_free) struct builder builder = { .own = &out->code, .folded = *profile };

        builder.folded.samples = (__typeof__(profile->samples)){ 0 };
        if (own_code_find(profile->session, profile->filter, &out->code) < 0)
                return -ENOMEM;
        if (out->code.is_empty || out->code.stand_in)
                return 0;
        if (fold_samples(&builder, profile) < 0)
                return -ENOMEM;

        out->elsewhere_pct = profile_percent(profile, &profile->shown) -
                             profile_percent(profile, &builder.self) -
                             profile_percent(profile, &builder.measuring);
        if (!(out->elsewhere_pct > OWN_LINES_ELSEWHERE_PCT) ||
            profile_percent(profile, &builder.called) < OWN_LINES_CALLED_PCT)
                return 0;

        if (report_build(&builder.folded, BY_LINE, ORDER_BY_SELF, &out->rows) < 0)
                return -ENOMEM;

        const struct tally_row *rows = out->rows.items;
        size_t count = 1;
        while (count < MIN(out->rows.count, MOST_ROWS) &&
               profile_percent(profile, &rows[count].self) >= LEAST_ROW_PCT)
                count++;
        out->rows.count = count;
        out->by = profile->session->locations.items[rows[0].location].line ? BY_LINE : BY_FUNCTION;
        return 0;
}
