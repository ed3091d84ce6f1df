#include "client/output/text/heading.h"

#include "client/output/text/brief_notes.h"
#include "client/output/text/quickfix.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/profile/counted.h"
#include "query/profile/frame_matches.h"
#include "query/profile/note_ranks.h"
#include "query/profile/wall_time.h"
#include "query/views/function_names.h"
#include <stdarg.h>

static _printf_(2, 3) void append(struct trust_text *out, const char *format, ...)
{
        size_t used = strlen(out->text);
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(out->text + used, sizeof(out->text) - used, format, arguments);
        va_end(arguments);
}

/* A processor works on a stub and on a short function at once, and the samples go to the stub. */
static void append_counting(struct trust_text *out, double slowdown)
{
        const double mostly_short_calls = 1.5;

        if (slowdown >= mostly_short_calls)
                append(out,
                       "; counting: slowdown %.1fx or far less, since the row [call counting] "
                       "takes time from calls this short",
                       slowdown);
        else if (slowdown > 0)
                append(out, "; counting: slowdown %.2fx, in the row [call counting]", slowdown);
}

static void append_slowdown(struct trust_text *out, double slowdown)
{
        /* The figure is rather too low, and from `overwhelming` on it may be so many times over. */
        const double notable = 1.1, overwhelming = 5;

        if (slowdown >= overwhelming)
                append(out,
                       "; nearly all of the time is probes: slowdown %.0fx or more averaged over "
                       "the "
                       "run, times are distorted",
                       floor(slowdown));
        else if (slowdown >= notable)
                append(out,
                       "; probes: slowdown %.1fx or more averaged over the run, times are "
                       "distorted",
                       slowdown);
        else if (slowdown > 0)
                append(out,
                       "; probes: slowdown %.2fx averaged over the run, times are a little "
                       "distorted",
                       slowdown);
        else if (isnan(slowdown))
                append(out, "; probes: slowdown unknown, times are distorted");
}

/* "0 lost", or where more than samples are, "0 samples and 12 scheduler events lost". */
static void append_losses(struct trust_text *out, const struct trust *trust)
{
        append(out, ", %s", format_integer(trust->lost).text);
        if (trust->lost_scheduler_events || trust->lost_mapping_records)
                append(out, " samples");
        if (trust->lost_scheduler_events)
                append(out, "%s %s scheduler events", trust->lost_mapping_records ? "," : " and",
                       format_integer(trust->lost_scheduler_events).text);
        if (trust->lost_mapping_records)
                append(out, " and %s mapping records",
                       format_integer(trust->lost_mapping_records).text);
        append(out, " lost");
}

static void append_memory(struct trust_text *out, const struct trust *trust)
{
        if (trust->lost_frees)
                append(out, "; %s %s", format_integer(trust->lost_frees).text,
                       trust->lost_frees == 1 ? "lost free looks like a leak"
                                              : "lost frees look like leaks");
        if (isnan(trust->kernel_gap_pct))
                return;

        append(out, "; samples are %.1f%% %s the kernel's figure", fabs(trust->kernel_gap_pct),
               trust->kernel_gap_pct > 0 ? "above" : "below");
        if (trust->is_gap_by_chance)
                append(out, ", but only by %s",
                       format_scaled(fabs(trust->kernel_gap_bytes), "B").text);
}

struct trust_text heading_trust(const struct trust *trust)
{
        struct trust_text out = { 0 };

        if (trust->samples == 0)
                append(&out, "no stacks");
        else if (isnan(trust->named_pct))
                append(&out, "stacks not read");
        else if (isnan(trust->complete_pct))
                append(&out, "no stacks, %s named", format_percent(trust->named_pct).text);
        else
                append(&out, "%s whole stacks, %s named", format_percent(trust->complete_pct).text,
                       format_percent(trust->named_pct).text);
        append_losses(&out, trust);
        if (trust->scripts_missed)
                append(&out, ", %s without script frames",
                       format_integer(trust->scripts_missed).text);
        if (trust->is_patched)
                append_counting(&out, trust->slowdown);
        else
                append_slowdown(&out, trust->slowdown);
        append_memory(&out, trust);
        return out;
}

static bool is_listed_beside(const struct profile *profile, uint32_t event_id)
{
        return event_id != profile->measure.event_id && !profile->measure.memory &&
               !memory_kind_of_event(profile->session, event_id);
}

/* "cycles, instructions and cpu-clock". The profile's own event comes first. Memory has samples of
 * its own, which all of its measures share. */
