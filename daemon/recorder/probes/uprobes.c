#include "daemon/recorder/probes/uprobes.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/priority.h"
#include "probes.skel.h"

enum {
        ATTACH_UPROBE_MULTI = 48, /* Linux 6.6 */
        MOST_CALL_SITES = 1 << 16,
        BATCH_SIZE = 1024
};

/* BPF_LINK_CREATE's part of union bpf_attr, which our headers are too old to have. */
struct multi_link_attributes {
        uint32_t program_fd, target_fd, attach_type, flags;
        uint64_t path, offsets, reference_counter_offsets, cookies;
        uint32_t count, uprobe_flags, pid, padding;
};

struct uprobes {
        struct probes_bpf *bpf;
        struct probe_state *states;
        size_t states_size;
        uint16_t epoch;
        long event_type;       /* for perf_event_open(), or 0 where there is uprobe_multi */
        VECTOR(pid_t) closers; /* the children of uprobes_detach() that are not yet reaped */
};

static int link_many(int program_fd, const char *path, const uint64_t *offsets,
                     const uint64_t *cookies, uint32_t count, uint32_t pid)
{
        struct multi_link_attributes attributes = { .program_fd = program_fd,
                                                    .attach_type = ATTACH_UPROBE_MULTI,
                                                    .path = (uintptr_t)path,
                                                    .offsets = (uintptr_t)offsets,
                                                    .cookies = (uintptr_t)cookies,
                                                    .count = count,
                                                    .pid = pid };

        int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
        return fd < 0 ? negative_errno() : fd;
}

/* Whether the kernel has uprobe_multi with a PID filter that works. One that has uprobe_multi at
 * all answers a link to a folder with EBADF. Until Linux 6.10 the filter missed every thread but
 * the first, and the fix for that also made it answer a negative PID with EINVAL. */
static bool has_uprobe_multi(void)
{
        const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
                                            { .code = BPF_JMP | BPF_EXIT } };
        LIBBPF_OPTS(bpf_prog_load_opts, options,
                    .expected_attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
        const uint64_t offset = 0;

        _cleanup_close_ int fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, /* prog_name= */ NULL, "GPL",
                                               nothing, ARRAY_SIZE(nothing), &options);
        if (fd < 0) {
                log_ignored(fd, /* err= */ NULL, "loading a program for uprobe_multi");
                return false;
        }

        return link_many(fd, "/", &offset, /* cookies= */ NULL, 1, /* pid= */ 0) == -EBADF &&
               link_many(fd, "/", &offset, /* cookies= */ NULL, 1, /* pid= */ UINT32_MAX) ==
                       -EINVAL;
}

/* The BPF object shares source with the sampler's, and so has its programs and maps too. Only those
 * that counting needs are loaded. */
static int load(struct uprobes *uprobes, struct target_filter filter, uint32_t capacity)
{
        struct probes_bpf *bpf = uprobes->bpf;
        struct bpf_program *program;
        struct bpf_map *map;

        bpf_object__for_each_program(program, bpf->obj)
                bpf_program__set_autoload(program, program == bpf->progs.on_probe);
        bpf_object__for_each_map(map, bpf->obj) bpf_map__set_autocreate(
                map, map == bpf->maps.probes || map == bpf->maps.calls || map == bpf->maps.marks ||
                             map == bpf->maps.no_programs || map == bpf->maps.rodata ||
                             map == bpf->maps.data);

        bpf->rodata->settings = filter.settings;
        bpf_map__set_max_entries(bpf->maps.probes, capacity);
        bpf_map__set_max_entries(bpf->maps.calls, MOST_CALL_SITES);
        if (!uprobes->event_type)
                bpf_program__set_expected_attach_type(bpf->progs.on_probe,
                                                      (enum bpf_attach_type)ATTACH_UPROBE_MULTI);

        int r = bpf_map__reuse_fd(bpf->maps.marks, filter.marks_fd);
        if (r < 0)
                return r;

        r = bpf_object__load(bpf->obj);
        if (r < 0)
                return r;

        uprobes->states_size = capacity * sizeof(struct probe_state);
        void *states = mmap(NULL, uprobes->states_size, PROT_READ | PROT_WRITE, MAP_SHARED,
                            bpf_map__fd(bpf->maps.probes), 0);
        if (states == MAP_FAILED)
                return negative_errno();

        uprobes->states = states;
        return 0;
}

