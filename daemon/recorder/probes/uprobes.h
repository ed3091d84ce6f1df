/* The kernel's side of counting: the BPF program, its maps, and the links that put it on code. A
 * probe lasts as long as its link's descriptor, so none can outlive the recorder. */
#pragma once

#include "bpf/probes.h"
#include "daemon/recorder/capture/sampler.h"

typedef VECTOR(int) link_vector;

struct uprobes;

/* Probes are numbered below `capacity`. Nothing is counted before uprobes_count_until(). */
int uprobes_load(struct target_filter filter, uint32_t capacity, struct uprobes **out,
                 struct error *err);
void uprobes_free(struct uprobes *uprobes);
DEFINE_CLEANUP(struct uprobes *, uprobes_free)

/* By number. Set a probe's action before it is attached. */
struct probe_state *uprobes_states(struct uprobes *uprobes);

/* Hits are counted from now until `time_ns`. So 0 stops the counting. */
void uprobes_count_until(struct uprobes *uprobes, uint64_t time_ns);

/* Stops the counting, and for the links that have been made so far, for good. They can then be
 * detached and made again without waiting for the kernel to remove them. */
void uprobes_end_epoch(struct uprobes *uprobes);

/* Without uprobe_multi, a process's probes go when its main thread does. */
bool uprobes_outlive_main_thread(const struct uprobes *uprobes);

/* Puts the probes from `first` up at `offsets` in a file, for all threads of one process. The file
 * need not be mapped yet. Appends to `links`, even if it then fails. */
int uprobes_attach(struct uprobes *uprobes, int fd, uint32_t pid, const u64_vector *offsets,
                   uint32_t first, link_vector *links);

/* Empties `links`. The kernel can take 0.25 s to remove a probe, so a child waits for that. */
void uprobes_detach(struct uprobes *uprobes, link_vector *links);

/* For the links of a main thread that an exec has replaced. With uprobe_multi they would count
 * again once new links put the breakpoints back, so they are closed at once. Others stay in
 * `links`. */
void uprobes_retire(const struct uprobes *uprobes, link_vector *links);

/* A positive result from `visit` removes the entry, which no thread must be able to reach. */
int uprobes_read_calls(struct uprobes *uprobes,
                       int (*visit)(void *context, const struct call_key *key,
                                    const struct call_count *count),
                       void *context);
