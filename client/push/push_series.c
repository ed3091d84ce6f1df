#include <assert.h>

#include "client/push/push_series.h"

#include "client/push/stop.h"
#include "lib/base/clock.h"
#include "lib/base/numbers.h"

int push_series_open(struct push_series *series, const struct pusher *pusher,
                     const struct store_path *folder, struct error *err)
{
        if (!realpath(folder->text, series->folder.text))
                return error_errno(err, "cannot open %s", folder->text);
        return pusher_open_cursor(pusher, series->folder.text, &series->cursor, err);
}

void push_series_close(struct push_series *series)
{
        push_cursor_close(&series->cursor);
        vector_free(&series->parts);
        *series = (struct push_series){ 0 };
}

static const struct seen_part *find_part(const struct push_series *series, uint32_t part)
{
        size_t count = vector_count_up_to(&series->parts, part, part);
        if (count == 0 || series->parts.items[count - 1].part != part)
                return NULL;

        return &series->parts.items[count - 1];
}

static int list_parts(struct push_series *series, struct error *err)
{
        _cleanup_vector_ u32_vector numbers = { 0 };
        __typeof__(series->parts) parts = { 0 };

        int r = store_list_parts(&series->folder, &numbers);
        if (r < 0)
                return error_system(err, r, "cannot list %s", series->folder.text);
        if (vector_reserve(&parts, numbers.count) < 0)
                return error_no_memory(err);

        vector_foreach(number, &numbers) {
                const struct seen_part *known = find_part(series, *number);
                parts.items[parts.count++] = known ? *known : (struct seen_part){ *number };
        }
        vector_free(&series->parts);
        series->parts = parts;

        if (parts.count)
                push_cursor_forget_before(&series->cursor, parts.items[0].part);
        return 0;
}

/* Retention removes the oldest parts first. So while the newest part that was begun still exists, a
 * gap after it is only a time in which nothing was recorded. */
static void tell_of_dropped(const struct push_series *series, const struct pusher *pusher,
                            const struct session_row *next)
{
        const struct push_cursor *cursor = &series->cursor;
        uint64_t from_ns = MAX(cursor->reached_ns, pusher->range.since_ns),
                 until_ns = MIN(next->started_ns, time_range_end(pusher->range));

        if (cursor->newest_part && until_ns > from_ns + NS_PER_S / 2 &&
            access(store_part(&series->folder, cursor->newest_part).text, F_OK) < 0)
                fprintf(stderr,
                        "hotline: whatever was recorded from %s to %s was dropped before it could "
                        "be sent\n",
                        format_date(from_ns).text, format_date(until_ns).text);
}

/* One bad file must not hold up the parts after it. */
static int pass_over(struct push_series *series, struct pusher *pusher, uint32_t part, int code,
                     struct error *err)
{
        if (code == -ENOMEM)
                return code;

        if (access(store_part(&series->folder, part).text, F_OK) == 0 || errno != ENOENT) {
                error_format(err, 0, "a part is left out: %s", error_message(err, code));
                error_print(err, code);
                pusher->counts.unreadable_parts++;
        } else if (!series->cursor.newest_part) {
                /* Retention has removed the part. tell_of_dropped() reports the gap before the
                 * next. */
                series->cursor.newest_part = part;
                series->cursor.reached_ns = part * NS_PER_S;
        }
        return 0;
}

static bool is_outside_range(const struct session_row *row, struct time_range range)
{
        return row->started_ns >= time_range_end(range) ||
               row->started_ns + row->duration_ns <= range.since_ns;
}

static int send_part(struct push_series *series, struct pusher *pusher, uint32_t part,
                     struct error *err)
{
        _cleanup_(session_freep) struct session *head = NULL, *session = NULL;
        struct store_path path = store_part(&series->folder, part);

        /* A part that cannot be read is no problem if all of it has been sent. */
        int r = session_open(path.text, SESSION_HEAD, &head, err);
        if (r >= 0 && is_outside_range(&head->row, pusher->range))
                return 0;
        if (!push_cursor_find_unsent(&series->cursor, part, &(uint64_t){ 0 },
                                     &(uint64_t){ ALL_ROWS })) {
                pusher->counts.has_repeats = true;
                return 0;
        }
        if (r < 0)
                return pass_over(series, pusher, part, r, err);

        r = session_open(path.text, SESSION_WHOLE, &session, err);
        if (r < 0)
                return pass_over(series, pusher, part, r, err);

        tell_of_dropped(series, pusher, &session->row);
        r = pusher_send_part(pusher, &series->cursor, part, session, err);
        return r == -EBADMSG ? pass_over(series, pusher, part, r, err) : r;
}

static struct seen_part *first_due(const struct push_series *series)
{
        vector_foreach(seen, &series->parts)
                if (seen->state == PART_DUE || seen->state == PART_DUE_AGAIN)
                        return seen;
        return NULL;
}

int push_series_catch_up(struct push_series *series, struct pusher *pusher, bool retries_refused,
                         struct error *err)
{
        assert(push_series_is_open(series));

        int r = list_parts(series, err);
        if (r < 0)
                return r;

        for (struct seen_part *due; (due = first_due(series));) {
                struct push_counts before = pusher->counts;

                if (stop_is_asked())
                        return -EINTR;

                r = send_part(series, pusher, due->part, err);
                if (r < 0)
                        return r;

                bool has_refusals = pusher->counts.refused_profiles > before.refused_profiles;
                due->state = has_refusals && due->state == PART_DUE ? PART_SET_ASIDE : PART_DONE;
                if (!retries_refused || has_refusals || pusher->counts.profiles == before.profiles)
                        continue;
                vector_foreach(seen, &series->parts)
                        if (seen->state == PART_SET_ASIDE)
                                seen->state = PART_DUE_AGAIN;
        }
        return 0;
}
