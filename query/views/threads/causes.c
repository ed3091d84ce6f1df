#include "query/views/threads/causes.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>

#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "query/profile/wait_sites.h"

/* The waits of one thread that are alike in all but their times. */
struct bundle {
        const struct wait_row *first;
        uint64_t wait_ns;
        uint64_t waits;
        uint64_t longest_ns;
        uint32_t cause;
};

typedef VECTOR(struct bundle) bundle_vector;

void causes_free(struct causes *causes)
{
        vector_foreach(cause, &causes->list) {
                vector_free(&cause->waiter_ids);
                vector_free(&cause->waker_ids);
                vector_free(&cause->outsider_ids);
        }
        vector_free(&causes->list);
        vector_free(&causes->main_of_track);
        arena_free(&causes->arena);
}

/* In a stripped C library the waiting function may have no name, and then the waker's tells, or the
 * value that glibc waits on. */
static const char *futex_kind_name(const struct timeline *timeline, const struct wait_row *wait)
{
        const uint64_t contended = 2;
        const struct session *session = timeline->profile->session;
        const struct object_row *object = &timeline->objects.items[wait->object_id];

        const char *kind = wait_site_synchronisation(session, wait->node_id)
                                   ?: wait_site_synchronisation(session, wait->waker_node_id);
        if (kind)
                return kind;
        if (wait->waker_id &&
            object->futex_value == timeline->tracks.items[wait->waker_id].thread->tid)
                return "join";
        return object->futex_operation == FUTEX_WAIT_PRIVATE && object->futex_value == contended
                       ? "lock"
                       : "futex";
}

const char *wait_kind_name(const struct timeline *timeline, const struct wait_row *wait)
{
        static const char *const names[WAIT_KIND_COUNT] = {
                [WAIT_UNKNOWN] = "unknown", [WAIT_PREEMPTED] = "preempted",
                [WAIT_START] = "start",     [WAIT_SLEEP] = "sleep",
                [WAIT_DISK] = "disk",       [WAIT_PIPE] = "pipe",
                [WAIT_SOCKET] = "socket",   [WAIT_POLL] = "poll",
                [WAIT_CHILD] = "join",      [WAIT_SIGNAL] = "signal",
                [WAIT_OTHER] = "other",     [WAIT_TEARDOWN] = "teardown",
        };
        return names[wait->kind] ?: futex_kind_name(timeline, wait);
}

const char *site_text(const struct session *session, uint32_t node_id, struct arena *arena)
{
        const struct location_row *site = wait_site_of_node(session, node_id);

        if (site && site->file_id)
                return arena_printf(arena, "%s:%u",
                                    text_basename(session->files.items[site->file_id].path),
                                    site->line);
        return site ? session->functions.items[site->function_id].name : NULL;
}

static int bundle_waits(const struct timeline *timeline, bundle_vector *bundles)
{
        _cleanup_(interner_free) struct interner keys = { 0 };

        vector_foreach(id, &timeline->order)
                vector_foreach(wait, &timeline->tracks.items[*id].waits) {
                        uint64_t wait_ns = span_ns(
                                span_within(wait_blocked(wait), timeline->tracks.items[*id].life));
                        if (wait->kind <= WAIT_START ||
                            (!wait_ns && (wait->start_ns < timeline->range.from_ns ||
                                          wait->start_ns >= timeline->range.until_ns)))
                                continue;

                        uint32_t key[] = { *id,
                                           wait->kind,
                                           wait->object_id,
                                           wait->node_id,
                                           wait->waker_id,
                                           wait->waker_node_id,
                                           wait->outsider_id },
                                 index;
                        int r = interner_add(&keys, key, sizeof(key), &index);
                        if (r < 0 || (r > 0 && vector_push(bundles, (struct bundle){ wait }) < 0))
                                return -ENOMEM;

                        bundles->items[index].wait_ns += wait_ns;
                        bundles->items[index].waits++;
                        bundles->items[index].longest_ns =
                                MAX(bundles->items[index].longest_ns, wait_ns);
                }
        return 0;
}

/* Each thread that is joined has a futex of its own, which means nothing to anyone. */
static bool has_identity(const struct wait_row *wait, const char *kind)
{
        return wait->object_id && !text_equal(kind, "join");
}

/* A condition variable has two futexes side by side. One that is not private is taken to be the
 * same in every process that has it at this address, as after a fork. */
static void identify(const struct object_row *object, const char *kind, uint64_t key[2])
{
        key[0] = object->futex_operation & FUTEX_PRIVATE_FLAG ? object->process_id : 0;
        key[1] = UINT64_C(1) << 63 |
                 (text_equal(kind, "condition") ? object->address & ~UINT64_C(7) : object->address);
}

/* Where in a condition variable its futexes lie is the C library's business. */
static const char *name_variable(const char *name, const char *kind, struct arena *arena)
{
        const char *plus = strrchr(name, '+');
        bool is_inside = plus && text_equal(kind, "condition") &&
                         strtoul(plus + 1, NULL, 10) < sizeof(pthread_cond_t);

        return is_inside ? arena_printf(arena, "%.*s", (int)(plus - name), name) : name;
}

