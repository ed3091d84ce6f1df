#include "client/output/text/cost_row.h"
#include "client/output/text/heading.h"
#include "client/output/text/views/threads_view.h"
#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

enum {
        LABEL_WIDTH = 24,
        USUAL_WIDTH = 100,
        MOST_NAMED = 2,
        MOST_PATH_ROWS = 8,
        MOST_HISTOGRAM_ROWS = 9
};

struct view {
        const struct threads *threads;
        const struct timeline *timeline;
        const struct terminal *terminal;
        size_t limit;
};

static double seconds(uint64_t ns)
{
        return (double)ns / NS_PER_S;
}

static struct cell share(uint64_t part_ns, uint64_t whole_ns)
{
        return whole_ns ? cell_real(100 * seconds(part_ns) / seconds(whole_ns)) : CELL_NONE;
}

static struct cell group_label(struct table_data *table, const struct timeline *timeline,
                               const struct track_group *group)
{
        const struct thread_track *first = &timeline->tracks.items[group->track_ids.items[0]];
        return group->track_ids.count == 1
                       ? cell_text(first->label)
                       : table_format(table, "%s ×%zu", first->family, group->track_ids.count);
}

static int write_table(const struct view *view, const struct table_data *table, size_t all_rows)
{
        if (table->row_count == 0)
                return 0;

        int r = table_write_text(table, view->terminal);
        if (all_rows > table->row_count)
                terminal_line(view->terminal, STYLE_DIM, "%zu more; --limit 0 shows all",
                              all_rows - table->row_count);
        fputc('\n', view->terminal->file);
        return r;
}

/* Waiting counts last, so that one busy thread shows even if the rest of its group waits. */
static const char *glyph_of(const struct state_times *times, uint64_t column_ns)
{
        static const char *const glyphs[STATE_COUNT] = { "█", "~", "r", "·", "?" };
        int most = STATE_ACTIVE;

        if (state_times_sum(times) == 0)
                return " ";
        for (int state = 0; state < STATE_COUNT; state++)
                if (state != STATE_WAITING && times->ns[state] > times->ns[most])
                        most = state;

        uint64_t busy_ns = state_times_sum(times) - times->ns[STATE_WAITING];
        if (busy_ns >= MIN(column_ns, state_times_sum(times)) * 2 / 3)
                return glyphs[most];
        if (most == STATE_ACTIVE && busy_ns > column_ns / 8)
                return "▄";
        return glyphs[busy_ns >= column_ns / 2 ? most : STATE_WAITING];
}

static struct cell draw_group(struct table_data *table, const struct timeline *timeline,
                              const struct track_group *group, size_t columns)
{
        _cleanup_vector_ VECTOR(struct state_times) times = { 0 };
        char *text = arena_alloc(&table->arena, columns * strlen("█") + 1), *end = text;
        uint64_t from_ns = timeline->range.from_ns;
        uint64_t column_ns = span_ns(timeline->range) / columns + 1;

        table->has_failed |= !text || vector_extend_to(&times, columns) < 0;
        if (table->has_failed)
                return CELL_NONE;

        vector_foreach(id, &group->track_ids) {
                const struct thread_track *track = &timeline->tracks.items[*id];

                for (size_t i = (track->life.from_ns - from_ns) / column_ns;
                     i < columns && from_ns + i * column_ns < track->life.until_ns; i++) {
                        struct state_times part = thread_track_times(
                                track, (struct span){ from_ns + i * column_ns,
                                                      from_ns + (i + 1) * column_ns });
                        state_times_add(&times.items[i], &part);
                }
        }

        vector_foreach(column, &times)
                end = stpcpy(end, glyph_of(column, column_ns));
        return cell_text(text);
}

