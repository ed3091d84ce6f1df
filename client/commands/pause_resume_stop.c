/* The commands that control a recording that is under way. */

#include <sys/stat.h>

#include "client/commands/commands.h"
#include "client/control/daemon_link.h"
#include "client/control/launch.h"
#include "client/output/text/terminal.h"
#include "client/output/text/views/recap.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/process_tree.h"
#include "lib/base/text.h"
#include "query/session/caller.h"
#include "query/session/session_list.h"

struct recording {
        uint32_t id;
        const char *state; /* NULL while it is being recorded */
};

/* For a session that is not being recorded: whether it is a series that the daemon will resume.
 * Such a series keeps its live folder. */
static bool is_suspended(const struct session_place *place)
{
        return place->is_series && access(place->live.text, F_OK) == 0;
}

/* Whether our process is one that the session's targets have started. The session may not list the
 * newest of those yet, so our ancestors are tried, up to the first that is older than it. */
static bool is_attached_to_us(const struct session *session)
{
        struct lineage lineage;

        for (uint32_t pid = getppid(); pid && process_read_lineage(pid, &lineage) == 0;
             pid = lineage.parent_pid) {
                vector_foreach(process, &session->processes)
                        if (process->pid == pid && process->end_ns == NOT_MEASURED)
                                return true;
                if (lineage.started_ns + NS_PER_S / sysconf(_SC_CLK_TCK) < session->row.started_ns)
                        break;
        }
        return false;
}

static bool records_us(const struct session_place *place)
{
        _cleanup_(session_freep) struct session *session = NULL;
        struct error ignored = { 0 };

        int r = place->is_series ? 0 : session_open_place(place, SESSION_HEAD, &session, &ignored);
        log_ignored(r, &ignored, "opening a live session");
        if (!session || !text_equal(session->row.mode, "attach"))
                return false;

        r = session_reader_load(session->reader, TABLE_PROCESSES, &session->processes,
                                &session->arena, &ignored);
        log_ignored(r, &ignored, "reading the processes of session %u", session->row.number);
        return r >= 0 && is_attached_to_us(session);
}

/* The recording that is attached to the process that runs us, or else the caller's newest. */
static int find_default(bool accepts_suspended, struct recording *out, struct error *err)
{
        _cleanup_(session_list_free) struct session_list list = { 0 };

        int r = session_list_read(&list, err);
        if (r < 0)
                return r;

        for (size_t i = list.entries.count; i-- > 0;) {
                const struct listed_session *entry = &list.entries.items[i];
                struct session_place place = session_list_place(&list, entry);

                if (entry->area != STORE_LIVE || entry->owner != caller_get().uid)
                        continue;
                if (session_place_is_being_recorded(&place)) {
                        bool is_ours = records_us(&place);

                        if (is_ours || !out->id || out->state)
                                *out = (struct recording){ .id = entry->id };
                        if (is_ours)
                                return 0;
                } else if (accepts_suspended && !out->id && is_suspended(&place)) {
                        *out = (struct recording){ .id = entry->id, .state = "stopped" };
                }
        }
        if (out->id)
                return 0;

        error_format(err, 0, "nothing of yours is being recorded");
        return error_remedy(
                err, -ESRCH,
                "`hotline start` begins a recording, and `hotline list` shows your sessions.");
}

static int refuse_ended(const struct recording *recording, struct error *err)
{
        error_format(err, 0, "session %u is not being recorded: it is %s", recording->id,
                     recording->state);
        return error_remedy(err, -ESRCH, "`hotline report -s %u` shows it.", recording->id);
}

/* Finds the session that `reference` names, or else the default one. `out` starts zeroed. */
static int find_recording(const char *reference, bool accepts_suspended, struct recording *out,
                          struct error *err)
{
        _cleanup_(session_freep) struct session *session = NULL;
        struct session_place place;
        if (!reference)
                return find_default(accepts_suspended, out, err);

        int r = session_find_place(reference, &place, err);
        if (r < 0)
                return r;

        r = session_open_place(&place, SESSION_HEAD, &session, err);
        if (r < 0)
                return r;

        out->id = session->row.number;
        if (session_is_live(session))
                return 0;

        out->state = text_equal(session->row.state, "complete") ? "complete" : "interrupted";
        return accepts_suspended && is_suspended(&place) ? 0 : refuse_ended(out, err);
}

/* The service may have the recording, or a daemon that was started on demand. */
static int call_either_daemon(const char *method, uint32_t id, sd_bus_message **reply,
                              struct error *err)
{
        bool has_timed_out = false;

