/* pause, resume and stop. */

#include "client/commands/commands.h"
#include "client/control/daemon_link.h"
#include "client/output/text/terminal.h"
#include "lib/base/text.h"
#include "query/session/caller.h"
#include "query/session/session_list.h"

struct target {
        uint32_t id;
        const char *state; /* NULL while it is being recorded */
};

/* A series keeps its live folder while the daemon means to take it up again. */
static bool may_resume(const struct session_place *place)
{
        return place->is_series && access(place->live.text, F_OK) == 0;
}

static int find_newest(bool may_wait, struct target *out, struct error *err)
{
        _cleanup_(session_list_free) struct session_list list = { 0 };

        int r = session_list_read(&list, err);
        for (size_t i = list.entries.count; r == 0 && i-- > 0;) {
                const struct listed_session *entry = &list.entries.items[i];
                struct session_place place = session_list_place(&list, entry);

                if (entry->area != STORE_LIVE || entry->owner != caller_get().uid)
                        continue;
                if (session_place_is_being_recorded(&place)) {
                        *out = (struct target){ entry->id };
                        return 0;
                }
                if (may_wait && !out->id && may_resume(&place))
                        *out = (struct target){ entry->id, "stopped" };
        }
        if (r < 0 || out->id)
                return r;

        error_format(err, 0, "nothing of yours is being recorded");
        return error_remedy(
                err, -ESRCH,
                "`hotline start` begins a recording, and `hotline list` shows your sessions.");
}

static int refuse_ended(const struct target *target, struct error *err)
{
        error_format(err, 0, "session %u is not being recorded: it is %s", target->id,
                     target->state);
        return error_remedy(err, -ESRCH, "`hotline report -s %u` shows it.", target->id);
}

/* With `may_wait`, it may also be a series between two recorders. `out` starts zeroed. */
static int find_target(const char *reference, bool may_wait, struct target *out, struct error *err)
{
        _cleanup_(session_freep) struct session *session = NULL;
        struct session_place place;
        if (!reference)
                return find_newest(may_wait, out, err);

        int r = session_find_place(reference, &place, err)
                        ?: session_open_place(&place, SESSION_HEAD, &session, err);
        if (r < 0)
                return r;

        out->id = session->row.number;
        if (session_is_live(session))
                return 0;

        out->state = text_equal(session->row.state, "complete") ? "complete" : "interrupted";
        return may_wait && may_resume(&place) ? 0 : refuse_ended(out, err);
}

/* Either daemon may have the recording. */
static int call_either(const char *method, uint32_t id, sd_bus_message **reply, struct error *err)
{
        for (enum daemon_kind kind = DAEMON_SERVICE; kind <= DAEMON_ON_DEMAND; kind++) {
                _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

                int r = daemon_connect_to(kind, NULL, &bus, err);
                if (r == -EDQUOT)
                        return r;
                if (r == -EACCES)
                        return error_remedy(err, r,
                                            "Run it with sudo, as the recording was started.");
                if (r == 0 && (r = daemon_call(bus, method, reply, err, "u", id)) != -ESRCH)
                        return r;
        }

        error_format(err, 0, "no hotlined that can be reached is recording session %u", id);
        return error_remedy(err, -ESRCH,
                            "Use the HOTLINE_SOCKET, and the privilege, that it was started with.");
}

static int steer(const struct arguments *arguments, const char *method, uint32_t *id,
                 sd_bus_message **reply, struct error *err)
{
        _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        struct target target = { 0 };

        int r = find_target(arguments->operands[0] ?: arguments_get(arguments, "session"),
                            text_equal(method, "Stop"), &target, err);
        if (r < 0)
                return r;

        *id = target.id;
        if (!target.state)
                return call_either(method, target.id, reply, err);

        /* Where no daemon runs, the next one would resume the series. So it is started now. */
        r = daemon_connect(NULL, &bus, NULL, err) ?: call_either(method, target.id, reply, err);
        return r == -ESRCH ? refuse_ended(&target, err) : r;
}

static int run_pause(const struct arguments *arguments, struct error *err)
{
        uint32_t id = 0;
        int r = steer(arguments, "Pause", &id, NULL, err);
        if (r == 0)
                fprintf(stderr, "hotline: session %u is paused\n", id);
        return r;
}

static int run_resume(const struct arguments *arguments, struct error *err)
{
        uint32_t id = 0;
        int r = steer(arguments, "Resume", &id, NULL, err);
        if (r == 0)
                fprintf(stderr, "hotline: session %u is recording\n", id);
        return r;
}

static int run_stop(const struct arguments *arguments, struct error *err)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        const char *path = "", *problem = "";
        uint32_t id = 0;

        int r = steer(arguments, "Stop", &id, &reply, err);
        if (r == 0)
                r = sd_bus_message_read(reply, "ss", &path, &problem);
        if (r < 0)
                return r;

        terminal_line(&(struct terminal){ .file = stderr }, STYLE_PLAIN,
                      "hotline: session %u is saved as %s", id, path);
        return problem[0] ? error_set(err, -EIO, "%s", problem) : 0;
}

static const struct option_spec options[] = {
        { .name = "session",
          .letter = 's',
          .kind = VALUE_SESSION,
          .help = "the same as the operand; by default your newest live one" },
        { 0 },
};

const struct command pause_command = {
        .name = "pause",
        .operands = "[SESSION]",
        .operand_kind = VALUE_SESSION,
        .summary = "Stop sampling for now",
        .details = "Examples:\n  hotline pause\n  hotline pause nightly\n",
        .options = { options },
        .most_operands = 1,
        .run = run_pause,
};

const struct command resume_command = {
        .name = "resume",
        .operands = "[SESSION]",
        .operand_kind = VALUE_SESSION,
        .summary = "Go on sampling after a pause",
        .details = "Examples:\n  hotline resume\n  hotline resume nightly\n",
        .options = { options },
        .most_operands = 1,
        .run = run_resume,
};

const struct command stop_command = {
        .name = "stop",
        .operands = "[SESSION]",
        .operand_kind = VALUE_SESSION,
        .summary = "End a recording, and wait until its session is saved",
        .details = "Examples:\n  hotline stop && hotline report\n  hotline stop 7\n",
        .options = { options },
        .most_operands = 1,
        .run = run_stop,
};