static struct trust_text describe_events(const struct profile *profile)
{
        const struct session *session = profile->session;
        const struct memory_kind *memory = profile->measure.memory;
        struct trust_text out = { 0 };
        size_t left = 0;

        for (uint32_t id = 1; id < session->events.count; id++)
                left += is_listed_beside(profile, id);

        append(&out, "%s",
               memory ? memory->title : session->events.items[profile->measure.event_id].name);
        for (uint32_t id = 1; id < session->events.count; id++)
                if (is_listed_beside(profile, id))
                        append(&out, "%s%s", --left ? ", " : " and ",
                               session->events.items[id].name);
        return out;
}

static void describe_title(const struct session *session, char *text, size_t size)
{
        if (session->origin.inputs > 1)
                snprintf(text, size, "%u sessions", session->origin.inputs);
        else if (session->row.number)
                snprintf(text, size, "session %u", session->row.number);
        else
                text_copy(text, size, "merged session");
}

static void describe_length(const struct session *session, char *text, size_t size)
{
        uint64_t duration_ns = session->row.duration_ns;

        if (session->origin.inputs)
                snprintf(text, size, "%s, %s", time_range_describe(session_span(session)).text,
                         format_duration(session->covered_ns).text);
        else if (session->covered_ns < duration_ns)
                snprintf(text, size, "%s of %s", format_duration(session->covered_ns).text,
                         format_duration(duration_ns).text);
        else
                text_copy(text, size, format_duration(duration_ns).text);
}

static void write_session_line(const struct profile *profile, const char *label,
                               const struct terminal *terminal)
{
        const struct session_row *row = &profile->session->row;
        char title[32], length[160];

        describe_title(profile->session, title, sizeof(title));
        describe_length(profile->session, length, sizeof(length));

        bool is_complete = text_equal(row->state, "complete");
        _cleanup_free_ char *raw = text_format(
                "%s%s%s%s%s: %s, %s, %s samples of %s%s%s", label, title, row->name ? " (" : "",
                row->name ?: "", row->name ? ")" : "", row->target, length,
                format_integer(profile->trust.samples).text, describe_events(profile).text,
                is_complete ? "" : ", ", is_complete ? "" : row->state);
        _cleanup_free_ char *line = raw ? text_printable(raw) : NULL;

        /* The line is cut and never wrapped, so that the trust line is always the second. */
        bool is_cut = line && terminal->width && text_width(line) > terminal->width;
        if (is_cut)
                line[text_fit(line, terminal->width - 1)] = '\0';
        terminal_line(terminal, STYLE_BOLD, "%s%s", line ?: "", is_cut ? "…" : "");
}

struct number_text heading_amount(const struct measure *measure, const struct cost *cost)
{
        struct number_text out = amount_format(measure_amount(measure, cost->weight));
        size_t used = strlen(out.text);

        if (cost->variance > 0)
                snprintf(out.text + used, sizeof(out.text) - used, " ±%.16s",
                         amount_format((struct amount){ cost_error(cost), measure->unit }).text);
        return out;
}

struct number_text heading_moment(const struct session *session, const struct measure *measure,
                                  uint64_t moment_ns)
{
        struct number_text out = { "" }, time = format_duration(moment_ns);

        if (measure->combination == COMBINE_PEAK)
                snprintf(out.text, sizeof(out.text), " at the peak (%.20s)", time.text);
        else if (measure->combination == COMBINE_LEVEL)
                snprintf(out.text, sizeof(out.text), " at %.20s",
                         moment_ns < session->row.duration_ns || session_is_live(session)
                                 ? time.text
                                 : "the end");
        return out;
}

struct trust_text heading_sum(const struct profile *profile)
{
        const struct measure *measure = &profile->measure;
        struct trust_text out = { 0 };

        append(&out, "%s: %s", measure->title, heading_amount(measure, &profile->whole).text);

        /* Where there never was anything, there is no peak. */
        if (profile->whole.weight || measure->combination != COMBINE_PEAK)
                append(&out, "%s",
                       heading_moment(profile->session, measure, profile->moment_ns).text);
        return out;
}

static void write_sum(const struct profile *profile, const struct terminal *terminal)
{
        terminal_line(terminal, STYLE_PLAIN, "%s, summed over %s", heading_sum(profile).text,
                      filter_selects(profile->filter) ? "what is selected" : "all threads");
}