int uprobes_load(struct target_filter filter, uint32_t capacity, struct uprobes **out,
                 struct error *err)
{
        assert(capacity <= UINT16_MAX); /* a number must fit in a cookie */

        _cleanup_(uprobes_freep) struct uprobes *uprobes = calloc(1, sizeof(*uprobes));
        if (!uprobes)
                return error_no_memory(err);

        uprobes->bpf = probes_bpf__open();
        if (!uprobes->bpf)
                return error_no_memory(err);

        if (!has_uprobe_multi() && file_read_number("/sys/bus/event_source/devices/uprobe/type",
                                                    &uprobes->event_type) < 0) {
                error_format(err, 0, "this kernel has no uprobes, so nothing can be counted");
                return error_remedy(err, -ENOTSUP,
                                    "Use a kernel with CONFIG_UPROBE_EVENTS, or add counts with "
                                    "`hotline import`.");
        }

        int r = load(uprobes, filter, capacity);
        if (r < 0)
                return error_system(err, r, "cannot load the BPF program that counts");

        *out = take_pointer(uprobes);
        return 0;
}

static void reap_closers(struct uprobes *uprobes)
{
        vector_foreach(pid, &uprobes->closers)
                if (waitpid(*pid, NULL, WNOHANG) != 0)
                        *pid = 0;
        vector_remove_value(&uprobes->closers, 0);
}

void uprobes_free(struct uprobes *uprobes)
{
        if (!uprobes)
                return;

        reap_closers(uprobes);
        vector_free(&uprobes->closers);
        if (uprobes->states)
                munmap(uprobes->states, uprobes->states_size);
        probes_bpf__destroy(uprobes->bpf);
        free(uprobes);
}

struct probe_state *uprobes_states(struct uprobes *uprobes)
{
        return uprobes->states;
}

void uprobes_count_until(struct uprobes *uprobes, uint64_t time_ns)
{
        struct probes_bpf__data data = { .counts_until_ns = time_ns,
                                         .current_epoch = uprobes->epoch };

        int r = bpf_map_update_elem(bpf_map__fd(uprobes->bpf->maps.data), &(uint32_t){ 0 }, &data,
                                    BPF_ANY);
        log_ignored(r, /* err= */ NULL, "turning the probes %s", time_ns ? "on" : "off");
}

void uprobes_end_epoch(struct uprobes *uprobes)
{
        uprobes->epoch++;
        uprobes_count_until(uprobes, /* time_ns= */ 0);
}

bool uprobes_outlive_main_thread(const struct uprobes *uprobes)
{
        return !uprobes->event_type;
}

/* The event is one thread's, but the kernel runs its program for all that share the memory. */
static int link_one(const struct uprobes *uprobes, const char *path, uint64_t offset,
                    uint64_t cookie, uint32_t pid)
{
        struct perf_event_attr attributes = { .type = uprobes->event_type,
                                              .size = sizeof(attributes),
                                              .uprobe_path = (uintptr_t)path,
                                              .probe_offset = offset };
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);

        _cleanup_close_ int event =
                (int)syscall(SYS_perf_event_open, &attributes, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
        if (event < 0)
                return negative_errno();

        return bpf_link_create(bpf_program__fd(uprobes->bpf->progs.on_probe), event, BPF_PERF_EVENT,
                               &options);
}

