#include "client/control/account.h"

#include <grp.h>

#include "lib/base/parse.h"

int account_find(const char *name, const struct passwd **out, struct error *err)
{
        uint64_t uid;

        if (geteuid() != 0) {
                error_format(err, 0, "only root can run the command as another user");
                return error_remedy(err, -EPERM, "Run it with sudo, or leave out --user.");
        }

        *out = getpwnam(name);
        if (!*out && parse_unsigned(name, UINT32_MAX - 1, &uid) == 0)
                *out = getpwuid(uid);
        if (*out)
                return 0;

        error_format(err, 0, "there is no user '%s'", name);
        return error_remedy(err, -ESRCH, "`getent passwd` lists the users.");
}

/* Under sudo these describe root. A program that kept root's runtime folder could not enter it. */
static int set_environment(const struct passwd *user)
{
        const struct {
                const char *name;
                const char *value;
        } variables[] = {
                { .name = "HOME", .value = user->pw_dir },
                { .name = "USER", .value = user->pw_name },
                { .name = "LOGNAME", .value = user->pw_name },
                { .name = "SHELL", .value = user->pw_shell },
        };

        for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
                if (setenv(variables[i].name, variables[i].value, /* overwrite= */ true) < 0)
                        return negative_errno();
        if (user->pw_uid != getuid() && (unsetenv("XDG_RUNTIME_DIR") < 0 || unsetenv("MAIL") < 0))
                return negative_errno();
        return 0;
}

int account_enter(const struct passwd *user)
{
        const uid_t uid = user->pw_uid;
        const gid_t gid = user->pw_gid;

        int r = set_environment(user);
        if (r < 0)
                return r;

        if (initgroups(user->pw_name, gid) < 0 || setgid(gid) < 0 || setuid(uid) < 0)
                return negative_errno();
        return 0;
}
