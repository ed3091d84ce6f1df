#include "daemon/spool/series.h"

#include <assert.h>
#include <sys/file.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        /* A series that keeps a day has parts of 15 minutes. Each part stores its names and code
         * afresh, so shorter ones would take more room. */
        PARTS_OF_AGE = 96,
        SHORTEST_PART_S = 10,
        LONGEST_PART_S = 900,

        PARTS_OF_BUDGET = 8,
        LARGEST_PART = 32 << 20,
};

/* Takes the lock that says that the series is being recorded. It tries several times, because a
 * daemon that looks for series to resume holds the lock for a moment to test it. */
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

        int r = record_request_save(series->request, &text);
        if (r < 0)
                return r;

        r = file_write_all(fd, text.items, text.count);
        if (r < 0)
                return r;

        if (fsync(fd) < 0)
                return negative_errno();
        return 0;
}

/* Returns the descriptor of their folder. */
static int list_sealed_parts(const struct series *series, u32_vector *parts)
{
        _cleanup_close_ int fd = live_session_open_destination(&series->place);
        if (fd < 0)
                return fd;

        struct store_path folder;
        snprintf(folder.text, sizeof(folder.text), "/proc/self/fd/%d", fd);
        int r = store_list_parts(&folder, parts);
        if (r < 0)
                return r;

        return take_fd(fd);
}

int series_open(struct series *series, const struct store_path *root,
                const struct record_request *request, struct error *err)
{
        assert(request->keep_s > 0);

        *series = (struct series){
                .place = { .root = *root,
                           .id = request->series_id,
                           .is_of_series = true,
                           .owner = request->owner,
                           .owner_group = request->owner_group,
                           .lock_fd = -1 },
                .request = request,
        };

        int r = live_session_make_series(&series->place);
        if (r < 0)
                return store_explain_failure(root, r, err);

        r = lock_request(&series->place);
        if (r == -EBUSY)
                return error_set(err, r, "series %u is being recorded already", series->place.id);
        if (r < 0)
                return store_explain_failure(root, r, err);

        if (!request->series_id) {
                r = save_request(series);
                if (r < 0)
                        return store_explain_failure(root, r, err);
        }

        _cleanup_vector_ u32_vector parts = { 0 };
        _cleanup_close_ int folder_fd = list_sealed_parts(series, &parts);
        if (folder_fd < 0)
                return store_explain_failure(root, folder_fd, err);

        /* Earlier recorders of this series may have died before they could trim it. */
        series_trim(series);
        series->last_part = parts.count ? *vector_last(&parts) : 0;
        return 0;
}

/* A process cannot be found again: its PID may be another's by then. */
static bool can_be_resumed(const struct record_request *request)
{
        return record_request_mode(request) == RECORD_SYSTEM || request->cgroup_path;
}

void series_close(struct series *series)
{
        const struct live_session *place = &series->place;
        if (place->lock_fd < 0)
                return;

        if (rmdir(store_series(&place->root, STORE_FINISHED, place->owner, place->id).text) == 0 ||
            !can_be_resumed(series->request))
                series_forget(&place->root, place->owner, place->id);
        rmdir(store_series(&place->root, STORE_LIVE, place->owner, place->id).text);
        live_session_close(&series->place);
}

int series_add_part(struct series *series, uint64_t started_ns, struct live_session *part,
                    struct error *err)
{
        assert(series->place.lock_fd >= 0);

        *part = series->place;
        part->lock_fd = -1;
        part->part = series->last_part =
                MAX((uint32_t)(started_ns / NS_PER_S), series->last_part + 1);
        return live_session_create(part, err);
}

static uint64_t part_duration_s(const struct record_request *request)
{
        if (request->rotate_s)
                return request->rotate_s;
        return MIN(MAX(request->keep_s / PARTS_OF_AGE, SHORTEST_PART_S), LONGEST_PART_S);
}

static uint64_t part_budget_bytes(const struct record_request *request)
{
        return MIN(request->keep_bytes / PARTS_OF_BUDGET, LARGEST_PART);
}

bool series_part_is_full(const struct series *series, uint64_t started_ns, uint64_t until_ns,
                         uint64_t bytes)
{
        uint64_t part_ns = part_duration_s(series->request) * NS_PER_S;

        return started_ns / part_ns != until_ns / part_ns ||
               bytes > part_budget_bytes(series->request);
}

