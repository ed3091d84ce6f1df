#include "daemon/recorder/capture/agent_probes.h"

#include "bpf/memory/memory_event.h"
#include "lib/agent/agent_abi.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"
#include "lib/worker/worker.h"

#define WORKER_TIME_LIMIT_NS (5 * NS_PER_S)

static const struct marker {
        const char *name;
        enum memory_action action;
} markers[] = {
        { "otel_memory:alloc", HEAP_ALLOCATED },
        { "otel_memory:free", HEAP_FREED },
        { "hotline:notice", HEAP_NOTICE },
};

static int attach_one(struct agent_programs programs, int fd, uint64_t offset,
                      enum memory_action action, agent_link_vector *links)
{
        LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = action);
        char path[32];

        if (vector_reserve(links, 1) < 0)
                return -ENOMEM;

        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
        struct bpf_link *link = bpf_program__attach_uprobe_opts(
                action == HEAP_ALLOCATED ? programs.on_allocation : programs.on_marker,
                /* pid= */ -1, path, offset, &options);
        if (!link)
                return negative_errno();

        links->items[links->count++] = link;
        return 0;
}

/* `found` is the worker's list of the file's markers. */
static int attach_all(struct agent_programs programs, int fd, struct cursor found,
                      agent_link_vector *links)
{
        while (cursor_has_more(&found)) {
                uint64_t offset = cursor_value(&found, uint64_t);
                const char *name = cursor_string(&found);

                for (size_t i = 0; i < ARRAY_SIZE(markers); i++) {
                        if (!text_equal(name, markers[i].name))
                                continue;

                        int r = attach_one(programs, fd, offset, markers[i].action, links);
                        if (r < 0)
                                return r;
                }
        }
        return links->count == ARRAY_SIZE(markers) ? 0 : -ENOEXEC;
}

static int find_and_attach(struct agent_programs programs, const struct worker_subject *agent,
                           agent_link_vector *links, struct error *err)
{
        _cleanup_(worker_freep) struct worker *worker = NULL;
        struct cursor found;

        int r = worker_new(WORKER_TIME_LIMIT_NS, &worker, err);
        if (r < 0)
                return r;

        r = worker_send(worker, WORKER_MARKERS, agent, /* numbers= */ NULL, /* count= */ 0, err);
        if (r < 0)
                return r;

        r = worker_receive(worker, /* wait= */ true, &found, err);
        if (r < 0)
                return r;

        r = attach_all(programs, agent->fd, found, links);
        if (r == -ENOEXEC)
                return error_set(err, r, "%s lacks its markers (.note.stapsdt)", agent->path);
        if (r < 0) {
                error_format(err, r, "cannot put uprobes on %s", agent->path);
                return error_remedy(err, r, "--memory needs none.");
        }
        return 0;
}

int agent_probes_attach(struct agent_programs programs, uint64_t client_inode,
                        agent_link_vector *links, struct error *err)
{
        _cleanup_free_ char *path = NULL;
        struct stat status;

        int r = spawn_find_program(AGENT_FILE_NAME, &path, err);
        if (r < 0)
                return r;

        _cleanup_close_ int fd = file_open_regular(path);
        if (fd < 0)
                return error_system(err, fd, "cannot open %s", path);
        if (fstat(fd, &status) < 0)
                return error_errno(err, "cannot open %s", path);

        if (status.st_ino != client_inode) {
                error_format(err, 0, "hotlined listens to %s, and this hotline has another agent",
                             path);
                return error_remedy(err, -ESTALE, "Use the hotline that was installed with it.");
        }
        return find_and_attach(programs, &(struct worker_subject){ .fd = fd, .path = path }, links,
                               err);
}

void agent_probes_detach(agent_link_vector *links)
{
        vector_foreach(link, links)
                bpf_link__destroy(*link);
        vector_free(links);
}
