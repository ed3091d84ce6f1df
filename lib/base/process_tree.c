#include "lib/base/process_tree.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/hashmap.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
        FIELD_STATE = 3,
        FIELD_PARENT = 4,
        FIELD_THREADS = 20,
        FIELD_START_TIME = 22
};

int process_read_lineage(uint32_t pid, struct lineage *out)
{
        _cleanup_free_ char *text = NULL;
        const char *fields[FIELD_START_TIME + 1];

        int r = file_read(&text, /* size= */ NULL, "/proc/%u/stat", pid);
        if (r < 0)
                return r;

        /* The name, which comes before the state, may hold spaces and parentheses. */
        const char *p = strrchr(text, ')');
        for (size_t i = FIELD_STATE; i < ARRAY_SIZE(fields); i++) {
                p = p ? strchr(p, ' ') : NULL;
                if (!p)
                        return -EBADMSG;
                fields[i] = ++p;
        }

        uint64_t boot_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
        uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);

        /* The state is the main thread's, which others can outlive. */
        *out = (struct lineage){
                .parent_pid = strtoul(fields[FIELD_PARENT], NULL, 10),
                .started_ns = boot_ns + strtoull(fields[FIELD_START_TIME], NULL, 10) * tick_ns,
                .has_exited = fields[FIELD_STATE][0] == 'Z' &&
                              strtoul(fields[FIELD_THREADS], NULL, 10) <= 1,
        };
        return 0;
}

/* Maps each running process but the roots to its parent. */
static int read_parents(const u32_vector *pids, const struct hashmap *roots,
                        struct hashmap *parents)
{
        vector_foreach(pid, pids) {
                struct lineage lineage;

                if (hashmap_get(roots, *pid) || process_read_lineage(*pid, &lineage) < 0 ||
                    lineage.has_exited || !lineage.parent_pid)
                        continue;
                if (hashmap_put(parents, *pid, lineage.parent_pid) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* The parents were not read at one instant, so a PID that was reused could close a cycle. */
static bool has_root_above(const struct hashmap *parents, const struct hashmap *roots, uint32_t pid)
{
        for (size_t steps = 0; pid && steps < parents->count; steps++) {
                pid = hashmap_get(parents, pid);
                if (hashmap_get(roots, pid))
                        return true;
        }
        return false;
}

int process_list_descendants(const u32_vector *roots, u32_vector *out)
{
        _cleanup_(hashmap_free) struct hashmap root_set = { 0 };
        _cleanup_(hashmap_free) struct hashmap parents = { 0 };
        _cleanup_vector_ u32_vector pids = { 0 };
        uint32_t own_pid = getpid();

        vector_foreach(root, roots)
                if (hashmap_put(&root_set, *root, /* value= */ true) < 0)
                        return -ENOMEM;

        int r = file_list_numbers("/proc", /* suffix= */ "", &pids);
        if (r < 0)
                return r;

        r = read_parents(&pids, &root_set, &parents);
        if (r < 0)
                return r;

        vector_foreach(pid, &pids)
                if (*pid != own_pid && has_root_above(&parents, &root_set, *pid) &&
                    vector_push(out, *pid) < 0)
                        return -ENOMEM;
        return 0;
}