int uprobes_attach(struct uprobes *uprobes, int fd, uint32_t pid, const u64_vector *offsets,
                   uint32_t first, link_vector *links)
{
        _cleanup_vector_ u64_vector cookies = { 0 };
        size_t link_count = uprobes->event_type ? offsets->count : 1;
        char path[32];

        assert((first + offsets->count) * sizeof(struct probe_state) <= uprobes->states_size);

        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
        if (vector_reserve(links, link_count) < 0 || vector_extend_to(&cookies, offsets->count) < 0)
                return -ENOMEM;
        for (uint32_t i = 0; i < offsets->count; i++)
                cookies.items[i] = probe_cookie(pid, uprobes->epoch, first + i);

        for (size_t i = 0; i < link_count; i++) {
                int link =
                        uprobes->event_type
                                ? link_one(uprobes, path, offsets->items[i], cookies.items[i], pid)
                                : link_many(bpf_program__fd(uprobes->bpf->progs.on_probe), path,
                                            offsets->items, cookies.items, offsets->count, pid);
                if (link < 0)
                        return link;
                links->items[links->count++] = link;
        }
        return 0;
}

static int compare_fds(const void *left, const void *right)
{
        return COMPARE(*(const int *)left, *(const int *)right);
}

/* The child of uprobes_detach(). It closes everything but the links, so that it keeps neither the
 * session's lock nor a socket. It exits once the parent has closed its own links and then the pipe
 * `go_fd`, so the slow last close of each link is the child's. */
static _Noreturn void hold_and_close(link_vector *links, int go_fd)
{
        unsigned next = 0;
        char nothing;

        links->items[links->count++] = go_fd;
        vector_sort(links, compare_fds);
        vector_foreach(fd, links) {
                if ((unsigned)*fd > next)
                        close_range(next, *fd - 1, 0);
                next = *fd + 1;
        }
        close_range(next, ~0U, 0);

        TEMP_FAILURE_RETRY(read(go_fd, &nothing, 1));
        _exit(EXIT_SUCCESS);
}

void uprobes_detach(struct uprobes *uprobes, link_vector *links)
{
        int ends[2] = { -1, -1 };

        reap_closers(uprobes);
        if (links->count > 0 && vector_reserve(links, 1) == 0 &&
            vector_reserve(&uprobes->closers, 1) == 0 && pipe2(ends, O_CLOEXEC) == 0) {
                pid_t pid = fork();
                if (pid == 0) {
                        priority_make_normal();
                        hold_and_close(links, ends[0]);
                }
                if (pid > 0)
                        uprobes->closers.items[uprobes->closers.count++] = pid;
        }

        vector_foreach(link, links)
                close(*link);
        vector_free(links);
        closep(&ends[0]);
        closep(&ends[1]);
}

void uprobes_retire(const struct uprobes *uprobes, link_vector *links)
{
        while (uprobes_outlive_main_thread(uprobes) && links->count > 0)
                close(links->items[--links->count]);
}

int uprobes_read_calls(struct uprobes *uprobes,
                       int (*visit)(void *context, const struct call_key *key,
                                    const struct call_count *count),
                       void *context)
{
        struct call_key keys[BATCH_SIZE];
        struct call_count counts[BATCH_SIZE];
        int fd = bpf_map__fd(uprobes->bpf->maps.calls);
        uint32_t position;

        for (uint32_t *from = NULL;; from = &position) {
                uint32_t count = BATCH_SIZE;
                int status = bpf_map_lookup_batch(fd, from, &position, keys, counts, &count, NULL);
                if (status < 0 && status != -ENOENT)
                        return status;

                for (uint32_t i = 0; i < count; i++) {
                        int r = visit(context, &keys[i], &counts[i]);
                        if (r < 0)
                                return r;
                        if (r > 0)
                                bpf_map_delete_elem(fd, &keys[i]);
                }
                if (status == -ENOENT)
                        return 0;
        }
}