/* Whether the measured CPU time is so short that chance may have left it without a sample. */
static bool is_too_brief_to_sample(const struct session_row *row)
{
        const double most_expected_samples = 10;

        return row->cpu_time_ns != NOT_MEASURED &&
               (double)row->cpu_time_ns / NS_PER_S * row->frequency < most_expected_samples;
}

struct trust_text heading_no_samples(const struct profile *profile)
{
        const struct session *session = profile->session;
        const struct session_row *row = &session->row;
        struct trust_text out = { .text = "no samples" };

        if (session_is_live(session))
                append(&out, " yet");
        else if (profile->trust.lost > 0)
                append(&out, ": all were lost");
        else if (session->covered_ns == 0 && row->duration_ns > 0)
                append(&out, ": sampling was paused all the time");
        else if (text_equal(row->state, "interrupted"))
                append(&out, " were saved before the recording was interrupted");
        else if (profile->measure.memory && row->duration_ns &&
                 !time_range_length(profile_span(profile)))
                append(&out, ": the recording had ended by then");
        else if (profile->measure.memory)
                append(&out, ": %s",
                       memory_kind_explain_empty(profile->measure.memory, session,
                                                 profile->measure.event_id));
        else if (is_too_brief_to_sample(row))
                append(&out, ": what was recorded used %s of CPU time",
                       format_seconds((double)row->cpu_time_ns / NS_PER_S).text);
        return out;
}

static void write_selection(const struct profile *profile, const struct terminal *terminal)
{
        const struct trust *trust = &profile->trust;

        uint64_t bucket_ns = MAX(profile->bucket_ns, 1), until_ns = profile->filter->until_ns;
        if (!profile->filter->is_by_clock && !measure_is_level(&profile->measure) &&
            (profile->filter->from_ns % bucket_ns ||
             (until_ns != UINT64_MAX && until_ns % bucket_ns)))
                terminal_line(terminal, STYLE_PLAIN,
                              "samples are kept in steps of %s, so both ends of the range were "
                              "rounded up to one",
                              format_seconds((double)bucket_ns / NS_PER_S).text);

        if (trust->samples == 0) {
                terminal_line(terminal, STYLE_PLAIN, "%s", heading_no_samples(profile).text);
                return;
        }
        if (profile->shown.samples == 0) {
                terminal_line(terminal, STYLE_PLAIN, "no samples match the filters");
                return;
        }

        if (!counted_applies(profile) && profile->session->counts.sources.count > 1)
                terminal_line(terminal, STYLE_PLAIN,
                              "counts are of the whole recording, so this filter leaves them out");
        if (filter_selects(profile->filter) && profile->measure.is_told_in_samples)
                terminal_line(terminal, STYLE_PLAIN,
                              "percentages are of the %s samples selected, %s of all",
                              format_integer(profile->whole.samples).text,
                              format_percent(100.0 * (double)profile->whole.samples /
                                             (double)trust->samples)
                                      .text);
}

const char *heading_shown_stacks(const struct filter *filter)
{
        regex_t *const *patterns = filter->patterns;

        if (patterns[FILTER_IGNORE] || patterns[FILTER_HIDE] || patterns[FILTER_SHOW])
                return "the stacks that are left";
        if (filter->is_mine)
                return patterns[FILTER_FOCUS] ? "the stacks that are left"
                                              : "the stacks with code of yours";
        return "the stacks that match";
}

/* Appends "the file a.c" or "3 files, such as a.c". */
static void append_names(char *text, size_t size, const struct matched_names *names,
                         const char *noun)
{
        size_t used = strlen(text);
        const char *separator = used ? " and " : "";

        if (names->count == 1)
                snprintf(text + used, size - used, "%sthe %s %.200s", separator, noun,
                         names->first);
        else if (names->count > 1)
                snprintf(text + used, size - used, "%s%zu %ss (%.200s, …)", separator, names->count,
                         noun, names->first);
}

/* A pattern that was meant for a function may also match a folder, and so all of a program. */
static void write_reach(const struct profile *profile, enum frame_filter which,
                        const struct terminal *terminal)
{
        struct pattern_reach reach;
        char text[768] = "";

        int r = frame_matches_describe(profile->session, profile->filter, which, &reach);
        if (r < 0) {
                log_ignored(r, /* err= */ NULL, "finding what --%s matches",
                            frame_filter_name(which));
                return;
        }

        reach.functions.first = name_as_shown(profile, reach.functions.first);
        append_names(text, sizeof(text), &reach.functions, "function");
        append_names(text, sizeof(text), &reach.files, "file");
        append_names(text, sizeof(text), &reach.modules, "module");

        bool is_wide =
                (reach.files.count || reach.modules.count) && !profile->filter->matched_parts;
        terminal_line(terminal, STYLE_PLAIN, "--%s matches %s%s", frame_filter_name(which),
                      text[0] ? text : "nothing",
                      is_wide ? "; with --match function, only functions' names count" : "");
}

