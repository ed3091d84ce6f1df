#include "daemon/spool/series.h"

#include <sys/file.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

enum {
        /* A day has parts of 15 minutes. Each stores its names and code afresh, so shorter ones
         * cost more. */
        PARTS_OF_AGE = 96,
        SHORTEST_PART_S = 10,
        LONGEST_PART_S = 900,

        PARTS_OF_BUDGET = 8,
        LARGEST_PART = 32 << 20,
};

/* Whoever looks for a series to resume tests the lock for a moment. */
static int lock_request(struct live_session *place)
{
        place->lock_fd = open(store_series_request(&place->root, place->owner, place->id).text,
                              O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (place->lock_fd < 0)
                return negative_errno();

        for (int tries = 0; tries < 20; tries++) {
                if (flock(place->lock_fd, LOCK_EX | LOCK_NB) == 0)
                        return 0;
                usleep(1000);
        }
        closep(&place->lock_fd);
        return -EBUSY;
}

static int save_request(const struct series *series)
{
        _cleanup_vector_ byte_vector text = { 0 };
        int fd = series->place.lock_fd;

        return record_request_save(series->request, &text) ?: file_write_all(fd, text.items, text.count) ?: fsync(fd) < 0 ? negative_errno() : 0;
}

/* Returns the descriptor of their folder. */
static int list_sealed_parts(const struct series *series, u32_vector *parts)
{
        _cleanup_close_ int fd = live_session_open_destination(&series->place);
        struct store_path folder;

        snprintf(folder.text, sizeof(folder.text), "/proc/self/fd/%d", fd);
        return fd < 0 ? fd : store_list_parts(&folder, parts) ?: take_fd(fd);
}

int series_open(struct series *series, const struct store_path *root,
                const struct record_request *request, struct error *err)
{
        _cleanup_vector_ u32_vector parts = { 0 };

        *series = (struct series){ { .root = *root,
                                     .id = request->series_id,
                                     .is_of_series = true,
                                     .owner = request->owner,
                                     .owner_group = request->owner_group,
                                     .lock_fd = -1 },
                                   request };

        int r = live_session_make_series(&series->place) ?: lock_request(&series->place);
        if (r == -EBUSY)
                return error_set(err, r, "series %u is being recorded already", series->place.id);
        if (r == 0 && !request->series_id)
                r = save_request(series);

        _cleanup_close_ int folder_fd = r < 0 ? r : list_sealed_parts(series, &parts);
        if (folder_fd < 0)
                return store_explain_failure(root, folder_fd, err);

        /* The recorders before this one may have died before they could do it. */
        series_trim(series);
        series->last_part = parts.count ? *vector_last(&parts) : 0;
        return 0;
}

void series_close(struct series *series)
{
        const struct live_session *place = &series->place;
        if (place->lock_fd < 0)
                return;

        if (rmdir(store_series(&place->root, STORE_FINISHED, place->owner, place->id).text) == 0)
                series_forget(&place->root, place->owner, place->id);
        rmdir(store_series(&place->root, STORE_LIVE, place->owner, place->id).text);
        live_session_close(&series->place);
}

int series_add_part(struct series *series, uint64_t started_ns, struct live_session *part,
                    struct error *err)
{
        *part = series->place;
        part->lock_fd = -1;
        part->part = series->last_part =
                MAX((uint32_t)(started_ns / NS_PER_S), series->last_part + 1);
        return live_session_create(part, err);
}

bool series_part_is_full(const struct series *series, uint64_t started_ns, uint64_t until_ns,
                         uint64_t bytes)
{
        const struct record_request *request = series->request;
        uint64_t part_ns =
                NS_PER_S * (request->rotate_s
                                    ?: MIN(MAX(request->keep_s / PARTS_OF_AGE, SHORTEST_PART_S),
                                           LONGEST_PART_S));

        return started_ns / part_ns != until_ns / part_ns ||
               bytes > MIN(request->keep_bytes / PARTS_OF_BUDGET, LARGEST_PART);
}

void series_trim(const struct series *series)
{
        const struct record_request *request = series->request;
        uint64_t room = request->keep_bytes -
                        MIN(request->keep_bytes / PARTS_OF_BUDGET, LARGEST_PART),
                 used = 0;
        time_t oldest = time(NULL) - request->keep_s;
        _cleanup_vector_ u32_vector parts = { 0 };
        _cleanup_close_ int folder_fd = list_sealed_parts(series, &parts);

        /* A part was last written as it ended. The newest stays in any case. */
        for (size_t i = parts.count; folder_fd >= 0 && i-- > 0;) {
                char name[32];
                struct stat status;

                snprintf(name, sizeof(name), "%u" SESSION_SUFFIX, parts.items[i]);
                if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
                        continue;

                /* `symbolize` writes a part again, but the next one's number still tells its end.
                 */
                used += status.st_size;
                if (i + 1 < parts.count &&
                    (used > room || MIN(status.st_mtime, (time_t)parts.items[i + 1]) < oldest))
                        unlinkat(folder_fd, name, 0);
        }
}

void series_set_paused(const struct store_path *root, uid_t owner, uint32_t id, bool paused)
{
        struct store_path mark = store_series_pause(root, owner, id);

        if (paused)
                mknod(mark.text, S_IFREG | 0600, 0);
        else
                unlink(mark.text);
}

bool series_is_paused(const struct store_path *root, uid_t owner, uint32_t id)
{
        return access(store_series_pause(root, owner, id).text, F_OK) == 0;
}

void series_forget(const struct store_path *root, uid_t owner, uint32_t id)
{
        series_set_paused(root, owner, id, false);
        unlink(store_series_request(root, owner, id).text);
        rmdir(store_series(root, STORE_LIVE, owner, id).text);
}

/* `*text` holds the request's strings. -EIDRM if the series has been removed. */
static int load_request(const struct store_path *root, uid_t owner, uint32_t id, char **text,
                        struct record_request *request)
{
        struct stat status;
        size_t size;

        int r = file_read(text, &size, "%s", store_series_request(root, owner, id).text)
                        ?: record_request_load(request, *text, size);
        request->series_id = id;

        /* `hotline rm` cannot reach the live folder. */
        return r == 0 && lstat(store_series(root, STORE_FINISHED, owner, id).text, &status) < 0 &&
                               errno == ENOENT
                       ? -EIDRM
                       : r;
}

void series_visit_saved(const struct store_path *root,
                        void (*visit)(void *context, struct record_request *request,
                                      bool is_being_recorded),
                        void *context)
{
        _cleanup_vector_ u32_vector owners = { 0 };

        file_list_numbers(root->text, "", &owners);
        vector_foreach(owner, &owners) {
                _cleanup_vector_ u32_vector ids = { 0 };

                file_list_numbers(store_folder(root, STORE_LIVE, *owner).text, SERIES_SUFFIX, &ids);
                vector_foreach(id, &ids) {
                        struct record_request request = RECORD_REQUEST_DEFAULTS;
                        _cleanup_free_ char *text = NULL;
                        bool is_held = store_is_being_recorded(
                                store_series_request(root, *owner, *id).text);

                        int r = load_request(root, *owner, *id, &text, &request);
                        if (r == 0)
                                visit(context, &request, is_held);
                        else if (r == -EIDRM && !is_held)
                                series_forget(root, *owner, *id);
                }
        }
}