static int write_timeline(const struct view *view)
{
        const size_t narrowest = 20;
        const struct threads *threads = view->threads;
        _cleanup_(table_free) struct table_data table = { 0 };
        size_t columns = MAX(MIN(view->terminal->width ?: USUAL_WIDTH, 2 * USUAL_WIDTH),
                             LABEL_WIDTH + narrowest) -
                         LABEL_WIDTH;

        struct number_text from = format_seconds(seconds(view->timeline->range.from_ns));
        struct number_text until = format_seconds(seconds(view->timeline->range.until_ns));
        int until_width = (int)(columns - strlen(from.text));
        const char *axis = table_format(&table, "%s%*s", from.text, until_width, until.text).text;

        for (size_t i = 0; i < MIN(threads->groups.count, view->limit); i++) {
                table_add_row(&table);
                table_put(&table, COLUMN(NULL, "", SHOW_NAME),
                          group_label(&table, view->timeline, &threads->groups.items[i]));
                table_put(&table, COLUMN(NULL, axis, SHOW_TEXT),
                          draw_group(&table, view->timeline, &threads->groups.items[i], columns));
        }

        terminal_line(view->terminal, STYLE_DIM, "█ active  ▄ partly  ~ spin  r runnable  · wait%s",
                      threads->times.ns[STATE_UNKNOWN] ? "  ? unknown" : "");
        return write_table(view, &table, /* all_rows= */ 0);
}

static struct cell list_names(struct table_data *table, const struct timeline *timeline,
                              const u32_vector *track_ids, const u32_vector *outsider_ids)
{
        size_t count = track_ids->count + outsider_ids->count;
        struct cell cell = CELL_NONE;

        for (size_t i = 0; i < MIN(count, MOST_NAMED); i++) {
                const char *name;

                if (i < track_ids->count) {
                        name = timeline->tracks.items[track_ids->items[i]].label;
                } else {
                        uint32_t outsider_id = outsider_ids->items[i - track_ids->count];

                        name = timeline->outsiders.items[outsider_id].name;
                }
                cell = table_format(table, "%s%s%s", cell.text ?: "", i ? ", " : "", name);
        }
        return count > MOST_NAMED
                       ? table_format(table, "%s +%zu", cell.text ?: "", count - MOST_NAMED)
                       : cell;
}

static int write_threads(const struct view *view)
{
        const struct threads *threads = view->threads;
        _cleanup_(table_free) struct table_data table = { .hides_zeroes = true };

        for (size_t i = 0; i < MIN(threads->groups.count, view->limit); i++) {
                const struct track_group *group = &threads->groups.items[i];
                uint32_t first = group->track_ids.items[0];
                uint32_t cause = threads->causes.main_of_track.items[first];
                uint64_t life_ns = state_times_sum(&group->times), path_ns = 0;

                vector_foreach(id, &group->track_ids)
                        path_ns += state_times_sum(&threads->path.by_track.items[*id]);

                table_add_row(&table);
                table_put(&table, COLUMN(NULL, "thread", SHOW_NAME),
                          group_label(&table, view->timeline, group));
                table_put(&table, COLUMN(NULL, "TID", SHOW_NUMBER),
                          group->track_ids.count == 1
                                  ? cell_integer(view->timeline->tracks.items[first].thread->tid)
                                  : CELL_NONE);
                table_put(&table, COLUMN(NULL, "life", SHOW_SECONDS),
                          cell_real(seconds(life_ns / group->track_ids.count)));
                for (int state = 0; state < STATE_COUNT; state++)
                        table_put(&table, COLUMN(NULL, thread_state_name(state), SHOW_PERCENT),
                                  threads->times.ns[state] ? share(group->times.ns[state], life_ns)
                                                           : CELL_NONE);
                table_put(&table, COLUMN(NULL, "of path", SHOW_PERCENT),
                          share(path_ns, threads->path.total_ns));
                table_put(&table, COLUMN(NULL, "waits most on", SHOW_NAME),
                          cell_text(cause ? threads->causes.list.items[cause - 1].name : NULL));
        }
        return write_table(view, &table, threads->groups.count);
}

static struct cell with_site(struct table_data *table, const struct session *session,
                             struct cell who, uint32_t node_id)
{
        const char *site = wait_site_text(session, node_id, &table->arena);
        return site && who.text ? table_format(table, "%s at %s", who.text, site) : who;
}