static void write_frame_filters(const struct profile *profile, const struct terminal *terminal)
{
        for (enum frame_filter which = 0; which < FRAME_FILTER_COUNT; which++)
                if (profile->filter->patterns[which])
                        write_reach(profile, which, terminal);

        if (profile->shown.weight > 0 && profile->shown.weight < profile->whole.weight)
                terminal_line(terminal, STYLE_PLAIN, "%s make up %s",
                              heading_shown_stacks(profile->filter),
                              format_percent(profile_percent(profile, &profile->shown)).text);
}

static void write_notes(const struct profile *profile, struct heading_style style,
                        const struct terminal *terminal)
{
        const string_vector *own = &profile->trust.notes, *more = style.more_notes;
        _cleanup_vector_ string_vector notes = { 0 };

        if (style.notes == NOTES_NONE)
                return;

        bool has_failed = vector_append(&notes, own->items, own->count) < 0 ||
                          (more && vector_append(&notes, more->items, more->count) < 0);
        if (has_failed)
                terminal_line(terminal, STYLE_WARM, "there was no memory for the notes");
        else if (style.notes == NOTES_ALL)
                brief_notes_write_all(&notes, terminal);
        else
                brief_notes_write(&notes, terminal);
}

static void write_lines(const struct profile *profile, struct heading_style style,
                        const struct terminal *terminal)
{
        const struct trust *trust = &profile->trust;

        write_session_line(profile->on_cpu, style.label ?: "", terminal);
        terminal_line(terminal, trust_is_doubtful(trust) ? STYLE_WARM : STYLE_PLAIN, "%s",
                      heading_trust(trust).text);
        write_notes(profile, style, terminal);
        if (profile->filter->is_by_clock)
                terminal_line(terminal, STYLE_PLAIN, "range: %s",
                              time_range_describe(profile_span(profile)).text);
        if (!profile->measure.is_told_in_samples)
                write_sum(profile, terminal);
        if (profile_is_of_perf_event(profile) || profile->measure.memory)
                write_selection(profile, terminal);
        write_frame_filters(profile, terminal);
}

void heading_write_as(const struct profile *profile, struct heading_style style,
                      const struct terminal *terminal)
{
        write_lines(profile, style, terminal);
        fputc('\n', terminal->file);
}

void heading_write(const struct profile *profile, const struct terminal *terminal)
{
        heading_write_as(profile, (struct heading_style){ 0 }, terminal);
}

static json_t *event_names_to_json(const struct session *session)
{
        json_t *names = json_array();

        for (size_t id = 1; id < session->events.count; id++)
                json_array_append_new(names,
                                      cell_to_json(cell_text(session->events.items[id].name)));
        return names;
}

static json_t *exact_totals_to_json(const struct session *session)
{
        json_t *totals = json_object();

        for (size_t id = 1; id < session->events.count; id++) {
                const struct event_row *event = &session->events.items[id];

                json_object_set_new(totals, event->name,
                                    cell_to_json(cell_integer(event->exact_total)));
        }
        return totals;
}

static json_t *notes_to_json(const struct trust *trust)
{
        json_t *notes = json_array();

        vector_foreach(note, &trust->notes)
                json_array_append_new(notes, cell_to_json(cell_text(*note)));
        return notes;
}

static json_t *measure_to_json(const struct measure *measure)
{
        return json_pack("{so ss}", "name", cell_to_json(cell_text(measure->name)), "unit",
                         amount_unit_name(measure->unit));
}

static json_t *measures_to_json(const struct session *session)
{
        _cleanup_vector_ measure_vector measures = { 0 };
        if (measure_list(session, &measures) < 0)
                return NULL;

        json_t *list = json_array();
        vector_foreach(measure, &measures)
                json_array_append_new(list, measure_to_json(measure));
        return list;
}

