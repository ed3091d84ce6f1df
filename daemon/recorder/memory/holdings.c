#include "daemon/recorder/memory/holdings.h"

#include <assert.h>

#include "lib/base/clock.h"

static void add(struct sampled *sum, struct sampled amount)
{
        sum->samples += amount.samples;
        sum->weight += amount.weight;
}

static bool are_equal(struct sampled a, struct sampled b)
{
        return a.samples == b.samples && a.weight == b.weight;
}

/* Short steps give a short program a chart, and long ones keep a long recording small. */
static uint64_t step_length_ns(uint64_t time_ns)
{
        if (time_ns < 2 * NS_PER_S)
                return 10 * NS_PER_MS;
        return time_ns < 100 * NS_PER_S ? 100 * NS_PER_MS : NS_PER_S;
}

static struct sample_row row_of(const struct holdings *holdings, const struct site *site,
                                size_t event, struct sampled amount, uint64_t time_ns)
{
        return (struct sample_row){ .time_ns = time_ns,
                                    .thread_id = site->key >> 32,
                                    .event_id = holdings->first_event_id + event,
                                    .node_id = (uint32_t)site->key,
                                    .count = amount.samples,
                                    .weight = amount.weight };
}

/* What is taken back after its step has ended stays counted, since no row can be negative. */
static int store_flows(struct holdings *holdings, struct site *site)
{
        uint64_t time_ns = holdings->step_start_ns - holdings->step_start_ns % holdings->bucket_ns;

        for (size_t flow = 0; flow < holdings->flow_count; flow++) {
                struct sampled amount = site->flows[flow];

                site->flows[flow] = (struct sampled){ 0 };
                if (amount.samples <= 0 || amount.weight < 0)
                        continue;

                struct sample_row row = row_of(holdings, site, flow, amount, time_ns);
                int r = sample_sums_add(holdings->sums, &row);
                if (r < 0)
                        return r;

                add(&holdings->totals[flow], amount);
        }
        return 0;
}

static void store_level(struct holdings *holdings, struct site *site)
{
        size_t event = holdings->flow_count;
        struct sampled level = site->live;

        add(&level, site->left);
        if (are_equal(level, site->stored_level))
                return;

        struct sample_row row = row_of(holdings, site, event, level, holdings->step_start_ns);
        session_writer_put(holdings->writer, TABLE_SAMPLES, &row);

        add(&holdings->totals[event], sampled_negated(site->stored_level));
        add(&holdings->totals[event], level);
        site->stored_level = level;
}

static void store_peak(struct holdings *holdings, struct site *site)
{
        struct sampled peak =
                site->peak_number == holdings->peak_number ? site->at_peak : site->live;
        if (are_equal(peak, site->stored_peak))
                return;

        struct sample_row row =
                row_of(holdings, site, holdings->flow_count + 1, peak, holdings->step_peak_ns);
        session_writer_put(holdings->writer, TABLE_SAMPLES, &row);
        site->stored_peak = peak;
}

/* A site that has changed since the peak stays on the list, for a row in the next step. */
static int end_step(struct holdings *holdings)
{
        struct sampled *highest = &holdings->totals[holdings->flow_count + 1];

        if (holdings->step_peak.weight > highest->weight)
                *highest = holdings->step_peak;

        vector_foreach(site, &holdings->changed) {
                int r = store_flows(holdings, *site);
                if (r < 0)
                        return r;

                store_level(holdings, *site);
                store_peak(holdings, *site);
        }

        vector_foreach(entry, &holdings->changed) {
                if (!are_equal((*entry)->stored_peak, (*entry)->live))
                        continue;

                struct site *site = take_pointer(*entry);
                site->is_changed = false;
                if (holdings->keeps_what_is_left ? site->live.samples == 0
                                                 : site->stored_level.samples == 0) {
                        hashmap_remove(&holdings->sites, site->key);
                        free(site);
                }
        }
        vector_remove_value(&holdings->changed, NULL);
        return 0;
}

static void mark_peak(struct holdings *holdings, uint64_t time_ns)
{
        holdings->step_peak = holdings->live;
        holdings->step_peak_ns = time_ns;
        holdings->peak_number++;
}

int holdings_advance(struct holdings *holdings, uint64_t time_ns)
{
        holdings->time_ns = MAX(holdings->time_ns, time_ns);

        for (;;) {
                uint64_t end_ns = holdings->step_start_ns + step_length_ns(holdings->step_start_ns);
                if (time_ns < end_ns)
                        return 0;

                int r = end_step(holdings);
                if (r < 0)
                        return r;

                holdings->step_start_ns = holdings->changed.count > 0
                                                  ? end_ns
                                                  : time_ns - time_ns % step_length_ns(time_ns);
                mark_peak(holdings, holdings->step_start_ns);
        }
}

int holdings_finish(struct holdings *holdings)
{
        return end_step(holdings);
}

static int add_site(struct holdings *holdings, uint64_t key, struct site **out)
{
        if (holdings->sites.count == MOST_SITES)
                return -E2BIG;

        _cleanup_free_ struct site *site = calloc(1, sizeof(*site));
        if (!site || hashmap_put_pointer(&holdings->sites, key, site) < 0)
                return -ENOMEM;

        site->key = key;
        *out = take_pointer(site);
        return 0;
}

int holdings_open_site(struct holdings *holdings, uint64_t key, struct site **out)
{
        struct site *site = hashmap_get_pointer(&holdings->sites, key);

        int r = site ? 0 : add_site(holdings, key, &site);
        if (r < 0)
                return r;

        if (!site->is_changed && vector_push(&holdings->changed, site) < 0)
                return -ENOMEM;

        site->is_changed = true;
        *out = site;
        return 0;
}

void holdings_change_live(struct holdings *holdings, struct site *site, struct sampled amount)
{
        assert(site->is_changed && site->live.samples + amount.samples >= 0);

        if (site->peak_number != holdings->peak_number) {
                site->at_peak = site->live;
                site->peak_number = holdings->peak_number;
        }

        add(&site->live, amount);
        add(&holdings->live, amount);
        if (holdings->live.weight > holdings->step_peak.weight)
                mark_peak(holdings, holdings->time_ns);
}

void holdings_leave(struct holdings *holdings, struct site *site, struct sampled amount)
{
        holdings_change_live(holdings, site, sampled_negated(amount));
        add(&site->left, amount);
}

void holdings_add_to_flow(struct site *site, size_t flow, struct sampled amount)
{
        assert(site->is_changed && flow < MOST_FLOWS);

        add(&site->flows[flow], amount);
}

void holdings_free(struct holdings *holdings)
{
        hashmap_foreach(entry, &holdings->sites)
                free(hashmap_pointer(entry));
        hashmap_free(&holdings->sites);
        vector_free(&holdings->changed);
}
