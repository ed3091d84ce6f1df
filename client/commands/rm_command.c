#include "client/commands/commands.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "query/session/session_list.h"

static int find_removable(const char *reference, struct session_place *place, struct error *err)
{
        _cleanup_(session_freep) struct session *session = NULL;

        int r = session_find_place(reference, place, err);
        if (r < 0)
                return r;
        if (session_place_is_being_recorded(place)) {
                error_format(err, 0, "session '%s' is still being recorded", reference);
                return error_remedy(err, -EBUSY, "End it first, with `hotline stop %.100s`.",
                                    reference);
        }

        /* In the store even a damaged file may go. Elsewhere, only what is surely a session. */
        return place->is_in_store ? 0 : session_open_place(place, SESSION_HEAD, &session, err);
}

static int remove_session(const char *path, struct error *err)
{
        static const char *const companions[] = { "-wal", "-shm" };

        if (unlink(path) < 0 && errno != ENOENT)
                return error_errno(err, "cannot remove %s", path);
        for (size_t i = 0; i < ARRAY_SIZE(companions); i++) {
                _cleanup_free_ char *companion = text_format("%s%s", path, companions[i]);
                if (companion && unlink(companion) < 0 && errno != ENOENT)
                        log_ignored(negative_errno(), NULL, "removing %s", companion);
        }
        return 0;
}

static void remove_all_files(const struct store_path *folder)
{
        _cleanup_(closedirp) DIR *directory = opendir(folder->text);

        for (const struct dirent *entry; directory && (entry = readdir(directory));)
                if (unlinkat(dirfd(directory), entry->d_name, 0) < 0 && errno != EISDIR)
                        log_ignored(negative_errno(), NULL, "removing %s/%s", folder->text,
                                    entry->d_name);
}

/* All that is in a live folder is the daemon's. In any other, only the parts are removed. */
static int remove_folder(const struct store_path *folder, bool is_live, struct error *err)
{
        _cleanup_vector_ u32_vector parts = { 0 };

        int r = store_list_parts(folder, &parts);
        if (r < 0)
                return error_system(err, r, "cannot list %s", folder->text);

        vector_foreach(part, &parts) {
                r = remove_session(store_part(folder, *part).text, err);
                if (r < 0)
                        return r;
        }

        if (is_live)
                remove_all_files(folder);
        if (rmdir(folder->text) < 0 && errno != ENOENT)
                return error_errno(err, "cannot remove %s", folder->text);
        return 0;
}

/* The live folder goes first: while it is there, the daemon may resume the series. */
static int remove_place(const struct session_place *place, struct error *err)
{
        if (!place->is_series)
                return remove_session(session_place_path(place), err);

        if (place->live.text[0]) {
                int r = remove_folder(&place->live, /* is_live= */ true, err);
                if (r == -EACCES)
                        return error_remedy(err, r,
                                            "The series is to go on when hotlined starts; "
                                            "stop it then, or remove it with sudo.");
                if (r < 0)
                        return r;
        }
        return remove_folder(&place->path, /* is_live= */ false, err);
}

static int run_rm(const struct arguments *arguments, struct error *err)
{
        _cleanup_free_ struct session_place *places =
                calloc(arguments->operand_count, sizeof(*places));
        if (!places)
                return error_no_memory(err);

        /* All are found first, so that a mistake in any name removes nothing. */
        for (size_t i = 0; i < arguments->operand_count; i++) {
                int r = find_removable(arguments->operands[i], &places[i], err);
                if (r < 0)
                        return r;
        }
        for (size_t i = 0; i < arguments->operand_count; i++) {
                int r = remove_place(&places[i], err);
                if (r < 0)
                        return r;
        }
        return 0;
}

const struct command rm_command = {
        .name = "rm",
        .operands = "SESSION...",
        .operand_kind = VALUE_SESSION,
        .summary = "Remove sessions",
        .details = "Examples:\n  hotline rm 3 4 before\n",
        .fewest_operands = 1,
        .most_operands = SIZE_MAX,
        .run = run_rm,
};
