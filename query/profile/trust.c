#include "query/profile/trust.h"

#include <assert.h>
#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/naming/debug_package.h"
#include "lib/naming/installed.h"
#include "lib/store/pending.h"
#include "query/profile/own_code.h"

enum {
        HOT_MODULE_PCT = 10,
        NOTABLE_MODULE_PCT = 1,
        MOST_REPLACEMENT_NOTES = 3,
        MOST_NAMES_IN_NOTE = 3,
        LONGEST_NAME_LIST = 200
};

int trust_begin(struct trust *trust, const struct session *session)
{
        if (vector_extend_to(&trust->by_truncation, session->truncations.count) < 0 ||
            vector_extend_to(&trust->by_module, session->modules.count) < 0)
                return -ENOMEM;
        return 0;
}

void trust_count(struct trust *trust, const struct session *session,
                 const struct filtered_node *stack, struct sample_sum sum)
{
        uint64_t samples = sum.samples;
        uint32_t function_id =
                session->locations.items[session->first_location.items[stack->own_frame_id]]
                        .function_id;

        assert(trust->by_module.count == session->modules.count);

        trust->samples += samples;
        trust->weight += sum.weight;
        trust->whole_weight += stack->truncation_id ? 0 : sum.weight;
        trust->named_weight += session->functions.items[function_id].is_named ? sum.weight : 0;
        trust->folded += session->functions.items[function_id].is_folded ? samples : 0;
        trust->scripts_missed += stack->misses_scripts ? samples : 0;
        trust->by_truncation.items[stack->truncation_id] += samples;
        trust->by_module.items[session_module_id(session, function_id)] += samples;
}

static double percent(const struct trust *trust, uint64_t samples)
{
        return trust->samples ? 100.0 * (double)samples / (double)trust->samples : NAN;
}

static double percent_of_weight(const struct trust *trust, uint64_t weight)
{
        return trust->weight ? 100.0 * (double)weight / (double)trust->weight : NAN;
}

/* `text` is NULL if there was no memory to format it. */
static int add_note(struct trust *trust, const char *text)
{
        return text ? vector_push(&trust->notes, text) : -ENOMEM;
}

static bool has_pending_function(const struct session *session, size_t module_id)
{
        for (uint32_t id = 1; id < session->functions.count; id++)
                if (function_is_pending(&session->functions.items[id]) &&
                    session_module_id(session, id) == module_id)
                        return true;
        return false;
}

/* A live session nearly always has some frames that are too new for a name, so there only lines
 * that are late get a note. */
static int note_pending(struct trust *trust, const struct session *session, size_t module_id,
                        double share)
{
        const struct module *module = &session->modules.items[module_id];
        bool is_live = session_is_live(session);

        if (!(share >= NOTABLE_MODULE_PCT) || !module->traits->is_file)
                return 0;
        if (!binary_is_pending(module->binary) &&
            (is_live || !has_pending_function(session, module_id)))
                return 0;

        return add_note(trust,
                        arena_printf(&trust->arena, "%s (%.0f%% of the samples): %s", module->label,
                                     share,
                                     is_live ? "its lines and inlined functions are pending, "
                                               "while its debug information is read"
                                             : "some names or lines were still pending; "
                                               "`hotline symbolize` adds them"));
}

static bool lacks_debug_information(const struct module *module)
{
        const struct binary_row *binary = module->binary;

        return module->traits->is_file && binary->detail && !text_equal(binary->detail, "lines") &&
               !binary_is_pending(binary);
}

/* `package` is NULL if it is not known. */
static const char *ask_for_debug_information(struct trust *trust, const struct module *module,
                                             double share, const char *package)
{
        return arena_printf(&trust->arena,
                            "%s (%.0f%% of the samples) has no debug information; install %s and "
                            "run `hotline symbolize`%s",
                            module->label, share, package ?: "its debug package",
                            package ? "" : ", or build it with -g");
}

static int note_module(struct trust *trust, const struct module *module, double share)
{
        const struct binary_row *binary = module->binary;

        if (binary->problem && share >= NOTABLE_MODULE_PCT)
                return add_note(trust, arena_printf(&trust->arena, "%s (%.0f%% of the samples): %s",
                                                    module->label, share, binary->problem));
        if (!(share >= HOT_MODULE_PCT))
                return 0;

        const char *text;
        if (module->traits->is_generated && !binary->detail)
                text = arena_printf(
                        &trust->arena,
                        "generated code (%.0f%% of the samples) has no names; have the "
                        "runtime write /tmp/perf-PID.map, as `node --perf-basic-prof` does",
                        share);
        else if (lacks_debug_information(module))
                text = ask_for_debug_information(trust, module, share, /* package= */ NULL);
        else
                return 0;

        return add_note(trust, text);
}

