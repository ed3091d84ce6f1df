/* Where sessions live.
 *
 *   HOTLINE_DIR/UID/N.hotline        finished; the folder and its files are the user's
 *   HOTLINE_DIR/live/UID/N.hotline   being recorded; root's, and readable by the user
 *   HOTLINE_DIR/last-id              the newest N
 *
 * A series is a folder N.series in either place, whose parts are ordinary sessions K.hotline. K is
 * the second since 1970 in which the part began, or the next that keeps the parts in order. A part
 * is live before the one before it is sealed.
 */
#pragma once

#include <limits.h>

#include "lib/base/error.h"
#include "lib/base/vector.h"

#define SESSION_SUFFIX ".hotline"
#define SERIES_SUFFIX ".series"

enum store_area {
        STORE_FINISHED,
        STORE_LIVE
};

struct store_path {
        char text[PATH_MAX];
};

/* Reads HOTLINE_DIR, and makes it absolute. */
int store_root(struct store_path *out, struct error *err);

struct store_path store_folder(const struct store_path *root, enum store_area area, uid_t owner);
struct store_path store_file(const struct store_path *root, enum store_area area, uid_t owner,
                             uint32_t id);

struct store_path store_series(const struct store_path *root, enum store_area area, uid_t owner,
                               uint32_t id);

/* The file with a series' settings. It is root's, in the live folder, and exists for as long as the
 * series is to be resumed after a restart. */
struct store_path store_series_request(const struct store_path *root, uid_t owner, uint32_t id);

/* An empty file beside the request, which exists while the series is paused. */
struct store_path store_series_pause(const struct store_path *root, uid_t owner, uint32_t id);

/* The file of a part. `series` is either folder of a series. */
struct store_path store_part(const struct store_path *series, uint32_t part);

/* Adds the numbers of the parts in a series' folder to `parts`, and sorts it, oldest first. */
int store_list_parts(const struct store_path *series, u32_vector *parts);

/* When the store last gave out an id, to anyone, in nanoseconds since 1970; or 0. */
uint64_t store_last_start_ns(void);

/* Whether a recorder holds this live session. It must not be open in SQLite in this process:
 * closing any descriptor of a file drops the process's POSIX locks on it. */
bool store_is_being_recorded(const char *path);
