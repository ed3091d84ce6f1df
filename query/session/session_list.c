#include "query/session/session_list.h"

#include <assert.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"
#include "query/session/caller.h"

/* Adds an entry like `entry` for each session or series in its owner's folder of its area. */
static int add_entries(struct session_list *list, struct listed_session entry, struct error *err)
{
        struct store_path folder = store_folder(&list->root, entry.area, entry.owner);
        _cleanup_vector_ u32_vector ids = { 0 };

        int r = file_list_numbers(folder.text, entry.is_series ? SERIES_SUFFIX : SESSION_SUFFIX,
                                  &ids);
        if (r == -EACCES && entry.area == STORE_LIVE)
                log_ignored(r, /* err= */ NULL, "listing %s", folder.text);
        else if (r < 0)
                return error_system(err, r, "cannot list %s", folder.text);

        vector_foreach(id, &ids) {
                entry.id = *id;
                if (vector_push(&list->entries, entry) < 0)
                        return error_no_memory(err);
        }
        return 0;
}

static int add_owner(struct session_list *list, uid_t owner, struct error *err)
{
        /* Sealing moves a session from the live area to the finished one. In this order, one that
         * moves during the listing is seen twice, and is never missed. */
        const struct listed_session kinds[] = {
                { .owner = owner, .area = STORE_LIVE },
                { .owner = owner, .area = STORE_LIVE, .is_series = true },
                { .owner = owner, .area = STORE_FINISHED },
                { .owner = owner, .area = STORE_FINISHED, .is_series = true },
        };

        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
                int r = add_entries(list, kinds[i], err);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Of the entries with one id and owner, the one to keep comes first. A series that is in both areas
 * is live, and a session that is in both has been sealed. */
static int compare_entries(const void *left, const void *right)
{
        const struct listed_session *a = left, *b = right;

        if (a->id != b->id)
                return COMPARE(a->id, b->id);
        if (a->owner != b->owner)
                return COMPARE(a->owner, b->owner);
        if (a->is_series != b->is_series)
                return a->is_series ? -1 : 1;
        return a->is_series ? COMPARE(b->area, a->area) : COMPARE(a->area, b->area);
}

/* A user can put anything into their own folder, but only the daemon makes a series live. */
static bool is_machines_series(const struct listed_session *entry)
{
        return entry->is_series && (entry->owner == 0 || entry->area == STORE_LIVE);
}

/* Sorts the entries, and drops duplicates and those that are not the caller's to see. */
static void keep_visible(struct session_list *list, uid_t caller)
{
        size_t kept = 0;

        vector_sort(&list->entries, compare_entries);
        vector_foreach(entry, &list->entries) {
                const struct listed_session *last = kept ? &list->entries.items[kept - 1] : NULL;
                bool is_duplicate = last && entry->id == last->id && entry->owner == last->owner;
                bool is_visible = caller == 0 || list->is_everyones || entry->owner == caller ||
                                  is_machines_series(entry);

                if (is_visible && !is_duplicate)
                        list->entries.items[kept++] = *entry;
        }
        list->entries.count = kept;
}

int session_list_read(struct session_list *list, struct error *err)
{
        _cleanup_vector_ u32_vector owners = { 0 };
        uid_t caller = caller_get().uid;

        assert(list->entries.count == 0);

        int r = store_root(&list->root, err);
        if (r < 0)
                return r;

        r = geteuid() == 0 ? file_list_numbers(list->root.text, "", &owners)
                           : vector_push(&owners, caller);
        if (r < 0)
                return error_system(err, r, "cannot list %s", list->root.text);

        vector_foreach(owner, &owners) {
                r = add_owner(list, *owner, err);
                if (r < 0)
                        return r;
        }

        keep_visible(list, caller);
        return 0;
}

void session_list_free(struct session_list *list)
{
        vector_free(&list->entries);
}

struct session_place session_list_place(const struct session_list *list,
                                        const struct listed_session *entry)
{
        __typeof__(store_file) *locate = entry->is_series ? store_series : store_file;
        struct session_place place = {
                .path = locate(&list->root, STORE_FINISHED, entry->owner, entry->id),
                .is_series = entry->is_series,
                .is_in_store = true,
        };

        if (entry->area == STORE_LIVE)
                place.live = locate(&list->root, STORE_LIVE, entry->owner, entry->id);
        return place;
}

/* The head of a session, or of the newest part of a series that can be read. NULL if none can. */
static struct session *open_head(const struct session_list *list,
                                 const struct listed_session *entry)
{
        struct session_place place = session_list_place(list, entry);
        _cleanup_vector_ u32_vector parts = { 0 };
        struct session *head = NULL;
        struct error err = { 0 };

        int r = session_place_list_parts(&place, &parts, &err);
        log_ignored(r, &err, "listing the parts of session %u", entry->id);

        for (size_t i = parts.count; i-- > 0 && !head;) {
                r = session_place_open(&place, parts.items[i], &head, &err);
                log_ignored(r, &err, "opening session %u", entry->id);
        }
        return head;
}

static bool is_own(const struct listed_session *entry)
{
        return entry->owner == caller_get().uid;
}

static bool is_anyones(_unused_ const struct listed_session *entry)
{
        return true;
}

static bool is_own_or_machines_series(const struct listed_session *entry)
{
        return entry->is_series && (is_own(entry) || is_machines_series(entry));
}

static bool is_being_recorded(const struct session_list *list, const struct listed_session *entry)
{
        struct session_place place = session_list_place(list, entry);
        return session_place_is_being_recorded(&place);
}

/* A recording that is still being set up has a file, with nothing in it to read. */
static bool is_ready(const struct session_list *list, const struct listed_session *entry)
{
        if (entry->area == STORE_FINISHED && !entry->is_series)
                return true;

        _cleanup_(session_freep) struct session *session = open_head(list, entry);
        return session;
}

struct criteria {
        bool (*fits)(const struct listed_session *entry);
        const char *name; /* or NULL for any */
        bool is_live;
};

static bool has_name(const struct session_list *list, const struct listed_session *entry,
                     const char *name)
{
        _cleanup_(session_freep) struct session *session = open_head(list, entry);
        return session && session->row.name && text_equal(session->row.name, name);
}

static const struct listed_session *find_newest(const struct session_list *list,
                                                struct criteria criteria)
{
        for (size_t i = list->entries.count; i-- > 0;) {
                const struct listed_session *entry = &list->entries.items[i];

                if (criteria.fits(entry) && (!criteria.is_live || is_being_recorded(list, entry)) &&
                    (criteria.name ? has_name(list, entry, criteria.name) : is_ready(list, entry)))
                        return entry;
        }
        return NULL;
}

const struct listed_session *session_list_find_name(const struct session_list *list,
                                                    const char *name)
{
        return find_newest(list, (struct criteria){ .fits = is_own, .name = name });
}

/* One that is being recorded comes first, since a newer one that has stopped lacks the present. */
static const struct listed_session *find_series(const struct session_list *list, const char *name)
{
        struct criteria live = { .fits = is_own_or_machines_series, .name = name, .is_live = true };
        struct criteria any = { .fits = is_own_or_machines_series, .name = name };

        return find_newest(list, live) ?: find_newest(list, any);
}

static const struct listed_session *find_name(const struct session_list *list, const char *name)
{
        const struct listed_session *own = session_list_find_name(list, name);
        if (own && !own->is_series)
                return own;

        const struct listed_session *series = find_series(list, name);
        if (series)
                return series;

        return find_newest(list, (struct criteria){ .fits = is_anyones, .name = name });
}

/* Any user can put a file with any id into their own folder. They cannot make it live, or put it
 * into the caller's folder, so those two are preferred. */
static const struct listed_session *find_id(const struct session_list *list, uint32_t id)
{
        const struct listed_session *found = NULL;

        for (size_t i = list->entries.count; i-- > 0;) {
                const struct listed_session *entry = &list->entries.items[i];

                if (entry->id == id && entry->area == STORE_LIVE)
                        return entry;
                if (entry->id == id && (!found || is_own(entry)))
                        found = entry;
        }
        return found;
}

static const struct listed_session *find_entry(const struct session_list *list,
                                               const char *reference)
{
        uint64_t id = 0;

        if (!reference)
                return find_newest(list, (struct criteria){ .fits = is_own })
                               ?: find_series(list, /* name= */ NULL);
        if (parse_unsigned(reference, UINT32_MAX, &id) < 0)
                return find_name(list, reference);
        return find_id(list, id);
}

int session_find_place(const char *reference, struct session_place *out, struct error *err)
{
        _cleanup_(session_list_free) struct session_list list = {
                .is_everyones = reference && !reference[strspn(reference, "0123456789")]
        };

        if (reference && strchr(reference, '/')) {
                session_place_of_path(reference, out);
                return 0;
        }

        int r = session_list_read(&list, err);
        const struct listed_session *entry = r < 0 ? NULL : find_entry(&list, reference);
        if (entry) {
                *out = session_list_place(&list, entry);
                return 0;
        }

        /* A file in the working folder can be read even if the store cannot. */
        if (reference && access(reference, F_OK) == 0) {
                log_ignored(r, err, "looking for '%s' in the store", reference);
                session_place_of_path(reference, out);
                return 0;
        }
        if (r < 0)
                return r;

        if (!reference) {
                error_format(err, 0, "you have no sessions in %s", list.root.text);
                return error_remedy(
                        err, -ENOENT,
                        "Make one with `hotline record -- COMMAND`, or give a file with -s.");
        }
        error_format(err, 0, "there is no session '%s'", reference);
        return error_remedy(err, -ENOENT, "`hotline list` shows your sessions.");
}

int session_find_series(struct session_place *out, struct error *err)
{
        _cleanup_(session_list_free) struct session_list list = { 0 };

        int r = session_list_read(&list, err);
        if (r < 0)
                return r;

        const struct listed_session *entry = find_series(&list, /* name= */ NULL);
        if (!entry)
                return session_find_place(/* reference= */ NULL, out, err);

        *out = session_list_place(&list, entry);
        return 0;
}

int session_open_place(const struct session_place *place, enum session_part part,
                       struct session **out, struct error *err)
{
        struct session_place copy = *place;
        struct selection selection = {
                .places = { .items = &copy, .count = 1 },
                .needs = NEEDS_CPUS | NEEDS_TIMES | NEEDS_SOURCE | NEEDS_CODE,
        };
        if (place->is_series)
                return merge_open(&selection, part, out, err);

        const char *path = session_place_path(place);
        int r = session_open(path, part, out, err);

        /* A live session may have been sealed, and so moved, since its path was chosen. */
        if (r < 0 && path != session_place_path(place))
                return session_open(place->path.text, part, out, err);
        return r;
}

int session_find(const char *reference, enum session_part part, struct session **out,
                 struct error *err)
{
        struct session_place place;

        int r = session_find_place(reference, &place, err);
        if (r < 0)
                return r;

        return session_open_place(&place, part, out, err);
}
