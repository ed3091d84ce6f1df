#include "query/session/session_list.h"

#include "lib/base/file.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"
#include "query/session/caller.h"

static int add_area(struct session_list *list, uid_t owner, enum store_area area, struct error *err)
{
        struct store_path folder = store_folder(&list->root, area, owner);
        for (int is_series = 0; is_series <= 1; is_series++) {
                _cleanup_vector_ u32_vector ids = { 0 };

                int r = file_list_numbers(folder.text, is_series ? SERIES_SUFFIX : SESSION_SUFFIX,
                                          &ids);
                if (r < 0 && !(r == -EACCES && area == STORE_LIVE))
                        return error_system(err, r, "cannot list %s", folder.text);

                vector_foreach(id, &ids)
                        if (vector_push(&list->entries,
                                        (struct listed_session){ *id, owner, area, is_series }) < 0)
                                return error_no_memory(err);
        }
        return 0;
}

static int compare_entries(const void *left, const void *right)
{
        const struct listed_session *a = left, *b = right;
        return COMPARE(a->id, b->id) ?: COMPARE(a->owner, b->owner) ?: COMPARE(b->is_series, a->is_series) ?: (a->is_series ? COMPARE(b->area, a->area) : COMPARE(a->area, b->area));
}

/* A user can put anything into their own folder, but only the daemon makes a series live. */
static bool is_machines_series(const struct listed_session *entry)
{
        return entry->is_series && (entry->owner == 0 || entry->area == STORE_LIVE);
}

int session_list_read(struct session_list *list, struct error *err)
{
        _cleanup_vector_ u32_vector owners = { 0 };
        uid_t caller = caller_get().uid;

        int r = store_root(&list->root, err);
        if (r < 0)
                return r;

        r = geteuid() == 0 ? file_list_numbers(list->root.text, "", &owners)
                           : vector_push(&owners, caller);
        if (r < 0)
                return error_system(err, r, "cannot list %s", list->root.text);

        /* In the order in which a session moves, so that one that does so meanwhile is not missed.
         */
        for (size_t i = 0; i < owners.count && r == 0; i++)
                r = add_area(list, owners.items[i], STORE_LIVE, err)
                            ?: add_area(list, owners.items[i], STORE_FINISHED, err);

        size_t kept = 0;
        vector_sort(&list->entries, compare_entries);
        vector_foreach(entry, &list->entries)
                if ((caller == 0 || list->is_everyones || entry->owner == caller ||
                     is_machines_series(entry)) &&
                    (kept == 0 || entry->id != list->entries.items[kept - 1].id ||
                     entry->owner != list->entries.items[kept - 1].owner))
                        list->entries.items[kept++] = *entry;
        list->entries.count = kept;
        return r;
}

void session_list_free(struct session_list *list)
{
        vector_free(&list->entries);
}

struct session_place session_list_place(const struct session_list *list,
                                        const struct listed_session *entry)
{
        __typeof__(store_file) *locate = entry->is_series ? store_series : store_file;
        struct session_place place = { locate(&list->root, STORE_FINISHED, entry->owner, entry->id),
                                       .is_series = entry->is_series, .is_in_store = true };

        if (entry->area == STORE_LIVE)
                place.live = locate(&list->root, STORE_LIVE, entry->owner, entry->id);
        return place;
}

/* The head of a session, or of the newest part of a series that can be read. */
static struct session *peek(const struct session_list *list, const struct listed_session *entry)
{
        struct session_place place = session_list_place(list, entry);
        _cleanup_vector_ u32_vector parts = { 0 };
        struct session *head = NULL;
        struct error ignored;

        session_place_list_parts(&place, &parts, &ignored);
        for (size_t i = parts.count; i-- > 0 && !head;)
                session_place_open(&place, parts.items[i], &head, &ignored);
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

        _cleanup_(session_freep) struct session *session = peek(list, entry);
        return session;
}

struct wish {
        bool (*fits)(const struct listed_session *entry);
        const char *name; /* or NULL for any */
        bool is_live;
};

static bool has_name(const struct session_list *list, const struct listed_session *entry,
                     const char *name)
{
        _cleanup_(session_freep) struct session *session = peek(list, entry);
        return session && session->row.name && text_equal(session->row.name, name);
}

static const struct listed_session *find_newest(const struct session_list *list, struct wish wish)
{
        for (size_t i = list->entries.count; i-- > 0;) {
                const struct listed_session *entry = &list->entries.items[i];

                if (wish.fits(entry) && (!wish.is_live || is_being_recorded(list, entry)) &&
                    (wish.name ? has_name(list, entry, wish.name) : is_ready(list, entry)))
                        return entry;
        }
        return NULL;
}

const struct listed_session *session_list_find_name(const struct session_list *list,
                                                    const char *name)
{
        return find_newest(list, (struct wish){ is_own, name });
}

/* One that is being recorded comes first, since a newer one that has stopped lacks the present. */
static const struct listed_session *find_series(const struct session_list *list, const char *name)
{
        return find_newest(list, (struct wish){ is_own_or_machines_series, name, .is_live = true })
                       ?: find_newest(list, (struct wish){ is_own_or_machines_series, name });
}

static const struct listed_session *find_name(const struct session_list *list, const char *name)
{
        const struct listed_session *own = session_list_find_name(list, name);

        return own && !own->is_series
                       ? own
                       : find_series(list, name) ?: find_newest(list, (struct wish){ is_anyones, name });
}

/* A user can give a file of theirs any id, but cannot make it live, or the caller's. */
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
                return find_newest(list, (struct wish){ is_own }) ?: find_series(list, NULL);
        return parse_unsigned(reference, UINT32_MAX, &id) < 0 ? find_name(list, reference)
                                                              : find_id(list, id);
}

int session_find_place(const char *reference, struct session_place *out, struct error *err)
{
        _cleanup_(session_list_free) struct session_list list = {
                .is_everyones = reference && !reference[strspn(reference, "0123456789")]
        };
        bool is_path = reference && strchr(reference, '/');

        int r = is_path ? 0 : session_list_read(&list, err);
        const struct listed_session *entry = is_path || r < 0 ? NULL : find_entry(&list, reference);
        if (entry) {
                *out = session_list_place(&list, entry);
                return 0;
        }
        if (is_path || (reference && access(reference, F_OK) == 0)) {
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

        const struct listed_session *entry = find_series(&list, NULL);
        if (!entry)
                return session_find_place(NULL, out, err);

        *out = session_list_place(&list, entry);
        return 0;
}

int session_open_place(const struct session_place *place, enum session_part part,
                       struct session **out, struct error *err)
{
        struct session_place copy = *place;
        struct selection selection = {
                { &copy, 1 }, .needs = NEEDS_CPUS | NEEDS_TIMES | NEEDS_SOURCE | NEEDS_CODE
        };
        if (place->is_series)
                return merge_open(&selection, part, out, err);

        /* A live session may be sealed in between. */
        const char *path = session_place_path(place);
        int r = session_open(path, part, out, err);
        return r < 0 && path != session_place_path(place)
                       ? session_open(place->path.text, part, out, err)
                       : r;
}

int session_find(const char *reference, enum session_part part, struct session **out,
                 struct error *err)
{
        struct session_place place;
        return session_find_place(reference, &place, err)
                       ?: session_open_place(&place, part, out, err);
}
