#include "query/session/merge/session_place.h"

#include <assert.h>
#include <sys/stat.h>

#include "lib/base/log.h"
#include "lib/base/text.h"

static bool is_folder(const char *path)
{
        struct stat status;
        return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* A copy of a series may have any name. */
static bool holds_parts(const struct store_path *folder)
{
        _cleanup_vector_ u32_vector parts = { 0 };
        _cleanup_(session_freep) struct session *head = NULL;
        struct error err = { 0 };

        int r = store_list_parts(folder, &parts);
        log_ignored(r, /* err= */ NULL, "listing %s", folder->text);
        if (r < 0 || parts.count == 0)
                return false;

        r = session_open(store_part(folder, *vector_last(&parts)).text, SESSION_HEAD, &head, &err);
        log_ignored(r, &err, "finding out whether %s is a series", folder->text);
        return r >= 0 && head->row.keep_s;
}

/* Cuts off the last name of a path, and returns it. */
static const char *take_name(char *path)
{
        char *slash = strrchr(path, '/');
        if (!slash)
                return "";
        *slash = '\0';
        return slash + 1;
}

/* Recognises ROOT/UID/N.series and ROOT/live/UID/N.series. */
static bool find_series_in_store(const char *path, struct session_place *out)
{
        struct store_path root;
        if (!realpath(path, root.text))
                text_copy(root.text, sizeof(root.text), path);

        char *suffix, *end;
        uint32_t id = strtoul(take_name(root.text), &suffix, 10);
        const char *owner_name = take_name(root.text);
        uid_t owner = strtoul(owner_name, &end, 10);
        if (!text_equal(suffix, SERIES_SUFFIX) || end == owner_name || *end)
                return false;

        if (text_ends_with(root.text, "/live"))
                take_name(root.text);
        struct store_path sealed = store_series(&root, STORE_FINISHED, owner, id);
        struct store_path live = store_series(&root, STORE_LIVE, owner, id);
        if (!is_folder(sealed.text) && !is_folder(live.text))
                return false;

        *out = (struct session_place){ .path = sealed, .live = live, .is_series = true };
        return true;
}

void session_place_of_path(const char *path, struct session_place *out)
{
        if (find_series_in_store(path, out))
                return;

        *out = (struct session_place){ 0 };
        text_copy(out->path.text, sizeof(out->path.text), path);
        out->is_series = is_folder(path) && holds_parts(&out->path);
}

const char *session_place_path(const struct session_place *place)
{
        if (access(place->path.text, F_OK) < 0 && access(place->live.text, F_OK) == 0)
                return place->live.text;
        return place->path.text;
}

int session_place_list_parts(const struct session_place *place, u32_vector *parts,
                             struct error *err)
{
        assert(parts->count == 0);

        if (!place->is_series)
                return vector_push(parts, 0);

        /* Sealing moves a part from the first folder to the second. In this order, one that moves
         * during the listing is seen twice, and is never missed. */
        const struct store_path *folders[] = { &place->live, &place->path };
        for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
                if (!folders[i]->text[0])
                        continue;

                int r = store_list_parts(folders[i], parts);
                if (r < 0)
                        return error_system(err, r, "cannot list %s", folders[i]->text);
        }

        size_t kept = 0;
        vector_foreach(part, parts)
                if (kept == 0 || *part != parts->items[kept - 1])
                        parts->items[kept++] = *part;
        parts->count = kept;
        return 0;
}

static struct store_path file_in(const struct session_place *place, const struct store_path *path,
                                 uint32_t part)
{
        return place->is_series ? store_part(path, part) : *path;
}

int session_place_open(const struct session_place *place, uint32_t part, struct session **out,
                       struct error *err)
{
        struct store_path sealed = file_in(place, &place->path, part);

        if (place->live.text[0] && access(sealed.text, F_OK) < 0) {
                _cleanup_(session_freep) struct session *head = NULL;
                int r = session_open(file_in(place, &place->live, part).text, SESSION_HEAD, &head,
                                     err);

                /* If the part was sealed meanwhile, its log may have been removed before the open,
                 * and only the sealed file can be trusted. */
                if (access(sealed.text, F_OK) < 0) {
                        if (r == 0)
                                *out = take_pointer(head);
                        return r == -EINVAL || r == -EBADMSG ? -EAGAIN : r;
                }
        }

        int r = session_open(sealed.text, SESSION_HEAD, out, err);
        if (r < 0 && access(sealed.text, F_OK) < 0 && errno == ENOENT)
                return -ENOENT;
        return r;
}

bool session_place_is_being_recorded(const struct session_place *place)
{
        _cleanup_vector_ u32_vector parts = { 0 };
        if (!place->is_series)
                return store_is_being_recorded(session_place_path(place));

        /* A second look finds the part that took over during the first. */
        for (int look = 0; look < 2 && place->live.text[0]; look++) {
                parts.count = 0;
                int r = store_list_parts(&place->live, &parts);
                log_ignored(r, /* err= */ NULL, "listing %s", place->live.text);

                vector_foreach(part, &parts)
                        if (store_is_being_recorded(store_part(&place->live, *part).text))
                                return true;
        }
        return false;
}