static int write_causes(const struct view *view)
{
        const struct session *session = view->timeline->profile->session;
        const struct causes *causes = &view->threads->causes;
        _cleanup_(table_free) struct table_data table = { 0 };

        for (size_t i = 0; i < MIN(causes->list.count, view->limit); i++) {
                const struct cause *cause = &causes->list.items[i];

                table_add_row(&table);
                table_put(&table, COLUMN(NULL, "waited on", SHOW_NAME), cell_text(cause->name));
                table_put(&table, COLUMN(NULL, "kind", SHOW_TEXT), cell_text(cause->kind));
                table_put(&table, COLUMN(NULL, "total", SHOW_SECONDS),
                          cell_real(seconds(cause->wait_ns)));
                table_put(&table, COLUMN(NULL, "waits", SHOW_COUNT), cell_integer(cause->waits));
                table_put(&table, COLUMN(NULL, "longest", SHOW_SECONDS),
                          cell_real(seconds(cause->longest_ns)));
                table_put(&table, COLUMN(NULL, "by", SHOW_NAME),
                          with_site(&table, session,
                                    list_names(&table, view->timeline, &cause->waiter_ids,
                                               &(u32_vector){ 0 }),
                                    cause->node_id));
                table_put(&table, COLUMN(NULL, "woken by", SHOW_NAME),
                          with_site(&table, session,
                                    list_names(&table, view->timeline, &cause->waker_ids,
                                               &cause->outsider_ids),
                                    cause->waker_node_id));
        }
        return write_table(view, &table, causes->list.count);
}

static int write_regions(const struct view *view)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        threads_view_fill_regions(&table, view->threads, view->limit);
        return write_table(view, &table, view->threads->regions.count);
}

static int write_concurrency(const struct view *view)
{
        const u64_vector *running_ns = &view->threads->concurrency.running_ns;
        _cleanup_(table_free) struct table_data table = { 0 };
        size_t step = MAX(howmany(running_ns->count, MOST_HISTOGRAM_ROWS), 1);

        for (size_t first = 0; first < running_ns->count; first += step) {
                size_t last = MIN(first + step, running_ns->count) - 1;
                uint64_t ns = 0;

                for (size_t count = first; count <= last; count++)
                        ns += running_ns->items[count];
                table_add_row(&table);
                table_put(&table, COLUMN(NULL, "threads running", SHOW_NUMBER),
                          last > first ? table_format(&table, "%zu-%zu", first, last)
                                       : cell_integer(first));
                table_put(&table, COLUMN(NULL, "time", SHOW_PERCENT),
                          share(ns, view->threads->concurrency.known_ns));
                table_put(&table, COLUMN(NULL, "", SHOW_BAR),
                          share(ns, view->threads->concurrency.known_ns));
        }
        return write_table(view, &table, /* all_rows= */ 0);
}

struct path_row {
        uint32_t group;
        uint32_t function_id;
        enum thread_state state;
        uint64_t ns;
};

typedef VECTOR(struct path_row) path_rows;

static int compare_path_rows(const void *left, const void *right)
{
        return COMPARE(((const struct path_row *)right)->ns, ((const struct path_row *)left)->ns);
}

static int sum_path_by_group(const struct threads *threads, path_rows *rows)
{
        _cleanup_(hashmap_free) struct hashmap group_of = { 0 };
        _cleanup_(hashmap_free) struct hashmap positions = { 0 };

        for (size_t i = 0; i < threads->groups.count; i++)
                vector_foreach(id, &threads->groups.items[i].track_ids)
                        if (hashmap_put(&group_of, *id, i + 1) < 0)
                                return -ENOMEM;

        vector_foreach(part, &threads->path.shares) {
                struct path_row row = {
                        .group = hashmap_get(&group_of, part->track_id),
                        .function_id = part->function_id,
                        .state = part->state,
                };
                uint64_t key = hashmap_pair(row.group * STATE_COUNT + row.state, row.function_id);
                size_t position = hashmap_get(&positions, key) ?: rows->count + 1;

                if (position > rows->count &&
                    (vector_push(rows, row) < 0 || hashmap_put(&positions, key, position) < 0))
                        return -ENOMEM;
                rows->items[position - 1].ns += part->ns;
        }

        vector_sort(rows, compare_path_rows);
        return 0;
}

static void write_path_heading(const struct view *view)
{
        const struct critical_path *path = &view->threads->path;
        char states[256] = "";
        int used = 0;

        for (int state = 0; state < STATE_COUNT; state++) {
                if (!path->times.ns[state])
                        continue;

                const char *name =
                        state == STATE_RUNNABLE ? "waiting for a CPU" : thread_state_name(state);
                double percent = share(path->times.ns[state], path->total_ns).real;
                used += snprintf(states + used, sizeof(states) - used, "%s%s %s", used ? ", " : "",
                                 name, format_percent(percent).text);
        }
        terminal_line(view->terminal, STYLE_BOLD, "critical path %s: %s",
                      format_seconds(seconds(path->total_ns)).text, states);
}

