#include "query/views/diff/module_pairs.h"

#include "lib/base/interner.h"
#include "lib/base/text.h"

struct pairing {
        const struct session *sessions[SIDE_COUNT];
        struct module_pairs *pairs;
};

static const struct binary_row *binary_of(const struct pairing *pairing, enum side side,
                                          uint32_t id)
{
        return pairing->sessions[side]->modules.items[id].binary;
}

static bool is_same_build(const struct binary_row *a, const struct binary_row *b)
{
        if (a->build_id && b->build_id)
                return text_equal(a->build_id, b->build_id);
        return !a->build_id && !b->build_id && a->size != NOT_MEASURED && a->size == b->size &&
               a->modified_ns == b->modified_ns;
}

static int number_by_name(struct pairing *pairing)
{
        _cleanup_(interner_free) struct interner names = { 0 };

        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                if (vector_extend_to(&pairing->pairs->sides[side],
                                     pairing->sessions[side]->modules.count) < 0)
                        return -ENOMEM;
                for (uint32_t id = 1; id < pairing->pairs->sides[side].count; id++) {
                        struct module_match *match = &pairing->pairs->sides[side].items[id];
                        match->name = binary_of(pairing, side, id)->name;
                        if (interner_add_string(&names, match->name, &match->family) < 0)
                                return -ENOMEM;
                }
        }
        return 0;
}

static void mark_families(struct pairing *pairing)
{
        struct module_pairs *pairs = pairing->pairs;

        for (uint32_t early = 1; early < pairs->sides[BEFORE].count; early++)
                for (uint32_t late = 1; late < pairs->sides[AFTER].count; late++) {
                        struct module_match *a = &pairs->sides[BEFORE].items[early];
                        struct module_match *b = &pairs->sides[AFTER].items[late];
                        if (a->family != b->family)
                                continue;

                        a->name = b->name;
                        a->is_on_both_sides = b->is_on_both_sides = true;
                        if (is_same_build(binary_of(pairing, BEFORE, early),
                                          binary_of(pairing, AFTER, late)))
                                a->has_same_build = b->has_same_build = true;
                }
}

/* Whether a function's name is a sign of its module. A package is never renamed between two runs,
 * and every script has a `<module>` or a `<lambda>`. */
static bool is_telling(const struct session *session, uint32_t function_id)
{
        const struct function_row *function = &session->functions.items[function_id];
        const struct module *module = session_module(session, function_id);

        if (module->traits->is_script && (!module->binary->path || strchr(function->name, '<')))
                return false;
        return function->is_named;
}

/* Gathers, by module id, the names of the functions in the modules that have no partner yet. */
static int gather_names(const struct pairing *pairing, enum side side, struct interner *names)
{
        const struct session *session = pairing->sessions[side];

        for (uint32_t id = 1, index; id < session->functions.count; id++) {
                uint32_t module_id = session_module_id(session, id);
                if (is_telling(session, id) &&
                    !pairing->pairs->sides[side].items[module_id].is_on_both_sides &&
                    interner_add_string(&names[module_id], session->functions.items[id].name,
                                        &index) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* How many names two modules share, or 0 if that is under half of the smaller one's. */
static size_t likeness(const struct interner *a, const struct interner *b)
{
        size_t shared = 0;
        uint32_t index;

        vector_foreach(name, &a->keys)
                shared += interner_find(b, name->data, name->size, &index);
        return 2 * shared >= MIN(a->keys.count, b->keys.count) ? shared : 0;
}

static void pair_renamed(struct pairing *pairing, const struct interner *early_names,
                         const struct interner *late_names)
{
        struct module_pairs *pairs = pairing->pairs;

        for (uint32_t early = 1; early < pairs->sides[BEFORE].count; early++) {
                struct module_match *match = &pairs->sides[BEFORE].items[early], *best = NULL;
                size_t best_likeness = 0;

                for (uint32_t late = 1;
                     late < pairs->sides[AFTER].count && !match->is_on_both_sides; late++) {
                        if (pairs->sides[AFTER].items[late].is_on_both_sides)
                                continue;

                        size_t score = is_same_build(binary_of(pairing, BEFORE, early),
                                                     binary_of(pairing, AFTER, late))
                                               ? SIZE_MAX
                                               : likeness(&early_names[early], &late_names[late]);
                        if (score > best_likeness) {
                                best_likeness = score;
                                best = &pairs->sides[AFTER].items[late];
                        }
                }
                if (best) {
                        match->family = best->family;
                        best->is_on_both_sides = true;
                }
        }
}

static int pair_by_functions(struct pairing *pairing, struct interner *early_names,
                             struct interner *late_names)
{
        int r = gather_names(pairing, BEFORE, early_names);
        if (r < 0)
                return r;

        r = gather_names(pairing, AFTER, late_names);
        if (r < 0)
                return r;

        pair_renamed(pairing, early_names, late_names);
        mark_families(pairing);
        return 0;
}

int module_pairs_find(const struct session *before, const struct session *after,
                      struct module_pairs *out)
{
        struct pairing pairing = { { before, after }, out };
        _cleanup_vector_ VECTOR(struct interner) names = { 0 };
        if (number_by_name(&pairing) < 0 ||
            vector_extend_to(&names, before->modules.count + after->modules.count) < 0)
                return -ENOMEM;
        mark_families(&pairing);

        struct interner *late_names = names.items + before->modules.count;
        int r = pair_by_functions(&pairing, names.items, late_names);
        vector_foreach(interner, &names)
                interner_free(interner);
        return r;
}

void module_pairs_free(struct module_pairs *pairs)
{
        vector_free(&pairs->sides[BEFORE]);
        vector_free(&pairs->sides[AFTER]);
}
