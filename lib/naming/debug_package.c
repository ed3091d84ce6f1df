#include "lib/naming/debug_package.h"

#include <ctype.h>
#include <glob.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

/* Whether a list of dpkg's has the path. Where /lib is a link to /usr/lib, the kernel gives the
 * longer path, and an older package has the shorter. */
static bool lists_path(const char *list, const char *path)
{
        const char *ending = text_after(path, "/usr") ?: path;
        _cleanup_free_ char *text = NULL;

        int r = file_read(&text, /* size= */ NULL, "%s", list);
        log_ignored(r, /* err= */ NULL, "reading %s", list);
        if (r < 0)
                return false;

        for (const char *found = text; (found = strstr(found, ending)); found++) {
                const char *start = found;

                if (ending != path && found - text >= ending - path &&
                    text_after(found - (ending - path), "/usr"))
                        start -= ending - path;
                if ((start == text || start[-1] == '\n') && found[strlen(ending)] == '\n')
                        return true;
        }
        return false;
}

/* Debian has NAME-dbgsym for nearly every package. These are the usual ones that have not. */
static char *name_debian_package(const char *list)
{
        const char *name = text_basename(list);
        int length = (int)MIN(strcspn(name, ":"), strlen(name) - strlen(".list"));
        const char *version = text_after(name, "python3.") ?: text_after(name, "libpython3.");

        if (version)
                return text_format("%.*s-dbg",
                                   (int)(version - name + strspn(version, "0123456789")), name);
        return text_format("%.*s-%s", length, name, text_after(name, "libc6:") ? "dbg" : "dbgsym");
}

/* `dpkg-query --search` loads every package's list, which takes longer than a report may. Most
 * packages are named after their binary, so those lists are read first. */
static char *ask_dpkg(const char *path)
{
        _cleanup_(globfree) glob_t lists = { 0 };
        _cleanup_free_ char *pattern =
                text_format("%s/info/*.list", getenv("DPKG_ADMINDIR") ?: "/var/lib/dpkg");
        const char *name = text_basename(path);
        size_t stem = 0;

        if (!pattern || glob(pattern, /* flags= */ 0, /* errfunc= */ NULL, &lists) != 0)
                return NULL;

        while (isalpha((unsigned char)name[stem]))
                stem++;
        for (int wants_namesakes = 1; wants_namesakes >= 0; wants_namesakes--)
                for (size_t i = 0; i < lists.gl_pathc; i++) {
                        const char *list = lists.gl_pathv[i];
                        bool is_namesake = strncasecmp(text_basename(list), name, stem) == 0;

                        if (is_namesake == wants_namesakes && lists_path(list, path))
                                return name_debian_package(list);
                }
        return NULL;
}

static char *ask_rpm(const char *path)
{
        char name[128] = "";

        /* The path is from a session, so it never becomes a part of the command's text. */
        if (setenv("HOTLINE_RPM_FILE", path, /* overwrite= */ true) < 0)
                return NULL;

        // NOLINTNEXTLINE(cert-env33-c)
        FILE *answer = popen("rpm -qf --qf '%{NAME}\\n' \"$HOTLINE_RPM_FILE\" 2>/dev/null", "re");
        unsetenv("HOTLINE_RPM_FILE");
        if (!answer)
                return NULL;

        bool has_name = fgets(name, sizeof(name), answer);
        if (pclose(answer) != 0 || !has_name)
                return NULL;
        return text_format("%.*s-debuginfo", (int)strcspn(name, "\n"), name);
}

char *debug_package_find(const struct binary_row *binary)
{
        struct stat status;

        if (!binary->path || binary->path[0] != '/' || stat(binary->path, &status) < 0 ||
            (uint64_t)status.st_size != binary->size ||
            timespec_ns(status.st_mtim) != binary->modified_ns)
                return NULL;
        return ask_dpkg(binary->path) ?: ask_rpm(binary->path);
}
