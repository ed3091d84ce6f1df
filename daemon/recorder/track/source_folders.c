#include "daemon/recorder/track/source_folders.h"

int source_folders_open(struct source_folders *folders, const char *lines,
                        const struct rights *user, struct file_access *access,
                        struct source_search *out)
{
        struct shared_view *own = NULL;

        if (!lines)
                return 0;

        char *rest = arena_strdup(&folders->text, lines);
        if (!rest)
                return -ENOMEM;

        for (const char *path; (path = strsep(&rest, "\n"));)
                if (path[0] == '/' && vector_push(&folders->paths, path) < 0)
                        return -ENOMEM;

        int r = shared_view_update(&own, getpid(), access);
        if (r < 0)
                return r;

        folders->view = shared_view_with_rights(own, user);
        shared_view_release(own);
        if (!folders->view)
                return -ENOMEM;

        out->folders = &folders->paths;
        out->user_opener = file_view_opener(&folders->view->view);
        return 0;
}

void source_folders_free(struct source_folders *folders)
{
        arena_free(&folders->text);
        vector_free(&folders->paths);
        shared_view_release(take_pointer(folders->view));
}