/* For a kind of code that took some time, and has not one line. */
static int note_missing_lines(struct trust *trust, const struct session *session,
                              const struct binary_traits *traits)
{
        uint64_t samples = 0;
        if (!traits->advice_on_lines)
                return 0;

        for (size_t id = 1; id < session->modules.count; id++)
                if (session->modules.items[id].traits == traits)
                        samples += trust->by_module.items[id];
        if (!(percent(trust, samples) >= NOTABLE_MODULE_PCT))
                return 0;

        vector_foreach(location, &session->locations)
                if (location->line &&
                    session_module(session, location->function_id)->traits == traits)
                        return 0;
        return add_note(trust, traits->advice_on_lines);
}

static int note_folding(struct trust *trust)
{
        double share = percent(trust, trust->folded);
        if (!(share >= NOTABLE_MODULE_PCT))
                return 0;

        return add_note(trust, arena_printf(&trust->arena,
                                            "rows named `f | g` (%.0f%% of the samples) are of "
                                            "identical functions that the compiler "
                                            "or the linker folded into one, so any of them may "
                                            "have run; build with -fno-ipa-icf, "
                                            "and link without --icf",
                                            share));
}

/* Two containers can each have their own file at one path. */
static bool have_one_place(const struct binary_row *a, const struct binary_row *b)
{
        return a->path && text_equal(a->path, b->path) &&
               (a->root_id == b->root_id || !a->root_id || !b->root_id);
}

/* The build that was at the module's path before it, or NULL. */
static const struct binary_row *find_replaced(const struct session *session, size_t module_id)
{
        const struct module *module = &session->modules.items[module_id];
        bool has_unique_name = module->label == module->binary->name;

        if (!module->binary->path || has_unique_name)
                return NULL;

        for (size_t id = module_id - 1; id > 0; id--) {
                const struct binary_row *other = session->modules.items[id].binary;

                if (have_one_place(other, module->binary) &&
                    other->loaded_ns < module->binary->loaded_ns)
                        return other;
        }
        return NULL;
}

static int note_replacements(struct trust *trust, const struct session *session)
{
        size_t count = 0;

        for (size_t id = 2; id < session->modules.count && count < MOST_REPLACEMENT_NOTES; id++) {
                const struct binary_row *replaced = find_replaced(session, id);
                if (!replaced)
                        continue;

                double loaded_s = (double)session->modules.items[id].binary->loaded_ns / NS_PER_S;
                const char *text = arena_printf(&trust->arena,
                                                "%s was replaced at %.1f s; both builds are shown",
                                                replaced->name, loaded_s);
                if (add_note(trust, text) < 0)
                        return -ENOMEM;
                count++;
        }
        return 0;
}

enum count_flaw {
        FLAW_PROBED_IN_PART,
        FLAW_PATCHED_IN_PART,
        FLAW_CALLED_BACK,
        FLAW_INLINED,
        FLAW_COUNT
};

static bool has_flaw(const struct counts *counts, const struct function_count *count,
                     enum count_flaw flaw)
{
        if (flaw == FLAW_INLINED)
                return count->omits_inlined;
        if (!count->is_partial)
                return false;
        if (counts_source_is(counts, count->calls_source, "gmon"))
                return flaw == FLAW_CALLED_BACK;
        if (counts_source_is(counts, count->calls_source, "patches"))
                return flaw == FLAW_PATCHED_IN_PART;
        return flaw == FLAW_PROBED_IN_PART;
}

/* Names the first few functions whose counts have a flaw. */
static int note_counts(struct trust *trust, const struct session *session, enum count_flaw flaw)
{
        static const char *const texts[] = {
                [FLAW_PROBED_IN_PART] =
                        "are partial (≥): probes were in place for only part of the run",
                [FLAW_PATCHED_IN_PART] = "are partial (≥): patches saw only some of the calls",
                [FLAW_CALLED_BACK] = "are partial (≥): gmon.out lacks calls from code that was "
                                     "built without -pg",
                [FLAW_INLINED] = "cover only out-of-line calls (≥): there are inlined copies too",
        };
        const char *names = "";
        size_t found = 0;

        for (size_t id = 1; id < session->counts.functions.count && names; id++) {
                const struct function_count *count = &session->counts.functions.items[id];
                if (has_flaw(&session->counts, count, flaw) && found++ < MOST_NAMES_IN_NOTE)
                        names = arena_printf(&trust->arena, "%s%s%.80s", names,
                                             names[0] ? ", " : "",
                                             short_names_find(&session->short_names,
                                                              session->functions.items[id].name));
        }
        if (names && found > MOST_NAMES_IN_NOTE)
                names = arena_printf(&trust->arena, "%s and %zu more", names,
                                     found - MOST_NAMES_IN_NOTE);
        if (!names)
                return -ENOMEM;
        if (!found)
                return 0;

        return add_note(trust,
                        arena_printf(&trust->arena, "the counts of %s %s", names, texts[flaw]));
}

