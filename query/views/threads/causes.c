#include "query/views/threads/causes.h"

#include <assert.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>

#include "lib/base/interner.h"
#include "lib/base/text.h"

/* The waits of one thread that are alike in all but their times. */
struct group {
        const struct wait_row *first;
        uint64_t wait_ns;
        uint64_t waits;
        uint64_t longest_ns;
        uint32_t cause;
};

typedef VECTOR(struct group) group_vector;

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

static bool is_gil(const struct object_row *object)
{
        return object->name && text_equal(object->name, GIL_NAME);
}

/* In a stripped C library the waiting function may have no name. The kind then comes from the
 * waker's stack, or from the value waited on: glibc uses a TID for a join, and 2 for a lock. */
static const char *futex_kind_name(const struct timeline *timeline, const struct wait_row *wait)
{
        const uint64_t contended = 2;
        const struct session *session = timeline->profile->session;
        const struct object_row *object = &timeline->objects.items[wait->object_id];
        if (is_gil(object) || timeline_wait_role(timeline, wait)->awaited == AWAITS_LOCK)
                return "lock";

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

        assert(wait->kind < WAIT_KIND_COUNT);
        return names[wait->kind] ?: futex_kind_name(timeline, wait);
}

static int add_wait(const struct timeline *timeline, uint32_t track_id, const struct wait_row *wait,
                    struct interner *keys, group_vector *groups)
{
        uint64_t wait_ns =
                span_ns(span_within(wait_blocked(wait), timeline->tracks.items[track_id].life));
        bool starts_in_range = wait->start_ns >= timeline->range.from_ns &&
                               wait->start_ns < timeline->range.until_ns;
        if (wait->kind <= WAIT_START || (!wait_ns && !starts_in_range))
                return 0;

        uint32_t key[] = { track_id,       wait->kind,          wait->object_id,  wait->node_id,
                           wait->waker_id, wait->waker_node_id, wait->outsider_id };
        uint32_t index;

        int r = interner_add(keys, key, sizeof(key), &index);
        if (r < 0)
                return r;
        if (r > 0 && vector_push(groups, (struct group){ .first = wait }) < 0)
                return -ENOMEM;

        struct group *group = &groups->items[index];
        group->wait_ns += wait_ns;
        group->waits++;
        group->longest_ns = MAX(group->longest_ns, wait_ns);
        return 0;
}

static int group_waits(const struct timeline *timeline, group_vector *groups)
{
        _cleanup_(interner_free) struct interner keys = { 0 };

        vector_foreach(id, &timeline->order)
                vector_foreach(wait, &timeline->tracks.items[*id].waits) {
                        int r = add_wait(timeline, *id, wait, &keys, groups);
                        if (r < 0)
                                return r;
                }
        return 0;
}

/* Whether the cause is the object that was waited on, and not the line that waited. Each thread
 * that is joined has a futex of its own, so joins go by their line. */
static bool has_identity(const struct wait_row *wait, const char *kind)
{
        return wait->object_id && !text_equal(kind, "join");
}

/* A condition variable has two futexes side by side, and the GIL has several. One that is not
 * private is taken to be the same in every process that has it at this address, as after a fork. */
static void identify(const struct object_row *object, const char *kind, uint64_t key[2])
{
        key[0] = object->futex_operation & FUTEX_PRIVATE_FLAG ? object->process_id : 0;
        key[1] = UINT64_C(1) << 63;
        if (!text_equal(object->kind, "futex"))
                key[1] |= object->id;
        else if (!is_gil(object))
                key[1] |= object->address &
                          (text_equal(kind, "condition") ? ~UINT64_C(7) : UINT64_MAX);
}

/* Drops the offset from "work_done+40": only the C library cares where in a condition variable its
 * futexes lie. */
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
        const char *site = wait_site_text(timeline->profile->session, wait->node_id, arena);

        if (!has_identity(wait, kind))
                return site ? arena_printf(arena, "%s at %s", kind, site) : kind;
        if (wait->kind != WAIT_FUTEX)
                return wait_object_text(object, arena);
        if (object->name)
                return name_variable(object->name, kind, arena);
        return arena_printf(arena, "0x%" PRIx64 " (%s)", object->address, site ?: "no stack");
}