void series_trim(const struct series *series)
{
        const struct record_request *request = series->request;
        uint64_t room = request->keep_bytes - part_budget_bytes(request);
        uint64_t used = 0;
        time_t oldest = time(NULL) - request->keep_s;

        _cleanup_vector_ u32_vector parts = { 0 };
        _cleanup_close_ int folder_fd = list_sealed_parts(series, &parts);
        if (folder_fd < 0) {
                log_ignored(folder_fd, /* err= */ NULL, "trimming series %u", series->place.id);
                return;
        }

        for (size_t i = parts.count; i-- > 0;) {
                char name[32];
                struct stat status;

                snprintf(name, sizeof(name), "%u" SESSION_SUFFIX, parts.items[i]);
                if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
                        continue;

                /* The newest part stays in any case. */
                used += status.st_size;
                if (i + 1 == parts.count)
                        continue;

                /* A part ended when it was last written, unless `hotline symbolize` has written it
                 * since. The next part's number is the second at which that one began. */
                time_t ended = MIN(status.st_mtime, (time_t)parts.items[i + 1]);
                if ((used > room || ended < oldest) && unlinkat(folder_fd, name, 0) < 0)
                        log_ignored(negative_errno(), /* err= */ NULL, "removing part %s", name);
        }
}

void series_set_paused(const struct store_path *root, uid_t owner, uint32_t id, bool paused)
{
        struct store_path mark = store_series_pause(root, owner, id);

        int r = paused ? mknod(mark.text, S_IFREG | 0600, 0) : unlink(mark.text);
        if (r < 0 && errno != (paused ? EEXIST : ENOENT))
                log_ignored(negative_errno(), /* err= */ NULL, "changing %s", mark.text);
}

bool series_is_paused(const struct store_path *root, uid_t owner, uint32_t id)
{
        return access(store_series_pause(root, owner, id).text, F_OK) == 0;
}

void series_forget(const struct store_path *root, uid_t owner, uint32_t id)
{
        series_set_paused(root, owner, id, /* paused= */ false);
        unlink(store_series_request(root, owner, id).text);
        rmdir(store_series(root, STORE_LIVE, owner, id).text);
}

/* `*text` holds the request's strings. -EIDRM if the series has been removed, or ends with its
 * recorder. */
static int load_request(const struct store_path *root, uid_t owner, uint32_t id, char **text,
                        struct record_request *request)
{
        size_t size;
        int r = file_read(text, &size, "%s", store_series_request(root, owner, id).text);
        if (r < 0)
                return r;

        r = record_request_load(request, *text, size);
        if (r < 0)
                return r;
        request->series_id = id;
        if (!can_be_resumed(request))
                return -EIDRM;

        /* `hotline rm` removes the finished folder. It has no right to the live one. */
        struct stat status;
        if (lstat(store_series(root, STORE_FINISHED, owner, id).text, &status) < 0 &&
            errno == ENOENT)
                return -EIDRM;
        return 0;
}

void series_visit_saved(const struct store_path *root,
                        void (*visit)(void *context, struct record_request *request,
                                      bool is_being_recorded),
                        void *context)
{
        _cleanup_vector_ u32_vector owners = { 0 };

        int r = file_list_numbers(root->text, /* suffix= */ "", &owners);
        log_ignored(r, /* err= */ NULL, "listing %s", root->text);
        vector_foreach(owner, &owners) {
                _cleanup_vector_ u32_vector ids = { 0 };

                r = file_list_numbers(store_folder(root, STORE_LIVE, *owner).text, SERIES_SUFFIX,
                                      &ids);
                log_ignored(r, /* err= */ NULL, "listing the series of user %u", *owner);
                vector_foreach(id, &ids) {
                        _cleanup_(record_request_free) struct record_request request =
                                RECORD_REQUEST_DEFAULTS;
                        _cleanup_free_ char *text = NULL;
                        bool is_held = store_is_being_recorded(
                                store_series_request(root, *owner, *id).text);

                        r = load_request(root, *owner, *id, &text, &request);
                        if (r == 0)
                                visit(context, &request, is_held);
                        else if (r == -EIDRM && !is_held)
                                series_forget(root, *owner, *id);
                        else if (r != -EIDRM && r != -ENOENT)
                                log_ignored(r, /* err= */ NULL, "reading the request of series %u",
                                            *id);
                }
        }
}
