#include "query/views/memory_use.h"

#include <assert.h>

#include "lib/base/interner.h"
#include "query/profile/own_code.h"

struct builder {
        struct memory_use *use;
        struct own_code own;
        struct interner lines;
};

static void builder_free(struct builder *builder)
{
        own_code_free(&builder->own);
        interner_free(&builder->lines);
}

void memory_use_free(struct memory_use *use)
{
        vector_free(&use->timeline);
        vector_free(&use->lines);
}

static const struct memory_kind *default_kind(const struct session *session)
{
        if (memory_kind_has_samples(&heap_memory, session))
                return &heap_memory;
        return memory_kind_is_recorded(&page_memory, session) ? &page_memory : &heap_memory;
}

int memory_use_choose(const struct session *session, struct measure_request *request,
                      struct error *err)
{
        const char *asked = request->name ?: request->event;
        const struct memory_kind *kind = asked ? memory_kind_of_name(asked) : default_kind(session);

        if (!kind) {
                error_format(err, 0, "'%s' is not a measure of memory", asked);
                return error_remedy(err, -EINVAL,
                                    "--measure resident chooses the pages, and --measure "
                                    "allocated the heap.");
        }

        for (enum memory_role role = 0; role < MEMORY_ROLE_COUNT; role++)
                if (memory_kind_event(kind, session, role)) {
                        *request = (struct measure_request){ .name = kind->measures[role].name };
                        return 0;
                }

        /* The profile says what is missing. */
        if (asked)
                return 0;

        error_format(err, 0, "%s",
                     session->origin.inputs > 1 ? "these sessions share no measure of memory"
                                                : "this session has no measure of memory");
        return error_remedy(err, -ENODATA,
                            "Record with --memory for the resident pages of any target, or with "
                            "--heap for the allocations and leaks of a command.");
}

static int find_line(struct builder *builder, const struct profile *profile, uint32_t call,
                     uint32_t *index)
{
        const struct location_row *own =
                own_code_nearest_to_call(&builder->own, profile->session, &profile->calls, call);
        struct memory_line line = { .location = own ?: profile_location_or_none(profile, call),
                                    .is_own = own };
        uint32_t key[] = { line.location->function_id, line.location->file_id,
                           line.location->line };

        int r = interner_add(&builder->lines, key, sizeof(key), index);
        if (r <= 0)
                return r;

        return vector_push(&builder->use->lines, line);
}

static int add_profile(struct builder *builder, const struct profile *profile,
                       enum memory_role role)
{
        struct memory_use *use = builder->use;
        _cleanup_vector_ u32_vector line_of_call = { 0 }; /* plus one */

        use->totals[role] = (struct memory_total){ .is_measured = true,
                                                   .measure = profile->measure,
                                                   .whole = profile->whole,
                                                   .moment_ns = profile->moment_ns };
        if (vector_extend_to(&line_of_call, profile->calls.count) < 0)
                return -ENOMEM;

        vector_foreach(sample, &profile->samples) {
                uint32_t *position = &line_of_call.items[sample->node_id], index;
                if (sample->event_id != profile->measure.event_id)
                        continue;

                if (!*position) {
                        if (find_line(builder, profile, sample->node_id, &index) < 0)
                                return -ENOMEM;
                        *position = index + 1;
                }
                profile_add_sample(profile, &use->lines.items[*position - 1].costs[role], sample);
        }
        return 0;
}

static int add_role(struct builder *builder, enum memory_role role, struct error *err)
{
        const struct profile *given = builder->use->profile;
        uint32_t event_id = memory_kind_event(given->measure.memory, given->session, role);
        _cleanup_(profile_freep) struct profile *other = NULL;
        struct filter filter = *given->filter;
        if (!event_id)
                return 0;

        if (event_id != given->measure.event_id) {
                filter.measure = (struct measure_request){
                        .event = given->session->events.items[event_id].name,
                };

                int r = profile_new(given->session, &filter, &other, err);
                if (r < 0)
                        return r;
        }
        return add_profile(builder, other ?: given, role) < 0 ? error_no_memory(err) : 0;
}

static int compare_lines(const void *left, const void *right)
{
        const struct memory_line *a = left, *b = right;

        for (enum memory_role role = 0; role < MEMORY_ROLE_COUNT; role++)
                if (a->costs[role].weight != b->costs[role].weight)
                        return COMPARE(b->costs[role].weight, a->costs[role].weight);
        return COMPARE(a->location->function_id, b->location->function_id)
                       ?: COMPARE(a->location->line, b->location->line);
}

int memory_use_build(const struct profile *profile, struct memory_use *out, struct error *err)
{
        _cleanup_(builder_free) struct builder builder = { .use = out };

        assert(profile->measure.memory);

        out->profile = profile;
        if (own_code_find(profile->session, profile->filter, &builder.own) < 0 ||
            level_list_moments(&profile->changes, &out->timeline) < 0)
                return error_no_memory(err);

        for (enum memory_role role = 0; role < MEMORY_ROLE_COUNT; role++) {
                int r = add_role(&builder, role, err);
                if (r < 0)
                        return r;
        }

        vector_sort(&out->lines, compare_lines);
        return 0;
}

struct ranking {
        const struct memory_line *lines;
        enum memory_role role;
};

static int compare_ranks(const void *left, const void *right, void *context)
{
        const struct ranking *ranking = context;
        uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

        return COMPARE(ranking->lines[b].costs[ranking->role].weight,
                       ranking->lines[a].costs[ranking->role].weight)
                       ?: COMPARE(a, b);
}

int memory_use_rank(const struct memory_use *use, enum memory_role role, u32_vector *out)
{
        for (uint32_t i = 0; i < use->lines.count; i++)
                if (use->lines.items[i].costs[role].weight && vector_push(out, i) < 0)
                        return -ENOMEM;

        if (out->count > 1)
                qsort_r(out->items, out->count, sizeof(*out->items), compare_ranks,
                        &(struct ranking){ .lines = use->lines.items, .role = role });
        return 0;
}

int memory_use_shorten(struct memory_use *use, size_t limit)
{
        _cleanup_vector_ byte_vector is_kept = { 0 };
        size_t kept = 0;

        if (vector_extend_to(&is_kept, use->lines.count) < 0)
                return -ENOMEM;

        for (enum memory_role role = 0; role < MEMORY_ROLE_COUNT; role++) {
                _cleanup_vector_ u32_vector ranked = { 0 };
                if (memory_use_rank(use, role, &ranked) < 0)
                        return -ENOMEM;

                for (size_t i = 0; i < MIN(ranked.count, limit); i++)
                        is_kept.items[ranked.items[i]] = true;
        }

        for (size_t i = 0; i < is_kept.count; i++)
                if (is_kept.items[i])
                        use->lines.items[kept++] = use->lines.items[i];
        use->lines.count = kept;
        return 0;
}

struct level_moment memory_use_highest(const struct memory_use *use, uint64_t from_ns,
                                       uint64_t until_ns)
{
        const level_moment_vector *timeline = &use->timeline;
        struct level_moment highest = { .time_ns = from_ns };
        size_t earlier = vector_count_up_to(timeline, time_ns, from_ns);

        for (size_t i = earlier - MIN(earlier, 1);
             i < timeline->count && timeline->items[i].time_ns < until_ns; i++) {
                highest.weight = MAX(highest.weight, timeline->items[i].weight);
                highest.shown_weight = MAX(highest.shown_weight, timeline->items[i].shown_weight);
        }
        return highest;
}
