#include "daemon/recorder/memory/resident_pages.h"

#include "lib/base/clock.h"

/* What an exit leaves goes from the level after this long, or once others have touched this much. A
 * shell that only waited for the process does neither before it exits too. */
#define LINGER_NS (500 * NS_PER_MS)
#define MOST_TOUCHED_WHILE_LINGERING (1 << 20)

void resident_pages_free(struct resident_pages *pages)
{
        holdings_free(&pages->holdings);
        hashmap_free(&pages->sites);
        vector_free(&pages->sites_with_left);
}

static int drop_what_is_left(struct resident_pages *pages)
{
        vector_foreach(key, &pages->sites_with_left) {
                struct site *site;

                int r = holdings_open_site(&pages->holdings, *key, &site);
                if (r < 0)
                        return r;

                site->left = (struct sampled){ 0 };
        }
        pages->sites_with_left.count = 0;
        return 0;
}

int resident_pages_advance(struct resident_pages *pages, uint64_t time_ns)
{
        if (pages->sites_with_left.count > 0 &&
            (time_ns > pages->left_until_ns ||
             pages->touched_since_left > MOST_TOUCHED_WHILE_LINGERING)) {
                int r = holdings_advance(&pages->holdings, MIN(time_ns, pages->left_until_ns));
                if (r < 0)
                        return r;

                r = drop_what_is_left(pages);
                if (r < 0)
                        return r;
        }
        return holdings_advance(&pages->holdings, time_ns);
}

static int leave(struct resident_pages *pages, struct site *site, struct sampled amount)
{
        if (pages->sites_with_left.count == 0)
                pages->touched_since_left = 0;
        if (site->left.samples == 0 && vector_push(&pages->sites_with_left, site->key) < 0)
                return -ENOMEM;

        holdings_leave(&pages->holdings, site, amount);
        pages->left_until_ns = pages->holdings.time_ns + LINGER_NS;
        return 0;
}

static int touch(struct resident_pages *pages, const struct memory_change *change)
{
        const struct memory_event *event = change->event;
        struct sampled amount = { (int64_t)event->size,
                                  (int64_t)event->size * pages->sample_bytes };
        struct site *site;

        int r = holdings_open_site(&pages->holdings, change->site, &site);
        if (r == -E2BIG) {
                pages->untracked += event->size;
                return 0;
        }
        if (r < 0)
                return r;

        for (uint64_t id = event->key; id < event->key + event->size; id++)
                if (hashmap_put(&pages->sites, id, change->site) < 0)
                        return -ENOMEM;

        holdings_add_to_flow(site, PAGE_FLOW_TOUCHED, amount);
        holdings_change_live(&pages->holdings, site, amount);
        pages->touched_since_left += amount.weight;
        return 0;
}

static int release(struct resident_pages *pages, const struct memory_event *event)
{
        const struct sampled one = { .samples = 1, .weight = pages->sample_bytes };
        uint64_t key = hashmap_get(&pages->sites, event->key);
        struct site *site;
        if (!key)
                return 0;

        int r = holdings_open_site(&pages->holdings, key, &site);
        if (r < 0)
                return r;

        hashmap_remove(&pages->sites, event->key);
        if (event->action == PAGE_LEFT)
                return leave(pages, site, one);

        if (event->action == PAGE_CANCELLED)
                holdings_add_to_flow(site, PAGE_FLOW_TOUCHED, sampled_negated(one));
        holdings_change_live(&pages->holdings, site, sampled_negated(one));
        return 0;
}

int resident_pages_apply(struct resident_pages *pages, const struct memory_change *change)
{
        enum memory_action action = change->event->action;

        /* An exit that takes long is still one exit. */
        int r = action == PAGE_LEFT ? holdings_advance(&pages->holdings, change->time_ns)
                                    : resident_pages_advance(pages, change->time_ns);
        if (r < 0)
                return r;

        return action == PAGES_TOUCHED ? touch(pages, change) : release(pages, change->event);
}

int resident_pages_set(struct resident_pages *pages, uint64_t key, uint64_t bytes)
{
        struct site *site;

        int r = holdings_open_site(&pages->holdings, key, &site);
        if (r < 0)
                return r == -E2BIG ? 0 : r;

        holdings_change_live(&pages->holdings, site,
                             (struct sampled){ .samples = (bytes > 0) - site->live.samples,
                                               .weight = (int64_t)bytes - site->live.weight });
        return 0;
}

int resident_pages_leave(struct resident_pages *pages, uint64_t key)
{
        struct site *site;

        int r = holdings_open_site(&pages->holdings, key, &site);
        if (r < 0)
                return r == -E2BIG ? 0 : r;

        return site->live.samples > 0 ? leave(pages, site, site->live) : 0;
}
