#include "client/output/text/heading.h"

#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/profile/counted.h"
#include "query/profile/wall_time.h"

static void append_slowdown(struct trust_text *out, double slowdown)
{
        const double notable = 1.1;
        size_t used = strlen(out->text), room = sizeof(out->text) - used;

        if (slowdown >= notable)
                snprintf(out->text + used, room,
                         "; probes: slowdown %.1fx or more, times are distorted", slowdown);
        else if (slowdown > 0)
                snprintf(out->text + used, room,
                         "; probes: slowdown %.2fx, times are a little distorted", slowdown);
        else if (isnan(slowdown))
                snprintf(out->text + used, room, "; probes: slowdown unknown, times are distorted");
}

struct trust_text heading_trust(const struct trust *trust)
{
        struct trust_text out;

        if (trust->samples == 0)
                snprintf(out.text, sizeof(out.text), "no stacks, %.26s lost",
                         format_integer(trust->lost).text);
        else if (isnan(trust->named_pct))
                snprintf(out.text, sizeof(out.text), "stacks not read, %.26s lost",
                         format_integer(trust->lost).text);
        else
                snprintf(out.text, sizeof(out.text), "%.8s%s stacks, %.8s named, %.26s lost",
                         isnan(trust->complete_pct) ? "no"
                                                    : format_percent(trust->complete_pct).text,
                         isnan(trust->complete_pct) ? "" : " whole",
                         format_percent(trust->named_pct).text, format_integer(trust->lost).text);
        append_slowdown(&out, trust->slowdown);
        return out;
}

static void write_session_line(const struct profile *profile, const char *label,
                               const struct terminal *terminal)
{
        const struct session *session = profile->session;
        const struct session_row *row = &session->row;
        char events[256] = "";
        size_t count = session->events.count - 1;

        /* The profile's own event comes first. */
        for (size_t i = 0, used = 0; i < count && used < sizeof(events); i++) {
                size_t id = i == 0 ? profile->event_id : i + (i >= profile->event_id);
                used += snprintf(events + used, sizeof(events) - used, "%s%s",
                                 i == 0           ? ""
                                 : i + 1 == count ? " and "
                                                  : ", ",
                                 session->events.items[id].name);
        }

        char title[32], length[160];
        if (session->origin.inputs > 1)
                snprintf(title, sizeof(title), "%u sessions", session->origin.inputs);
        else
                snprintf(title, sizeof(title), row->number ? "session %u" : "merged session",
                         row->number);
        if (session->origin.inputs)
                snprintf(length, sizeof(length), "%s, %s",
                         time_range_describe(session_span(session)).text,
                         format_duration(session->covered_ns).text);
        else if (session->covered_ns < row->duration_ns)
                snprintf(length, sizeof(length), "%s of %s",
                         format_duration(session->covered_ns).text,
                         format_duration(row->duration_ns).text);
        else
                text_copy(length, sizeof(length), format_duration(row->duration_ns).text);

        bool is_complete = text_equal(row->state, "complete");
        _cleanup_free_ char *raw =
                text_format("%s%s%s%s%s: %s, %s, %s samples of %s%s%s", label, title,
                            row->name ? " (" : "", row->name ?: "", row->name ? ")" : "",
                            row->target, length, format_integer(profile->trust.samples).text,
                            events, is_complete ? "" : ", ", is_complete ? "" : row->state);
        _cleanup_free_ char *line = raw ? text_printable(raw) : NULL;

        /* It stays one line, so that the trust line is the second. */
        bool is_cut = line && terminal->width && text_width(line) > terminal->width;
        if (is_cut)
                line[text_fit(line, terminal->width - 1)] = '\0';
        terminal_line(terminal, STYLE_BOLD, "%s%s", line ?: "", is_cut ? "…" : "");
}

static void write_time_kind(const struct profile *profile, const struct terminal *terminal)
{
        uint64_t lost = profile->session->row.lost_switches;

        if (lost)
                terminal_line(terminal, STYLE_WARM,
                              "note: %s events of the scheduler were lost; wall time has their "
                              "spans as [not recorded]",
                              format_integer(lost).text);
        terminal_line(terminal, STYLE_PLAIN, "%s: %s, summed over %s",
                      time_kind_title(profile->time_kind),
                      format_seconds(profile_seconds(profile, &profile->whole)).text,
                      filter_selects(profile->filter) ? "what is selected" : "all threads");
        if (profile->shown.weight < profile->whole.weight)
                terminal_line(terminal, STYLE_PLAIN, "the stacks that match make up %s",
                              format_percent(profile_percent(profile, &profile->shown)).text);
}

static void write_selection(const struct profile *profile, const struct terminal *terminal)
{
        const struct trust *trust = &profile->trust;

        uint64_t bucket_ns = MAX(profile->session->row.bucket_ns, 1),
                 until_ns = profile->filter->until_ns;
        if (!profile->filter->is_by_clock && (profile->filter->from_ns % bucket_ns ||
                                              (until_ns != UINT64_MAX && until_ns % bucket_ns)))
                terminal_line(terminal, STYLE_PLAIN,
                              "samples are kept in steps of %s, so both ends of the range were "
                              "rounded up to one",
                              format_seconds((double)bucket_ns / NS_PER_S).text);

        if (trust->samples == 0) {
                terminal_line(terminal, STYLE_PLAIN, "no samples%s",
                              session_is_live(profile->session)
                                      ? " yet"
                                      : ": the target used almost no CPU time");
                return;
        }
        if (profile->shown.samples == 0) {
                terminal_line(terminal, STYLE_PLAIN, "no samples match the filters");
                return;
        }

        if (!counted_applies(profile) && profile->session->counts.sources.count > 1)
                terminal_line(terminal, STYLE_PLAIN,
                              "counts are of the whole recording, so this filter leaves them out");
        if (filter_selects(profile->filter))
                terminal_line(terminal, STYLE_PLAIN,
                              "percentages are of the %s samples selected, %s of all",
                              format_integer(profile->whole.samples).text,
                              format_percent(100.0 * (double)profile->whole.samples /
                                             (double)trust->samples)
                                      .text);
        if (profile->shown.samples < profile->whole.samples)
                terminal_line(terminal, STYLE_PLAIN, "the stacks that match make up %s",
                              format_percent(profile_percent(profile, &profile->shown)).text);
}