static const char *name_cause(const struct timeline *timeline, const struct wait_row *wait,
                              const char *kind, struct arena *arena)
{
        const struct object_row *object = &timeline->objects.items[wait->object_id];
        const char *site = site_text(timeline->profile->session, wait->node_id, arena);

        if (!has_identity(wait, kind))
                return site ? arena_printf(arena, "%s at %s", kind, site) : kind;
        if (object->name)
                return name_variable(object->name, kind, arena);
        if (wait->kind != WAIT_FUTEX)
                return arena_printf(arena, "%s:[%" PRIu64 "]", object->kind, object->address);
        return arena_printf(arena, "0x%" PRIx64 " (%s)", object->address, site ?: "no stack");
}

static int compare_bundles(const void *left, const void *right)
{
        const struct bundle *a = left, *b = right;
        return COMPARE(b->wait_ns, a->wait_ns) ?: COMPARE(a->first->id, b->first->id);
}

static int compare_causes(const void *left, const void *right)
{
        const struct cause *a = left, *b = right;
        return COMPARE(b->wait_ns, a->wait_ns) ?: strcmp(a->name, b->name);
}

/* `seen` has what is in the lists of every cause, so that this takes no search. */
static int add_once(struct interner *seen, uint32_t cause, uint32_t side, u32_vector *ids,
                    uint32_t id)
{
        uint32_t key[] = { cause, side, id }, index;
        int r = id ? interner_add(seen, key, sizeof(key), &index) : 0;
        return r > 0 ? vector_push(ids, id) : r;
}

static int gather(const struct timeline *timeline, bundle_vector *bundles, struct causes *out)
{
        const struct session *session = timeline->profile->session;
        _cleanup_(interner_free) struct interner keys = { 0 };
        _cleanup_(interner_free) struct interner seen = { 0 };

        vector_foreach(bundle, bundles) {
                const struct wait_row *wait = bundle->first;
                const char *kind = wait_kind_name(timeline, wait);
                const struct location_row *site =
                        has_identity(wait, kind) ? NULL : wait_site_of_node(session, wait->node_id);
                uint64_t key[] = { hashmap_pair(wait->kind, kind[0]), site ? site->function_id : 0,
                                   site ? site->line : 0 };
                if (has_identity(wait, kind))
                        identify(&timeline->objects.items[wait->object_id], kind, key + 1);

                int r = interner_add(&keys, key, sizeof(key), &bundle->cause);
                if (r > 0)
                        r = vector_push(
                                &out->list,
                                (struct cause){ name_cause(timeline, wait, kind, &out->arena), kind,
                                                .node_id = wait->node_id,
                                                .waker_node_id = wait->waker_node_id,
                                                .number = bundle->cause });
                if (r < 0 || !vector_last(&out->list)->name)
                        return -ENOMEM;

                struct cause *cause = &out->list.items[bundle->cause];
                cause->wait_ns += bundle->wait_ns;
                cause->waits += bundle->waits;
                cause->longest_ns = MAX(cause->longest_ns, bundle->longest_ns);
                if (add_once(&seen, bundle->cause, 0, &cause->waiter_ids, wait->lifetime_id) < 0 ||
                    add_once(&seen, bundle->cause, 1, &cause->waker_ids, wait->waker_id) < 0 ||
                    add_once(&seen, bundle->cause, 2, &cause->outsider_ids, wait->outsider_id) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Sorts the causes, and finds the one that each thread waited for most. */
static int rank(const struct timeline *timeline, const bundle_vector *bundles, struct causes *out)
{
        _cleanup_(hashmap_free) struct hashmap sums = { 0 };
        _cleanup_vector_ u32_vector positions = { 0 };
        _cleanup_vector_ u64_vector most = { 0 };
        if (vector_extend_to(&most, timeline->tracks.count) < 0 ||
            vector_extend_to(&out->main_of_track, most.count) < 0 ||
            vector_extend_to(&positions, out->list.count) < 0)
                return -ENOMEM;

        vector_sort(&out->list, compare_causes);
        for (size_t i = 0; i < out->list.count; i++)
                positions.items[out->list.items[i].number] = i + 1;

        vector_foreach(bundle, bundles) {
                uint32_t id = bundle->first->lifetime_id;
                uint64_t sum =
                        hashmap_get(&sums, hashmap_pair(id, bundle->cause)) + bundle->wait_ns + 1;

                if (hashmap_put(&sums, hashmap_pair(id, bundle->cause), sum) < 0)
                        return -ENOMEM;
                if (sum > most.items[id]) {
                        most.items[id] = sum;
                        out->main_of_track.items[id] = positions.items[bundle->cause];
                }
        }
        return 0;
}

int causes_find(const struct timeline *timeline, struct causes *out)
{
        _cleanup_vector_ bundle_vector bundles = { 0 };

        int r = bundle_waits(timeline, &bundles);
        vector_sort(&bundles, compare_bundles);
        return r ?: gather(timeline, &bundles, out) ?: rank(timeline, &bundles, out);
}
