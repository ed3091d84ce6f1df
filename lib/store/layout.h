/* Where sessions live.
 *
 *   HOTLINE_DIR/UID/N.hotline        finished; the folder and its files are the user's
 *   HOTLINE_DIR/live/UID/N.hotline   being recorded; root's, and readable by the user
 *   HOTLINE_DIR/last-id              the newest N
 */
#pragma once

#include <limits.h>

#include "lib/base/error.h"

#define SESSION_SUFFIX ".hotline"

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

/* Whether a recorder holds this live session. It must not be open in SQLite in this process:
 * closing any descriptor of a file drops the process's POSIX locks on it. */
bool store_is_being_recorded(const char *path);
