#include "client/commands/commands.h"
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
                if (companion)
                        unlink(companion);
        }
        return 0;
}

/* Whatever else is in the folder stays, unless the daemon keeps it there. */
static int remove_folder(const struct store_path *folder, bool is_live, struct error *err)
{
        _cleanup_vector_ u32_vector parts = { 0 };

        int r = store_list_parts(folder, &parts);
        if (r < 0)
                return error_system(err, r, "cannot list %s", folder->text);
        for (size_t i = 0; i < parts.count && r == 0; i++)
                r = remove_session(store_part(folder, parts.items[i]).text, err);

        _cleanup_(closedirp) DIR *rest = r == 0 && is_live ? opendir(folder->text) : NULL;
        for (const struct dirent *entry; rest && (entry = readdir(rest));)
                unlinkat(dirfd(rest), entry->d_name, 0);
        if (r == 0 && rmdir(folder->text) < 0 && errno != ENOENT)
                return error_errno(err, "cannot remove %s", folder->text);
        return r;
}

/* The live folder goes first: while it is there, the daemon may take the series up again. */
static int remove_place(const struct session_place *place, struct error *err)
{
        if (!place->is_series)
                return remove_session(session_place_path(place), err);

        int r = place->live.text[0] ? remove_folder(&place->live, true, err) : 0;
        if (r == -EACCES)
                return error_remedy(err, r,
                                    "The series is to go on when hotlined starts; stop it then, or "
                                    "remove it with sudo.");
        return r ?: remove_folder(&place->path, false, err);
}

/* A mistake in any name removes nothing. */
static int run_rm(const struct arguments *arguments, struct error *err)
{
        _cleanup_free_ struct session_place *places =
                calloc(arguments->operand_count, sizeof(*places));
        int r = places ? 0 : error_no_memory(err);

        for (size_t i = 0; i < arguments->operand_count && r == 0; i++)
                r = find_removable(arguments->operands[i], &places[i], err);
        for (size_t i = 0; i < arguments->operand_count && r == 0; i++)
                r = remove_place(&places[i], err);
        return r;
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
