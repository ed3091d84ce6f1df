/* The folders in which a recording's user has source sought. */
#pragma once

#include "daemon/recorder/track/procfs.h"
#include "lib/naming/source_search.h"

struct source_folders {
        struct arena text;
        string_vector paths;
        struct shared_view *view; /* the recorder's own root, with the user's rights */
};

/* `folders` starts zeroed, and must outlive `out`. `lines` has a path on each line, or is NULL. */
int source_folders_open(struct source_folders *folders, const char *lines,
                        const struct rights *user, struct file_access *access,
                        struct source_search *out);
void source_folders_free(struct source_folders *folders);