        for (enum daemon_kind kind = DAEMON_SERVICE; kind <= DAEMON_ON_DEMAND; kind++) {
                _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

                int r = daemon_connect_to(kind, /* event= */ NULL, &bus, err);
                if (r == -EDQUOT)
                        return r;
                if (r == -EACCES && !has_timed_out)
                        return error_remedy(err, r,
                                            "Run it with sudo, as the recording was started.");
                if (r < 0) {
                        log_ignored(r, err, "looking for the daemon of session %u", id);
                        has_timed_out |= r == -ETIMEDOUT;
                        continue;
                }

                r = daemon_call(bus, method, reply, err, "u", id);
                if (r != -ESRCH)
                        return r;
        }

        if (has_timed_out)
                return error_set(err, -ETIMEDOUT, "hotlined does not answer");

        error_format(err, 0, "no hotlined that can be reached is recording session %u", id);
        return error_remedy(err, -ESRCH,
                            "Use the HOTLINE_SOCKET, and the privilege, that it was started with.");
}

/* `hotline record` tells a command that it launches which session is its own. */
static const char *find_reference(const struct arguments *arguments)
{
        const char *given = arguments->operands[0] ?: arguments_get(arguments, "session");
        const char *inherited = getenv(SESSION_VARIABLE);

        if (given)
                return given;
        return inherited && inherited[0] ? inherited : NULL;
}

/* Calls the method on the recording that the arguments name. `reply` may be NULL. */
static int call_on_recording(const struct arguments *arguments, const char *method, uint32_t *id,
                             sd_bus_message **reply, struct error *err)
{
        _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        struct recording recording = { 0 };

        int r = find_recording(find_reference(arguments), text_equal(method, "Stop"), &recording,
                               err);
        if (r < 0)
                return r;

        *id = recording.id;
        if (!recording.state)
                return call_either_daemon(method, recording.id, reply, err);

        /* If no daemon runs, the next one would resume the series. So one is started, to stop it.
         */
        r = daemon_connect(/* event= */ NULL, &bus, /* kind= */ NULL, err);
        if (r < 0)
                return r;

        r = call_either_daemon(method, recording.id, reply, err);
        return r == -ESRCH ? refuse_ended(&recording, err) : r;
}

static int run_pause(const struct arguments *arguments, struct error *err)
{
        uint32_t id = 0;

        int r = call_on_recording(arguments, "Pause", &id, /* reply= */ NULL, err);
        if (r < 0)
                return r;

        fprintf(stderr, "hotline: session %u is paused\n", id);
        return 0;
}

static int run_resume(const struct arguments *arguments, struct error *err)
{
        uint32_t id = 0;

        int r = call_on_recording(arguments, "Resume", &id, /* reply= */ NULL, err);
        if (r < 0)
                return r;

        fprintf(stderr, "hotline: session %u is recording\n", id);
        return 0;
}

/* A series can be far too long to sum up in passing, and the `record` that launched us prints its
 * own summary. A `record -o` elsewhere may move the file at any moment, so a failure is no error.
 */
static void sum_up(uint32_t id, const char *path)
{
        struct error ignored = { 0 };
        struct stat status;
        char number[16];

        snprintf(number, sizeof(number), "%u", id);
        if (text_equal(getenv(SESSION_VARIABLE) ?: "", number) || stat(path, &status) < 0 ||
            !S_ISREG(status.st_mode))
                return;

        int r = recap_write(path, number, &ignored);
        log_ignored(r, &ignored, "summing up session %u", id);
}

static int run_stop(const struct arguments *arguments, struct error *err)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        const char *path = "", *problem = "";
        uint32_t id = 0;

        int r = call_on_recording(arguments, "Stop", &id, &reply, err);
        if (r < 0)
                return r;

        r = sd_bus_message_read(reply, "ss", &path, &problem);
        if (r < 0)
                return r;

        terminal_line(&(struct terminal){ .file = stderr }, STYLE_PLAIN,
                      "hotline: session %u is saved as %s", id, path);
        sum_up(id, path);
        return problem[0] ? error_set(err, -EIO, "%s", problem) : 0;
}

static const struct option_spec options[] = {
        { .name = "session",
          .letter = 's',
          .kind = VALUE_SESSION,
          .help = "the same as the operand; by default a target's own, or your newest" },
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
        .summary = "End a recording, and sum it up once it is saved",
        .details = "Examples:\n  hotline stop && hotline report\n  hotline stop 7\n",
        .options = { options },
        .most_operands = 1,
        .run = run_stop,
};