static int write_path(const struct view *view)
{
        const struct critical_path *path = &view->threads->path;
        _cleanup_(table_free) struct table_data table = { 0 };
        _cleanup_vector_ path_rows rows = { 0 };
        const struct session *session = view->timeline->profile->session;

        int r = sum_path_by_group(view->threads, &rows);
        if (r < 0)
                return r;

        write_path_heading(view);
        for (size_t i = 0; i < rows.count; i++) {
                const struct path_row *row = &rows.items[i];
                const char *function = session->functions.items[row->function_id].name;

                table_use_names_of(&table, view->timeline->profile);
                bool is_minor = i >= MOST_PATH_ROWS || row->ns < path->total_ns / 500;

                if (is_minor && view->limit != SIZE_MAX)
                        break;

                table_add_row(&table);
                table_put(&table, COLUMN(NULL, "share", SHOW_PERCENT),
                          share(row->ns, path->total_ns));
                table_put(&table, COLUMN(NULL, "", SHOW_BAR), share(row->ns, path->total_ns));
                table_put(&table, COLUMN(NULL, "time", SHOW_SECONDS), cell_real(seconds(row->ns)));
                table_put(&table, COLUMN(NULL, "thread", SHOW_NAME),
                          row->group ? group_label(&table, view->timeline,
                                                   &view->threads->groups.items[row->group - 1])
                                     : cell_text("[not selected]"));
                table_put(&table, COLUMN(NULL, "state", SHOW_TEXT),
                          cell_text(thread_state_name(row->state)));
                table_put(&table, COLUMN(NULL, "function", SHOW_FUNCTION),
                          cell_text(table_shorten(&table, function) ?: "[not sampled]"));
        }
        return write_table(view, &table, /* all_rows= */ 0);
}

static int write_tables(const struct view *view)
{
        int r = write_timeline(view);
        if (r < 0)
                return r;

        r = write_threads(view);
        if (r < 0)
                return r;

        r = write_regions(view);
        if (r < 0)
                return r;

        r = write_causes(view);
        if (r < 0)
                return r;

        r = write_concurrency(view);
        if (r < 0)
                return r;

        return write_path(view);
}

static void write_all_clear(const struct threads *threads, const struct terminal *terminal)
{
        if (threads->looked_at) {
                terminal_line(terminal, STYLE_PLAIN,
                              "nothing stands out in how the threads work together");
                terminal_line(terminal, STYLE_DIM, "looked at: %s", threads->looked_at);
        }
        vector_foreach(text, &threads->not_seen)
                terminal_line(terminal, STYLE_DIM, "not seen: %s", *text);
}

int threads_view_write_text(const struct threads *threads, size_t limit,
                            const struct terminal *terminal)
{
        const struct timeline *timeline = &threads->timeline;
        const struct view view = {
                .threads = threads,
                .timeline = timeline,
                .terminal = terminal,
                .limit = limit ?: SIZE_MAX,
        };
        double wall_s = seconds(span_ns(timeline->range));
        double known_cpu_s = seconds(state_times_on_cpu(&threads->times));

        heading_write_as(timeline->profile, (struct heading_style){ .more_notes = &threads->notes },
                         terminal);
        if (timeline->order.count == 0) {
                terminal_line(terminal, STYLE_PLAIN, "no thread was alive there");
                return 0;
        }

        terminal_line(terminal, STYLE_BOLD, "%s wall, %s CPU, parallelism %.1f of %u, %zu thread%s",
                      format_seconds(wall_s).text, format_seconds(seconds(threads->cpu_ns)).text,
                      known_cpu_s / seconds(MAX(threads->concurrency.known_ns, 1)),
                      timeline->cpu_count, timeline->order.count,
                      timeline->order.count > 1 ? "s" : "");
        int r = write_tables(&view);
        if (r < 0)
                return r;

        vector_foreach(finding, &threads->findings)
                terminal_line(terminal, STYLE_BOLD, "finding: %s", finding->text);
        if (threads->findings.count == 0)
                write_all_clear(threads, terminal);
        return 0;
}