json_t *heading_to_json(const struct profile *profile)
{
        const struct session *session = profile->session;
        const struct session_row *row = &session->row;
        const struct trust *trust = &profile->trust;
        struct time_range span = profile_span(profile);
        double cpu_s = row->cpu_time_ns == NOT_MEASURED ? NAN : (double)row->cpu_time_ns / NS_PER_S;

        const struct json_member members[] = {
                { "id", row->number ? json_integer(row->number) : json_null() },
                { "since", json_string(format_iso_date(span.since_ns).text) },
                { "until", json_string(format_iso_date(span.until_ns + NS_PER_S - 1).text) },
                { "parts",
                  session->origin.parts ? json_integer(session->origin.parts) : json_null() },
                { "name", cell_to_json(cell_text(row->name)) },
                { "state", cell_to_json(cell_text(row->state)) },
                { "target", cell_to_json(cell_text(row->target)) },
                { "duration_s", json_real((double)session->covered_ns / NS_PER_S) },
                { "cpu_s", cell_to_json(cell_real(cpu_s)) },
                { "samples", json_integer((json_int_t)trust->samples) },
                { "selected_samples", json_integer((json_int_t)profile->whole.samples) },
                { "lost", json_integer((json_int_t)trust->lost) },
                { "lost_scheduler_events", json_integer((json_int_t)trust->lost_scheduler_events) },
                { "lost_mapping_records", json_integer((json_int_t)trust->lost_mapping_records) },
                { "lost_frees", json_integer((json_int_t)trust->lost_frees) },
                { "kernel_gap_pct", cell_to_json(cell_real(trust->kernel_gap_pct)) },
                { "peak_rss_bytes", row->peak_rss_kib
                                            ? json_integer((json_int_t)row->peak_rss_kib * 1024)
                                            : json_null() },
                { "scripts_missed", json_integer((json_int_t)trust->scripts_missed) },
                { "complete_pct", cell_to_json(cell_real(trust->complete_pct)) },
                { "named_pct", cell_to_json(cell_real(trust->named_pct)) },
                { "events", event_names_to_json(session) },
                { "exact_totals", exact_totals_to_json(session) },
                { "slowdown",
                  cell_to_json(cell_real(trust->slowdown > 0 ? trust->slowdown : NAN)) },
                { "notes", notes_to_json(trust) },
                { "time_kind",
                  json_string(profile->on_cpu == profile ? "cpu" : profile->measure.name) },
                { "measure", measure_to_json(&profile->measure) },
                { "measures", measures_to_json(session) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

/* A server's first process mostly waits while its children work, and its waits would say nothing.
 */
static void explain_idle_target(const struct session *session, const struct terminal *terminal)
{
        terminal_line(terminal, STYLE_PLAIN, "the target used %s of CPU time in %s%s",
                      format_seconds((double)session->row.cpu_time_ns / NS_PER_S).text,
                      format_seconds((double)session->covered_ns / NS_PER_S).text,
                      session->row.left_out_children
                              ? ", without its children; record with --children to see their work"
                              : "; record with --threads to see its waits");
}

void view_write_heading(const struct profile *profile, const struct terminal *terminal)
{
        write_lines(profile, (struct heading_style){ 0 }, terminal);
        if (!profile->session->origin.inputs && profile->session->row.number &&
            wall_time_is_unexplained(profile->session))
                explain_idle_target(profile->session, terminal);
        fputc('\n', terminal->file);
}

/* An editor would take a note for a place, so those go to stderr. */
static int write_quickfix(const struct profile *profile, const struct table_data *table, FILE *file)
{
        const struct terminal errors = { .file = stderr };

        int r = quickfix_write(table, file);
        if (r < 0)
                return r;

        if (trust_has_losses(&profile->trust))
                terminal_line(&errors, STYLE_PLAIN, "hotline: %s",
                              heading_trust(&profile->trust).text);
        vector_foreach(note, &profile->trust.notes)
                if (r == 0 || note_rank_of(*note) == NOTE_WARNING)
                        terminal_line(&errors, STYLE_PLAIN, "hotline: %s", *note);
        if (r == 0)
                terminal_line(&errors, STYLE_PLAIN, "hotline: no row has a line of source");
        return 0;
}

int view_write(const struct profile *profile, const struct table_data *table,
               enum output_format format, const struct terminal *terminal)
{
        if (format == OUTPUT_QUICKFIX)
                return write_quickfix(profile, table, terminal->file);
        if (format == OUTPUT_CSV)
                return table_write_csv(table, terminal->file);
        if (format == OUTPUT_JSON)
                return json_write(json_pack("{so so}", "session", heading_to_json(profile), "rows",
                                            table_to_json(table)),
                                  terminal->file);

        view_write_heading(profile, terminal);
        return table_write_text(table, terminal);
}