static int compare_groups(const void *left, const void *right)
{
        const struct group *a = left, *b = right;
        return COMPARE(b->wait_ns, a->wait_ns) ?: COMPARE(a->first->id, b->first->id);
}

static int compare_causes(const void *left, const void *right)
{
        const struct cause *a = left, *b = right;
        return COMPARE(b->wait_ns, a->wait_ns) ?: strcmp(a->name, b->name);
}

enum id_list {
        WAITERS,
        WAKERS,
        OUTSIDERS
};

/* `seen` has what is in the lists of every cause, so that this takes no search. */
static int add_once(struct interner *seen, uint32_t cause, enum id_list list, u32_vector *ids,
                    uint32_t id)
{
        uint32_t key[] = { cause, list, id }, index;
        if (!id)
                return 0;

        int r = interner_add(seen, key, sizeof(key), &index);
        if (r <= 0)
                return r;

        return vector_push(ids, id);
}

static int add_causes(const struct timeline *timeline, group_vector *groups, struct causes *out)
{
        const struct session *session = timeline->profile->session;
        _cleanup_(interner_free) struct interner keys = { 0 };
        _cleanup_(interner_free) struct interner seen = { 0 };

        vector_foreach(group, groups) {
                const struct wait_row *wait = group->first;
                const char *kind = wait_kind_name(timeline, wait);
                const struct location_row *site =
                        has_identity(wait, kind) ? NULL : wait_site_of_node(session, wait->node_id);
                uint64_t key[] = { hashmap_pair(wait->kind, kind[0]), site ? site->function_id : 0,
                                   site ? site->line : 0 };
                if (has_identity(wait, kind))
                        identify(&timeline->objects.items[wait->object_id], kind, key + 1);

                int r = interner_add(&keys, key, sizeof(key), &group->cause);
                if (r < 0)
                        return r;
                if (r > 0) {
                        struct cause added = {
                                .name = name_cause(timeline, wait, kind, &out->arena),
                                .kind = kind,
                                .node_id = wait->node_id,
                                .waker_node_id = wait->waker_node_id,
                                .number = group->cause,
                        };

                        if (!added.name || vector_push(&out->list, added) < 0)
                                return -ENOMEM;
                }

                struct cause *cause = &out->list.items[group->cause];
                cause->wait_ns += group->wait_ns;
                cause->waits += group->waits;
                cause->longest_ns = MAX(cause->longest_ns, group->longest_ns);
                if (add_once(&seen, group->cause, WAITERS, &cause->waiter_ids, wait->lifetime_id) <
                            0 ||
                    add_once(&seen, group->cause, WAKERS, &cause->waker_ids, wait->waker_id) < 0 ||
                    add_once(&seen, group->cause, OUTSIDERS, &cause->outsider_ids,
                             wait->outsider_id) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Sorts the causes, and finds the one that each thread waited for most. */
static int rank(const struct timeline *timeline, const group_vector *groups, struct causes *out)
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

        vector_foreach(group, groups) {
                uint32_t id = group->first->lifetime_id;
                uint64_t sum =
                        hashmap_get(&sums, hashmap_pair(id, group->cause)) + group->wait_ns + 1;

                if (hashmap_put(&sums, hashmap_pair(id, group->cause), sum) < 0)
                        return -ENOMEM;
                if (sum > most.items[id]) {
                        most.items[id] = sum;
                        out->main_of_track.items[id] = positions.items[group->cause];
                }
        }
        return 0;
}

int causes_find(const struct timeline *timeline, struct causes *out)
{
        _cleanup_vector_ group_vector groups = { 0 };

        assert(out->list.count == 0);

        int r = group_waits(timeline, &groups);
        if (r < 0)
                return r;

        vector_sort(&groups, compare_groups);
        r = add_causes(timeline, &groups, out);
        if (r < 0)
                return r;

        return rank(timeline, &groups, out);
}
