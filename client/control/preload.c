#include "client/control/preload.h"

#include <inttypes.h>

#include "client/control/first_files.h"
#include "client/control/program_traits.h"
#include "lib/agent/agent_abi.h"
#include "lib/base/file.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"

/* The first that applies is the one to tell. */
static const struct obstacle {
        enum program_trait trait;
        const char *reason;
} heap_obstacles[] = {
        { PROGRAM_IS_GO, "it is written in Go, which allocates without malloc()" },
        { PROGRAM_IS_FOREIGN, "it is built for another architecture" },
        { PROGRAM_IS_STATIC, "it is linked statically, so nothing can be preloaded" },
        { PROGRAM_GAINS_PRIVILEGE,
          "it is setuid or has capabilities, so the loader preloads nothing" },
        { PROGRAM_IS_SANITIZED, "it is built with a sanitizer, which replaces the allocator" },
        { PROGRAM_HAS_MALLOC, "it has a malloc() of its own" },
};

static int check_program(const char *command, struct error *err)
{
        char path[PATH_MAX];

        /* If it cannot be run at all, the launch says so. */
        unsigned traits = first_program_of(command, path) ? program_traits_of(path) : 0;

        for (size_t i = 0; i < ARRAY_SIZE(heap_obstacles); i++)
                if (traits & heap_obstacles[i].trait) {
                        error_format(err, 0, "--heap cannot see into %s: %s", text_basename(path),
                                     heap_obstacles[i].reason);
                        return error_remedy(err, -ENOTSUP,
                                            "Use --memory, which works for any program.");
                }
        return 0;
}

static int find_agent(struct preload *preload, struct error *err)
{
        struct stat status;

        int r = spawn_find_program(AGENT_FILE_NAME, &preload->agent_path, err);
        if (r < 0)
                return r;

        if (stat(preload->agent_path, &status) < 0)
                return error_errno(err, "cannot read %s", preload->agent_path);
        preload->agent_inode = status.st_ino;

        if (strpbrk(preload->agent_path, ": ")) {
                error_format(err, 0, "LD_PRELOAD cannot hold %s, for its space or colon",
                             preload->agent_path);
                return error_remedy(err, -EINVAL,
                                    "Move hotline to another folder, or use --memory.");
        }
        return 0;
}

int preload_prepare_heap(struct preload *preload, const char *command, uint64_t heap_every,
                         struct error *err)
{
        int r = check_program(command, err);
        if (r < 0)
                return r;

        preload->heap_every = heap_every;
        return find_agent(preload, err);
}

void preload_free(struct preload *preload)
{
        free(take_pointer(preload->agent_path));
}

/* Both of the lists that are changed have colons between their items. */
static int prepend_to_variable(const char *name, const char *item)
{
        const char *others = getenv(name) ?: "";
        _cleanup_free_ char *list = text_format("%s%s%s", item, others[0] ? ":" : "", others);

        return list && setenv(name, list, /* overwrite= */ true) == 0 ? 0 : -ENOMEM;
}

int preload_enter(const struct preload *preload)
{
        char every[24];

        if (!preload->agent_path)
                return 0;
        if (access(preload->agent_path, R_OK) < 0)
                return negative_errno();

        /* The agent comes first, so that it passes calls on to an allocator that the user preloads.
         */
        int r = prepend_to_variable("LD_PRELOAD", preload->agent_path);
        if (r < 0)
                return r;

        /* Or a descendant that is built with AddressSanitizer would refuse to start. */
        r = prepend_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
        if (r < 0)
                return r;

        snprintf(every, sizeof(every), "%" PRIu64, preload->heap_every);
        return setenv(AGENT_HEAP_VARIABLE, every, /* overwrite= */ true) < 0 ? -ENOMEM : 0;
}
