/* pause, resume and stop. */

#include "client/caller.h"
#include "client/commands/commands.h"
#include "client/daemon_link.h"
#include "client/render/terminal.h"
#include "client/session_list.h"

static int find_newest_live(uint32_t *id, struct error *err)
{
        _cleanup_(session_list_free) struct session_list list = { 0 };

        int r = session_list_read(&list, err);
        for (size_t i = list.entries.count; r == 0 && i-- > 0;) {
                const struct listed_session *entry = &list.entries.items[i];

                struct session_place place = session_list_place(&list, entry);

                if (entry->area == STORE_LIVE && entry->owner == caller_get().uid &&
                    session_place_is_being_recorded(&place)) {
                        *id = entry->id;
                        return 0;
                }
        }
        if (r < 0)
                return r;

        error_format(err, 0, "nothing of yours is being recorded");
        return error_remedy(
                err, -ESRCH,
                "`hotline start` begins a recording, and `hotline list` shows your sessions.");
}

static int find_live(const char *reference, uint32_t *id, struct error *err)
{
        _cleanup_(session_freep) struct session *session = NULL;
        if (!reference)
                return find_newest_live(id, err);

        int r = session_find(reference, SESSION_HEAD, &session, err);
        if (r < 0)
                return r;
        if (!session_is_live(session)) {
                error_format(err, 0, "session %u is not being recorded: it is %s",
                             session->row.number, session->row.state);
                return error_remedy(err, -ESRCH, "`hotline report -s %u` shows it.",
                                    session->row.number);
        }

        *id = session->row.number;
        return 0;
}

/* Either daemon may have the recording. */
static int steer(const struct arguments *arguments, const char *method, uint32_t *id,
                 sd_bus_message **reply, struct error *err)
{
        int r = find_live(arguments->operands[0] ?: arguments_get(arguments, "session"), id, err);
        if (r < 0)
                return r;

        for (enum daemon_kind kind = DAEMON_SERVICE; kind <= DAEMON_ON_DEMAND; kind++) {
                _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

                r = daemon_connect_to(kind, NULL, &bus, err);
                if (r == -EDQUOT)
                        return r;
                if (r == -EACCES)
                        return error_remedy(err, r,
                                            "Run it with sudo, as the recording was started.");
                if (r == 0 && (r = daemon_call(bus, method, reply, err, "u", *id)) != -ESRCH)
                        return r;
        }

        error_format(err, 0, "no hotlined that can be reached is recording session %u", *id);
        return error_remedy(err, -ESRCH,
                            "Use the HOTLINE_SOCKET, and the privilege, that it was started with.");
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
        { "session", 's', "SESSION", "the same as the operand; by default your newest live one" },
        { 0 },
};

const struct command pause_command = {
        .name = "pause",
        .operands = "[SESSION]",
        .summary = "Stop sampling for now",
        .details = "Examples:\n  hotline pause\n  hotline pause nightly\n",
        .options = { options },
        .most_operands = 1,
        .run = run_pause,
};

const struct command resume_command = {
        .name = "resume",
        .operands = "[SESSION]",
        .summary = "Go on sampling after a pause",
        .details = "Examples:\n  hotline resume\n  hotline resume nightly\n",
        .options = { options },
        .most_operands = 1,
        .run = run_resume,
};

const struct command stop_command = {
        .name = "stop",
        .operands = "[SESSION]",
        .summary = "End a recording, and wait until its session is saved",
        .details = "Examples:\n  hotline stop && hotline report\n  hotline stop 7\n",
        .options = { options },
        .most_operands = 1,
        .run = run_stop,
};
