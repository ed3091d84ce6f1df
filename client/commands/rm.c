#include "client/commands/commands.h"
#include "client/session_list.h"
#include "lib/base/text.h"

static int find_removable(const char *reference, struct store_path *path, struct error *err)
{
        _cleanup_(session_freep) struct session *session = NULL;
        bool is_in_store;

        int r = session_find_path(reference, path, &is_in_store, err);
        if (r < 0)
                return r;
        if (store_is_being_recorded(path->text)) {
                error_format(err, 0, "session '%s' is still being recorded", reference);
                return error_remedy(err, -EBUSY, "End it first, with `hotline stop %.100s`.",
                                    reference);
        }

        /* In the store even a damaged file may go. Elsewhere, only what is surely a session. */
        return is_in_store ? 0 : session_open(path->text, SESSION_HEAD, &session, err);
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

/* A mistake in any name removes nothing. */
static int run_rm(const struct arguments *arguments, struct error *err)
{
        _cleanup_free_ struct store_path *paths = calloc(arguments->operand_count, sizeof(*paths));
        int r = paths ? 0 : error_no_memory(err);

        for (size_t i = 0; i < arguments->operand_count && r == 0; i++)
                r = find_removable(arguments->operands[i], &paths[i], err);
        for (size_t i = 0; i < arguments->operand_count && r == 0; i++)
                r = remove_session(paths[i].text, err);
        return r;
}

const struct command rm_command = {
        .name = "rm",
        .operands = "SESSION...",
        .summary = "Remove sessions",
        .details = "Examples:\n  hotline rm 3 4 before\n",
        .fewest_operands = 1,
        .most_operands = SIZE_MAX,
        .run = run_rm,
};
