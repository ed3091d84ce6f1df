#include "client/push/pusher.h"

#include <inttypes.h>

#include "client/push/stop.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

enum {
        /* Before gzip. By default, Pyroscope's rate limit never lets more than 2 MiB through. */
        MOST_BYTES = 1 << 20,
        /* A profile of this size is not split further; a server that finds it too large has refused
         * it. */
        FEWEST_BYTES = 16 << 10,
};

void pusher_free(struct pusher *pusher)
{
        server_close(&pusher->server);
        vector_free(&pusher->labels.pairs);
        free(pusher->state_folder);
}

int pusher_open_cursor(const struct pusher *pusher, const char *source, struct push_cursor *cursor,
                       struct error *err)
{
        _cleanup_free_ char *key = text_format("%s\n%s\n%s", pusher->server.address,
                                               pusher->server.options.tenant ?: "", source);
        if (!key)
                return error_no_memory(err);

        return push_cursor_open(cursor, pusher->state_folder, key, pusher->sends_again, err);
}

static void reach(struct push_cursor *cursor, uint32_t part, uint64_t time_ns)
{
        cursor->newest_part = MAX(cursor->newest_part, part);
        cursor->reached_ns = MAX(cursor->reached_ns, time_ns);
}

/* The refusals of one part are reported together, with the reason for the first. */
struct refusals {
        uint64_t count;
        uint64_t first_ns;
        struct error reason;
};

static void tell_refusals(struct refusals *refusals)
{
        struct error notice;
        if (!refusals->count)
                return;

        error_format(&notice, 0, "%" PRIu64 " %s refused, from %s: %s", refusals->count,
                     refusals->count == 1 ? "profile was" : "profiles were",
                     format_date(refusals->first_ns).text, refusals->reason.message);
        error_format_remedy(&notice, "%s", refusals->reason.remedy);
        error_print(&notice, 0);
}

/* Sends one profile, and moves `rows->first` past it unless it is to be cut smaller. */
static int send_next(struct pusher *pusher, struct push_cursor *cursor,
                     const struct push_slices *slices, struct sent_rows *rows,
                     struct refusals *refusals, struct error *err)
{
        _cleanup_(push_slice_free) struct push_slice slice = { 0 };

        if (stop_is_asked())
                return -EINTR;

        int r = push_slices_cut(slices, rows->first, rows->end, pusher->most_bytes ?: MOST_BYTES,
                                &slice, err);
        if (r < 0)
                return r;

        r = server_deliver(&pusher->server, &slice.upload, err);
        if (r < 0)
                return r;

        if (r == DELIVERY_TOO_LARGE && slice.plain_size > FEWEST_BYTES &&
            slice.end > rows->first + 1) {
                pusher->most_bytes = slice.plain_size / 2;
                return 0;
        }

        struct sent_rows done = { .part = rows->part, .first = rows->first, .end = slice.end };
        rows->first = slice.end;
        if (r != DELIVERY_ACCEPTED) {
                if (!refusals->count)
                        *refusals = (struct refusals){ .first_ns = slice.upload.from_ns,
                                                       .reason = *err };
                refusals->count++;
                pusher->counts.refused_profiles++;
                pusher->counts.refused_samples += slice.samples;
                return 0;
        }

        pusher->counts.profiles++;
        pusher->counts.samples += slice.samples;
        reach(cursor, done.part, slice.upload.until_ns);
        r = push_cursor_add(cursor, done);
        if (r < 0)
                return error_no_memory(err);

        return push_cursor_save(cursor, err);
}

static int send_rows(struct pusher *pusher, struct push_cursor *cursor, uint32_t part,
                     const struct push_slices *slices, struct error *err)
{
        _cleanup_(tell_refusals) struct refusals refusals = { 0 };
        struct sent_rows rows = { part, push_slices_rows_before(slices, pusher->range.since_ns) };
        uint64_t end = push_slices_rows_before(slices, time_range_end(pusher->range));

        for (;;) {
                uint64_t first = rows.first;

                rows.end = end;
                bool has_more = push_cursor_find_unsent(cursor, part, &rows.first, &rows.end);
                pusher->counts.has_repeats |= first < end && rows.first != first;
                if (!has_more)
                        return 0;

                int r = send_next(pusher, cursor, slices, &rows, &refusals, err);
                if (r < 0)
                        return r;
        }
}

int pusher_send_part(struct pusher *pusher, struct push_cursor *cursor, uint32_t part,
                     const struct session *session, struct error *err)
{
        _cleanup_(push_slices_free) struct push_slices slices = { 0 };

        int r = push_slices_build(&slices, session, &pusher->labels, pusher->slice_ns, err);
        if (r < 0)
                return r == -ENOMEM ? r : -EBADMSG;

        /* Marks the end of the part, so that a later push knows without reading it when all is
         * sent. */
        struct sent_rows past_end = { .part = part,
                                      .first = slices.profile->samples.count,
                                      .end = ALL_ROWS };
        r = push_cursor_add(cursor, past_end);
        if (r < 0)
                return error_no_memory(err);

        /* The cursor is saved first, so that nothing is sent if it cannot be written. */
        reach(cursor, part, session->row.started_ns);
        r = push_cursor_save(cursor, err);
        if (r < 0)
                return r;

        r = send_rows(pusher, cursor, part, &slices, err);
        if (r < 0)
                return r;

        reach(cursor, part,
              MIN(session->row.started_ns + session->row.duration_ns,
                  time_range_end(pusher->range)));
        return push_cursor_save(cursor, err);
}

int pusher_send_session(struct pusher *pusher, const struct session *session, struct error *err)
{
        _cleanup_(push_cursor_close) struct push_cursor cursor = { 0 };
        const struct session_row *row = &session->row;

        if (session_is_live(session)) {
                error_format(err, 0, "session %u is still being recorded", row->number);
                return error_remedy(
                        err, -EBUSY,
                        "Stop it first, or record a series with `hotline start --keep`.");
        }

        /* It stays the same session wherever its file is moved. */
        _cleanup_free_ char *source =
                text_format("%s %u %" PRIu64 " %" PRIu64 " %" PRIu64, row->host, row->number,
                            row->started_ns, row->duration_ns, session->events.items[1].samples);
        if (!source)
                return error_no_memory(err);

        int r = pusher_open_cursor(pusher, source, &cursor, err);
        if (r < 0)
                return r;

        if (session_has_levels(session))
                fputs("hotline: memory that is held is not sent, since the server would add it up "
                      "over time; what was allocated or touched is\n",
                      stderr);
        return pusher_send_part(pusher, &cursor, /* part= */ 0, session, err);
}