static int note_count_sources(struct trust *trust, const struct session *session)
{
        const char *names = "";

        vector_foreach(source, &session->counts.sources)
                if (names && source->name && !strstr(names, source->name) &&
                    strlen(names) < LONGEST_NAME_LIST)
                        names = arena_printf(&trust->arena, "%s%s%.300s", names,
                                             names[0] ? ", " : "", source->name);

        if (!names)
                return -ENOMEM;
        if (!names[0])
                return 0;

        int r = add_note(trust,
                         arena_printf(&trust->arena, "counts are from another run: %s", names));
        if (r < 0)
                return r;

        if (!session->counts.shortfall)
                return 0;

        return add_note(trust, arena_printf(&trust->arena,
                                            "those counts have no time a call: this recording "
                                            "%s, so its samples are of only part of a run",
                                            session->counts.shortfall));
}

static int add_notes(struct trust *trust, const struct session *session)
{
        int r;

        if (text_equal(session->row.state, "interrupted")) {
                r = add_note(trust, "the recording was interrupted, and may lack its last 2 s");
                if (r < 0)
                        return r;
        }

        for (size_t id = 1; id < session->notes.count; id++) {
                r = add_note(trust, session->notes.items[id].text);
                if (r < 0)
                        return r;
        }

        r = note_count_sources(trust, session);
        if (r < 0)
                return r;

        for (enum count_flaw flaw = 0; flaw < FLAW_COUNT; flaw++) {
                r = note_counts(trust, session, flaw);
                if (r < 0)
                        return r;
        }

        r = note_folding(trust);
        if (r < 0)
                return r;

        r = note_replacements(trust, session);
        if (r < 0)
                return r;

        for (enum binary_kind kind = 0; kind < BINARY_KIND_COUNT; kind++) {
                r = note_missing_lines(trust, session, binary_traits(kind));
                if (r < 0)
                        return r;
        }

        for (size_t id = 1; id < session->modules.count; id++) {
                r = note_pending(trust, session, id, percent(trust, trust->by_module.items[id]));
                if (r < 0)
                        return r;

                r = note_module(trust, &session->modules.items[id],
                                percent(trust, trust->by_module.items[id]));
                if (r < 0)
                        return r;
        }
        return 0;
}

int trust_conclude(struct trust *trust, const struct session *session, uint32_t event_id)
{
        trust->lost = session->events.items[event_id].lost;
        trust->lost_scheduler_events =
                session->row.lost_switches == NOT_MEASURED ? 0 : session->row.lost_switches;
        trust->lost_mapping_records = session->row.lost_mapping_records;
        trust->complete_pct = text_equal(session->row.unwind, "none")
                                      ? NAN
                                      : percent_of_weight(trust, trust->whole_weight);
        trust->named_pct = percent_of_weight(trust, trust->named_weight);
        trust->slowdown = session->counts.probe_hits ? session->counts.slowdown : 0;
        for (uint32_t id = 1; id < session->counts.sources.count; id++)
                trust->is_patched |= counts_source_is(&session->counts, id, "patches");

        return add_notes(trust, session);
}

int trust_note_own_code(struct trust *trust, const struct session *session,
                        const struct filter *filter)
{
        _cleanup_(own_code_free) struct own_code own = { 0 };
        const char *note;

        if (!filter->is_mine || trust->samples == 0)
                return 0;
        if (own_code_find(session, filter, &own) < 0 ||
            own_code_explain(&own, &trust->arena, &note) < 0)
                return -ENOMEM;
        return note ? add_note(trust, note) : 0;
}

int trust_name_debug_packages(struct trust *trust, const struct session *session)
{
        for (size_t id = 1; id < session->modules.count; id++) {
                const struct module *module = &session->modules.items[id];
                double share = percent(trust, trust->by_module.items[id]);

                if (!(share >= HOT_MODULE_PCT) || !lacks_debug_information(module) ||
                    !installed_has_binary(module->binary->path ?: ""))
                        continue;

                _cleanup_free_ char *package = debug_package_find(module->binary);
                const char *vague =
                        ask_for_debug_information(trust, module, share, /* package= */ NULL);
                const char *precise = ask_for_debug_information(trust, module, share, package);
                if (!vague || !precise)
                        return -ENOMEM;

                vector_foreach(note, &trust->notes)
                        if (text_equal(*note, vague))
                                *note = precise;
        }
        return 0;
}

void trust_free(struct trust *trust)
{
        vector_free(&trust->by_truncation);
        vector_free(&trust->by_module);
        vector_free(&trust->notes);
        arena_free(&trust->arena);
}
