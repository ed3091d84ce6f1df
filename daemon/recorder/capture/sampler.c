#include "daemon/recorder/capture/sampler.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "daemon/recorder/capture/agent_probes.h"
#include "daemon/recorder/capture/memory_programs.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"
#include "sampler.skel.h"

_Static_assert((int)MOST_EVENTS <= (int)SAMPLER_MAX_EVENTS, "BPF needs a slot for each event");

struct sampler {
        struct sampler_bpf *bpf;
        struct cpu_state *cpu_states;
        struct count_slot *counts;
        struct unwind_tables *tables;
        struct walk_claim *walk_claims; /* NULL unless memory is recorded */
        size_t possible_cpus;
        agent_link_vector agent_links;
};

static int log_libbpf(_unused_ enum libbpf_print_level level, const char *format, va_list arguments)
{
        return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

static uint32_t power_of_two_between(uint64_t wanted, uint32_t lowest, uint32_t highest)
{
        while (lowest < wanted && lowest < highest)
                lowest *= 2;
        return lowest;
}

static uint32_t own_pid_namespace(void)
{
        const ino_t first_namespace = 0xeffffffc;
        struct stat status;
        return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != first_namespace
                       ? status.st_ino
                       : 0;
}

/* A stack has one place in the map, so it needs more places than there are stacks. Each costs a
 * kilobyte. HOTLINE_STACK_MAP_SIZE lets tests force collisions. */
static void configure_stack_maps(struct sampler_bpf *bpf, const struct plan *plan, uint64_t samples)
{
        const uint32_t fewest_places = 1 << 8, most_places = 1 << 12;
        const char *forced = getenv("HOTLINE_STACK_MAP_SIZE");
        uint64_t places = 1;

        if (plan->unwind != UNWIND_NONE)
                places = power_of_two_between(samples, fewest_places, most_places);
        if (forced)
                log_ignored(parse_unsigned(forced, most_places, &places), NULL,
                            "reading HOTLINE_STACK_MAP_SIZE");

        /* The kernel refuses a map for deeper stacks than it would walk. */
        long depth = SAMPLER_CHAIN_DEPTH;
        log_ignored(file_read_number("/proc/sys/kernel/perf_event_max_stack", &depth), NULL,
                    "reading kernel.perf_event_max_stack");
        depth = MIN(depth, SAMPLER_CHAIN_DEPTH);

        struct bpf_map *maps[] = { bpf->maps.stack_map_0, bpf->maps.stack_map_1 };
        for (size_t i = 0; i < ARRAY_SIZE(maps); i++) {
                bpf_map__set_max_entries(maps[i], MAX(places, 1));
                bpf_map__set_value_size(maps[i], MAX(depth, 1) * sizeof(uint64_t));
        }
}

/* Without --threads, nothing is attached to the context switch. */
static void choose_programs(struct sampler_bpf *bpf, bool follows_threads)
{
        struct bpf_program *scheduling[] = { bpf->progs.on_switch,     bpf->progs.on_waking,
                                             bpf->progs.on_new_thread, bpf->progs.on_new_program,
                                             bpf->progs.on_signal,     bpf->progs.on_exiting,
                                             bpf->progs.take_snapshot };

        for (size_t i = 0; i < ARRAY_SIZE(scheduling); i++)
                bpf_program__set_autoload(scheduling[i], follows_threads);
        bpf_map__set_autocreate(bpf->maps.schedule_scratches, follows_threads);
}

static void configure(struct sampler *sampler, const struct plan *plan)
{
        static const enum sampler_walk walks[] = { [UNWIND_AUTO] = SAMPLER_WALK_ROWS,
                                                   [UNWIND_COPY] = SAMPLER_WALK_COPY,
                                                   [UNWIND_FP] = SAMPLER_WALK_FRAME_POINTERS,
                                                   [UNWIND_NONE] = SAMPLER_WALK_NONE };
        struct sampler_bpf *bpf = sampler->bpf;

        /* Room for over twice the samples that a busy CPU takes between two drains. A sample that
         * finds no slot goes through the ring. */
        uint64_t samples_of_cpu =
                plan->events.count * plan->frequency * plan->drain_interval_ns * 5 / 2 / NS_PER_S;
        uint32_t slots_of_cpu =
                power_of_two_between(samples_of_cpu, 1 << 6, (1 << 15) / sampler->possible_cpus);
        uint32_t ring_size =
                power_of_two_between(plan->cpus.count * samples_of_cpu * 512,
                                     plan->unwind <= UNWIND_COPY ? 8 << 20 : 2 << 20, 32 << 20);

        if (plan->follows_threads)
                ring_size = MAX(ring_size, 16 << 20);
        ring_size = MAX(ring_size, memory_programs_ring_size(plan));

        bpf->rodata->settings = (struct sampler_settings){
                .bucket_ns = plan->bucket_ns,
                .duration_ns = plan->duration_ns,
                .pid_namespace = own_pid_namespace(),
                .walk = walks[plan->unwind],
                .system_wide = plan->mode == RECORD_SYSTEM || plan->mode == RECORD_CGROUP,
                .cgroup_only = plan->mode == RECORD_CGROUP,
                .ring_size = ring_size,
                .is_restricted = plan->is_restricted,
                .owner = plan->owner,
                .reads_scripts = plan->reads_scripts,
                .reads_titles = plan->reads_titles,
                .names_files = plan->names_files,
                .event_count = plan->events.count,
                .cpu_count = sampler->possible_cpus,
                .count_bits = __builtin_ctz(slots_of_cpu),
        };

        bpf_map__set_max_entries(bpf->maps.cpu_states, sampler->possible_cpus);
        bpf_map__set_max_entries(bpf->maps.walks, sampler->possible_cpus);
        bpf_map__set_max_entries(bpf->maps.schedule_scratches,
                                 sampler->possible_cpus * SCRATCH_COUNT);
        bpf_map__set_max_entries(bpf->maps.processes, 1 << 13);
        bpf_map__set_max_entries(bpf->maps.script_processes, 1 << 13);
        bpf_map__set_max_entries(bpf->maps.ring, ring_size);
        bpf_map__set_max_entries(bpf->maps.counts, 2 * sampler->possible_cpus * slots_of_cpu);
        configure_stack_maps(bpf, plan, plan->cpus.count * samples_of_cpu);
        memory_programs_configure(bpf, plan);
}

static int explain_failure(int code, struct error *err)
{
        if (code == -ENOSYS) {
                error_format(err, 0, "this kernel has no BPF");
                return error_remedy(err, code,
                                    "Use Linux 6.1 or later, built with CONFIG_BPF_SYSCALL and "
                                    "CONFIG_BPF_EVENTS.");
        }
        if (kernel_is_locked_down()) {
                error_format(err, 0,
                             "the kernel is in lockdown (confidentiality), which keeps BPF from "
                             "reading kernel memory");
                return error_remedy(err, -EPERM,
                                    "Boot with lockdown=integrity, under which hotline works.");
        }
        if (code == -EPERM) {
                error_format(err, code, "the kernel refuses to load BPF programs");
                return error_remedy(err, code,
                                    "hotlined needs root with its capabilities; in a container, "
                                    "use --privileged.");
        }
        if (access("/sys/kernel/btf/vmlinux", R_OK) < 0) {
                error_format(err, 0, "this kernel has no BTF (/sys/kernel/btf/vmlinux)");
                return error_remedy(err, -ENOTSUP,
                                    "Use a kernel that is built with CONFIG_DEBUG_INFO_BTF, as "
                                    "those of Debian and Ubuntu are.");
        }

        error_format(err, code, "cannot load the BPF programs");
        return error_remedy(err, code,
                            "hotline needs Linux 6.1 or later. For the kernel's reasons, run "
                            "`HOTLINE_DEBUG=1 hotlined` and record again.");
}

static size_t size_of_array(const struct bpf_map *map)
{
        return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

/* Returns NULL, with errno set, on failure. */
static void *share_array(const struct bpf_map *map)
{
        void *memory = mmap(NULL, size_of_array(map), PROT_READ | PROT_WRITE, MAP_SHARED,
                            bpf_map__fd(map), 0);
        return memory == MAP_FAILED ? NULL : memory;
}

static void unshare_array(const struct bpf_map *map, void *memory)
{
        if (memory)
                munmap(memory, size_of_array(map));
}

static int share_arrays(struct sampler *sampler)
{
        sampler->cpu_states = share_array(sampler->bpf->maps.cpu_states);
        if (!sampler->cpu_states)
                return negative_errno();

        sampler->counts = share_array(sampler->bpf->maps.counts);
        if (!sampler->counts)
                return negative_errno();

        if (bpf_map__autocreate(sampler->bpf->maps.walk_claims)) {
                sampler->walk_claims = share_array(sampler->bpf->maps.walk_claims);
                if (!sampler->walk_claims)
                        return negative_errno();
        }

        sampler->tables = share_array(sampler->bpf->maps.unwind_tables);
        return sampler->tables ? 0 : negative_errno();
}

static int load(struct sampler *sampler)
{
        int r = sampler_bpf__load(sampler->bpf);
        if (r < 0)
                return r;

        r = memory_programs_attach_optional(sampler->bpf);
        if (r < 0)
                return r;

        r = sampler_bpf__attach(sampler->bpf);
        if (r < 0)
                return r;

        return share_arrays(sampler);
}

int sampler_load(const struct plan *plan, struct sampler **out, struct error *err)
{
        libbpf_set_print(getenv("HOTLINE_DEBUG") ? log_libbpf : NULL);

        int possible_cpus = libbpf_num_possible_cpus();
        if (possible_cpus < 0)
                return error_system(err, possible_cpus, "cannot read the list of CPUs from /sys");

        _cleanup_(sampler_freep) struct sampler *sampler = calloc(1, sizeof(*sampler));
        if (!sampler)
                return error_no_memory(err);

        sampler->possible_cpus = possible_cpus;
        sampler->bpf = sampler_bpf__open();
        if (!sampler->bpf)
                return error_no_memory(err);

        choose_programs(sampler->bpf, plan->follows_threads);
        bpf_program__set_autoload(sampler->bpf->progs.forget_interpreters, plan->reads_scripts);
        bpf_program__set_autoload(sampler->bpf->progs.on_thread_end,
                                  plan->mode == RECORD_LAUNCH || plan->mode == RECORD_ATTACH);
        configure(sampler, plan);
        int r = load(sampler);
        if (r < 0)
                return explain_failure(r, err);

        *out = take_pointer(sampler);
        return 0;
}

void sampler_free(struct sampler *sampler)
{
        if (!sampler)
                return;

        agent_probes_detach(&sampler->agent_links);
        if (sampler->bpf) {
                unshare_array(sampler->bpf->maps.walk_claims, sampler->walk_claims);
                unshare_array(sampler->bpf->maps.cpu_states, sampler->cpu_states);
                unshare_array(sampler->bpf->maps.counts, sampler->counts);
                unshare_array(sampler->bpf->maps.unwind_tables, sampler->tables);
        }
        sampler_bpf__destroy(sampler->bpf);
        free(sampler);
}

/* Follows each lookup, update or deletion in a map, during which the kernel runs no BPF program on
 * our CPU. */
static void count_suspension(const struct sampler *sampler)
{
        int cpu = sched_getcpu();

        if (cpu >= 0 && (size_t)cpu < sampler->possible_cpus)
                sampler->cpu_states[cpu].suspensions++;
}

int sampler_mark(struct sampler *sampler, int pidfd, uint32_t run_id)
{
        struct task_mark mark = { .generation_ns = now_ns(),
                                  .waits_for_exec = run_id > 0,
                                  .run_id = run_id < SAMPLER_RUN_SLOTS ? run_id : 0 };
        int r = bpf_map_update_elem(bpf_map__fd(sampler->bpf->maps.marks), &pidfd, &mark,
                                    BPF_NOEXIST);
        count_suspension(sampler);
        return r == -EEXIST ? 0 : r;
}

int sampler_exit_status(const struct sampler *sampler, uint32_t run_id)
{
        if (run_id >= SAMPLER_RUN_SLOTS)
                return -ENODATA;

        int status = (int)sampler->bpf->bss->wait_statuses[run_id];
        return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int sampler_listen_to_agent(struct sampler *sampler, uint64_t agent_inode, struct error *err)
{
        struct agent_programs programs = { .on_allocation = sampler->bpf->progs.on_allocation,
                                           .on_marker = sampler->bpf->progs.on_marker };

        return agent_probes_attach(programs, agent_inode, &sampler->agent_links, err);
}

int sampler_set_cgroup(struct sampler *sampler, int folder_fd)
{
        struct stat folder;
        if (fstat(folder_fd, &folder) < 0)
                return negative_errno();

        /* A cgroup's id is the inode number of its folder. */
        sampler->bpf->bss->control.cgroup_id = folder.st_ino;

        int r = bpf_map_update_elem(bpf_map__fd(sampler->bpf->maps.cgroup), &(uint32_t){ 0 },
                                    &folder_fd, BPF_ANY);
        count_suspension(sampler);
        return r;
}

/* Waits for the runs of the BPF programs that are under way. Every later run sees what was written
 * before the call. */
static void await_samples(const struct sampler *sampler)
{
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
        for (size_t cpu = 0; cpu < sampler->possible_cpus; cpu++)
                while (__atomic_load_n(&sampler->cpu_states[cpu].busy, __ATOMIC_ACQUIRE) ||
                       __atomic_load_n(&sampler->cpu_states[cpu].busy_switching, __ATOMIC_ACQUIRE))
                        sched_yield();
}

/* The same, and for the walks of allocations too. Those can be preempted, so the wait may be long.
 */
static void await_walks(void *context)
{
        const struct sampler *sampler = context;

        await_samples(sampler);
        for (size_t i = 0;
             sampler->walk_claims && i < sampler->bpf->rodata->settings.memory_walk_count; i++)
                while (__atomic_load_n(&sampler->walk_claims[i].is_taken, __ATOMIC_ACQUIRE))
                        usleep(100);
}

void sampler_set_origin(struct sampler *sampler, uint64_t origin_ns)
{
        sampler->bpf->bss->control.start_ns = origin_ns;
}

void sampler_enable(struct sampler *sampler, bool enabled)
{
        __atomic_store_n(&sampler->bpf->bss->control.enabled, enabled, __ATOMIC_RELEASE);
}

int sampler_take_snapshot(struct sampler *sampler)
{
        _cleanup_close_ int fd = bpf_iter_create(bpf_link__fd(sampler->bpf->links.take_snapshot));
        char nothing;
        if (fd < 0)
                return fd;

        /* The iterator writes nothing, so a read returns only when it has seen every task. The
         * kernel breaks off with EAGAIN after each million. */
        while (read(fd, &nothing, 1) < 0)
                if (errno != EAGAIN && errno != EINTR)
                        return negative_errno();
        return 0;
}

struct counts_half sampler_flip(struct sampler *sampler)
{
        uint32_t half = __atomic_fetch_xor(&sampler->bpf->bss->control.half, 1, __ATOMIC_SEQ_CST);
        await_samples(sampler);
        return (struct counts_half){ .slots = sampler->counts,
                                     .number = half,
                                     .count_bits = sampler->bpf->rodata->settings.count_bits,
                                     .cpus = { sampler->cpu_states, sampler->possible_cpus } };
}

static int move_stack(const struct sampler *sampler, int map_fd, uint32_t id,
                      struct stack_table *out)
{
        uint64_t frames[SAMPLER_CHAIN_DEPTH] = { 0 };
        size_t depth = 0;

        int r = bpf_map_lookup_elem(map_fd, &id, frames);
        count_suspension(sampler);
        if (r < 0)
                return r;

        r = bpf_map_delete_elem(map_fd, &id);
        count_suspension(sampler);
        if (r < 0)
                return r;

        while (depth < SAMPLER_CHAIN_DEPTH && frames[depth])
                depth++;
        return stack_table_add(out, id, (struct addresses){ frames, depth });
}

int sampler_empty_stack_map(struct sampler *sampler, uint32_t half, struct stack_table *out)
{
        int fd =
                bpf_map__fd(half ? sampler->bpf->maps.stack_map_1 : sampler->bpf->maps.stack_map_0);
        uint32_t next_id;

        assert(half != sampler->bpf->bss->control.half);
        assert(out->words.count == 0);

        /* The next id is asked for first: from one that is gone, the kernel would start over. */
        int found = bpf_map_get_next_key(fd, /* key= */ NULL, &next_id);
        while (found == 0) {
                uint32_t id = next_id;
                found = bpf_map_get_next_key(fd, &id, &next_id);

                int r = move_stack(sampler, fd, id, out);
                if (r < 0)
                        return r;
        }
        return found == -ENOENT ? 0 : found;
}

struct target_filter sampler_target_filter(const struct sampler *sampler)
{
        return (struct target_filter){ bpf_map__fd(sampler->bpf->maps.marks),
                                       sampler->bpf->rodata->settings };
}

struct sampler_handles sampler_handles(const struct sampler *sampler)
{
        const struct sampler_bpf *bpf = sampler->bpf;

        return (struct sampler_handles){
                .program = bpf_program__fd(bpf->progs.on_sample),
                .ring = bpf_map__fd(bpf->maps.ring),
                .cpu_states = { sampler->cpu_states, sampler->possible_cpus },
        };
}

/* If the map is full the process's stacks go on being copied, which is slower and as right. */
static void publish(void *context, uint32_t pid, const struct unwind_process *process)
{
        const struct sampler *sampler = context;
        int fd = bpf_map__fd(sampler->bpf->maps.processes);

        int r = process ? bpf_map_update_elem(fd, &pid, process, BPF_ANY)
                        : bpf_map_delete_elem(fd, &pid);
        count_suspension(sampler);
        log_ignored(r, NULL, "telling BPF of the mappings of process %u", pid);
        __atomic_fetch_add(&sampler->tables->process_revision, 1, __ATOMIC_SEQ_CST);
}

struct unwind_port sampler_unwind_port(struct sampler *sampler)
{
        return (struct unwind_port){ .tables = sampler->tables,
                                     .publish = publish,
                                     .await_walks = await_walks,
                                     .context = sampler };
}

/* If the map is full the process has no script frames, and its samples are counted as missing them.
 */
static void publish_interpreters(void *context, uint32_t pid, const struct script_process *process)
{
        const struct sampler *sampler = context;
        int fd = bpf_map__fd(sampler->bpf->maps.script_processes);

        int r = process ? bpf_map_update_elem(fd, &pid, process, BPF_ANY)
                        : bpf_map_delete_elem(fd, &pid);
        count_suspension(sampler);
        log_ignored(r, NULL, "telling BPF of the interpreters of process %u", pid);
}

static void renew_texts(void *context)
{
        const struct sampler *sampler = context;

        __atomic_fetch_add(&sampler->bpf->bss->control.text_edition, 1, __ATOMIC_SEQ_CST);
}

struct script_port sampler_script_port(struct sampler *sampler)
{
        return (struct script_port){ .layouts = sampler->bpf->bss->script_layouts,
                                     .publish = publish_interpreters,
                                     .renew_texts = renew_texts,
                                     .context = sampler };
}

static void describe_address(void *context, uint64_t address, char text[KERNEL_TEXT_SIZE])
{
        const struct sampler *sampler = context;
        struct kernel_query *query = &sampler->bpf->bss->kernel_query;
        LIBBPF_OPTS(bpf_test_run_opts, options);

        query->address = address;
        query->text[0] = '\0';

        int r = bpf_prog_test_run_opts(bpf_program__fd(sampler->bpf->progs.describe_address),
                                       &options);
        log_ignored(r, NULL, "asking the kernel for a symbol");
        text_copy(text, KERNEL_TEXT_SIZE, query->text);
}

struct kernel_port sampler_kernel_port(struct sampler *sampler)
{
        return (struct kernel_port){ describe_address, sampler };
}

struct cpu_state sampler_totals(const struct sampler *sampler)
{
        struct cpu_state total = { 0 };

        for (size_t cpu = 0; cpu < sampler->possible_cpus; cpu++) {
                const struct cpu_state *state = &sampler->cpu_states[cpu];

                total.lost_steps += state->lost_steps;
                total.withheld += state->withheld;
                total.peak_rss_pages = MAX(total.peak_rss_pages, state->peak_rss_pages);
                for (size_t method = 0; method < MEMORY_METHOD_COUNT; method++) {
                        total.memory_losses[method].allocations +=
                                state->memory_losses[method].allocations;
                        total.memory_losses[method].frees += state->memory_losses[method].frees;
                }
                for (size_t event = 0; event < SAMPLER_MAX_EVENTS; event++) {
                        total.events[event].skipped += state->events[event].skipped;
                        total.events[event].taken += state->events[event].taken;
                        total.events[event].lost += state->events[event].lost;
                }
        }
        return total;
}