static void write_lines(const struct profile *profile, const char *label,
                        const struct terminal *terminal)
{
        const double doubtful_pct = 90;
        const struct trust *trust = &profile->trust;

        write_session_line(profile->on_cpu, label, terminal);
        terminal_line(terminal,
                      trust->lost || trust->complete_pct < doubtful_pct ? STYLE_WARM : STYLE_PLAIN,
                      "%s", heading_trust(trust).text);
        vector_foreach(note, &trust->notes)
                terminal_line(terminal, STYLE_DIM, "note: %s", *note);
        if (profile->filter->is_by_clock)
                terminal_line(terminal, STYLE_PLAIN, "range: %s",
                              time_range_describe(profile_span(profile)).text);
        (profile->time_kind == TIME_CPU ? write_selection : write_time_kind)(profile, terminal);
}

void heading_write_labelled(const struct profile *profile, const char *label,
                            const struct terminal *terminal)
{
        write_lines(profile, label, terminal);
        fputc('\n', terminal->file);
}

void heading_write(const struct profile *profile, const struct terminal *terminal)
{
        heading_write_labelled(profile, "", terminal);
}

json_t *heading_to_json(const struct profile *profile)
{
        const struct session *session = profile->on_cpu->session;
        const struct session_row *row = &session->row;
        json_t *events = json_array(), *totals = json_object(), *notes = json_array();

        for (size_t id = 1; id < session->events.count; id++) {
                const struct event_row *event = &session->events.items[id];

                json_array_append_new(events, cell_to_json(cell_text(event->name)));
                json_object_set_new(totals, event->name,
                                    cell_to_json(cell_integer(event->exact_total)));
        }
        vector_foreach(note, &profile->trust.notes)
                json_array_append_new(notes, cell_to_json(cell_text(*note)));

        return json_pack(
                "{so ss ss so so so so sf so sI sI sI so so so so so so ss}", "id",
                row->number ? json_integer(row->number) : json_null(), "since",
                format_iso_date(profile_span(profile).since_ns).text, "until",
                format_iso_date(profile_span(profile).until_ns + NS_PER_S - 1).text, "parts",
                session->origin.parts ? json_integer(session->origin.parts) : json_null(), "name",
                cell_to_json(cell_text(row->name)), "state", cell_to_json(cell_text(row->state)),
                "target", cell_to_json(cell_text(row->target)), "duration_s",
                (double)session->covered_ns / NS_PER_S, "cpu_s",
                cell_to_json(cell_real(row->cpu_time_ns == NOT_MEASURED
                                               ? NAN
                                               : (double)row->cpu_time_ns / NS_PER_S)),
                "samples", (json_int_t)profile->trust.samples, "selected_samples",
                (json_int_t)profile->whole.samples, "lost", (json_int_t)profile->trust.lost,
                "complete_pct", cell_to_json(cell_real(profile->trust.complete_pct)), "named_pct",
                cell_to_json(cell_real(profile->trust.named_pct)), "events", events, "exact_totals",
                totals, "slowdown",
                cell_to_json(
                        cell_real(profile->trust.slowdown > 0 ? profile->trust.slowdown : NAN)),
                "notes", notes, "time_kind", time_kind_name(profile->time_kind));
}

static void suggest_threads(const struct session *session, const struct terminal *terminal)
{
        terminal_line(
                terminal, STYLE_PLAIN,
                "the target used %s of CPU time in %s; record with --threads to see its waits",
                format_seconds((double)session->row.cpu_time_ns / NS_PER_S).text,
                format_seconds((double)session->covered_ns / NS_PER_S).text);
}

int view_write(const struct profile *profile, const struct table_data *table,
               enum output_format format, const struct terminal *terminal)
{
        if (format == OUTPUT_CSV)
                return table_write_csv(table, terminal->file);
        if (format == OUTPUT_JSON)
                return json_write(json_pack("{so so}", "session", heading_to_json(profile), "rows",
                                            table_to_json(table)),
                                  terminal->file);

        write_lines(profile, "", terminal);
        if (!profile->session->origin.inputs && profile->session->row.number &&
            wall_time_is_unexplained(profile->session))
                suggest_threads(profile->session, terminal);
        fputc('\n', terminal->file);
        return table_write_text(table, terminal);
}

void table_put_counters(struct table_data *table, const struct profile *profile,
                        const struct cost *cost)
{
        table_put(table, COLUMN("cycles", "cycles", SHOW_SCALED),
                  profile->cycles_id ? cell_integer(cost->cycles) : CELL_NONE);
        table_put(table, COLUMN("instructions", "instr", SHOW_SCALED),
                  profile->instructions_id ? cell_integer(cost->instructions) : CELL_NONE);
        table_put(table, COLUMN("cpi", "CPI", SHOW_RATIO), cell_real(cost_cpi(cost)));
}
