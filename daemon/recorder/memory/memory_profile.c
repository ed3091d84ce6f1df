#include "daemon/recorder/memory/memory_profile.h"

#include "daemon/recorder/memory/heaps.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "lib/store/memory_measures.h"

struct memory_profile {
        struct memory_settings settings;
        struct session_writer *writer;
        struct resident_pages pages;
        struct heaps heaps;
        uint64_t sampled_bytes;
        uint64_t kernel_bytes;
};

struct memory_measure {
        const char *name;
        struct measure_row row;
};

/* Each method's are in the order of its holdings' events. */
static const struct memory_measure of_pages[PAGE_FLOW_COUNT + 2] = {
        { MEASURE_TOUCHED, { .title = "touched memory", .unit = UNIT_BYTES } },
        { MEASURE_RESIDENT,
          { .title = "resident memory", .unit = UNIT_BYTES, .combination = COMBINE_LEVEL } },
        { MEASURE_RESIDENT_PEAK,
          { .title = "resident memory", .unit = UNIT_BYTES, .combination = COMBINE_PEAK } },
};

static const struct memory_measure of_heap[HEAP_FLOW_COUNT + 2] = {
        { MEASURE_ALLOCATED, { .title = "allocated memory", .unit = UNIT_BYTES } },
        { MEASURE_ALLOCATIONS, { .title = "allocations", .unit = UNIT_COUNT } },
        { MEASURE_SHORT_LIVED, { .title = "blocks freed within 1 ms", .unit = UNIT_COUNT } },
        { MEASURE_LEAKED,
          { .title = "memory not freed", .unit = UNIT_BYTES, .combination = COMBINE_LEVEL } },
        { MEASURE_HEAP_PEAK, { .title = "heap", .unit = UNIT_BYTES, .combination = COMBINE_PEAK } },
};

int memory_profile_new(struct memory_settings settings, struct session_writer *writer,
                       struct sample_sums *sums, uint64_t bucket_ns, struct memory_profile **out)
{
        struct memory_profile *profile = calloc(1, sizeof(*profile));
        if (!profile)
                return -ENOMEM;

        struct holdings holdings = { .writer = writer,
                                     .sums = sums,
                                     .bucket_ns = bucket_ns,
                                     .first_event_id = settings.first_event_id,
                                     .flow_count = PAGE_FLOW_COUNT };
        profile->settings = settings;
        profile->writer = writer;
        profile->pages.holdings = holdings;
        profile->pages.sample_bytes = PAGES_PER_SAMPLE * sysconf(_SC_PAGESIZE);

        holdings.first_event_id += settings.samples_pages ? ARRAY_SIZE(of_pages) : 0;
        holdings.flow_count = HEAP_FLOW_COUNT;
        holdings.keeps_what_is_left = true;
        profile->heaps.holdings = holdings;

        *out = profile;
        return 0;
}

void memory_profile_free(struct memory_profile *profile)
{
        if (!profile)
                return;

        resident_pages_free(&profile->pages);
        heaps_free(&profile->heaps);
        free(profile);
}

int memory_profile_apply(struct memory_profile *profile, const struct memory_change *change)
{
        if (memory_method_of(change->event->action) == MEMORY_PAGES)
                return resident_pages_apply(&profile->pages, change);
        return heaps_apply(&profile->heaps, change);
}

int memory_profile_flush(struct memory_profile *profile, uint64_t time_ns)
{
        if (!profile)
                return 0;

        int r = resident_pages_advance(&profile->pages, time_ns);
        if (r < 0)
                return r;

        return holdings_advance(&profile->heaps.holdings, time_ns);
}

int memory_profile_finish(struct memory_profile *profile, uint64_t time_ns)
{
        if (!profile)
                return 0;

        struct holdings *all[] = { &profile->pages.holdings, &profile->heaps.holdings };

        for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
                int r = holdings_advance(all[i], time_ns);
                if (r < 0)
                        return r;

                r = holdings_finish(all[i]);
                if (r < 0)
                        return r;
        }

        heaps_finish(&profile->heaps);
        if (profile->pages.untracked || profile->heaps.untracked)
                session_writer_note(
                        profile->writer,
                        "some memory is missing: the recorder follows at most %s stacks "
                        "and %s sampled blocks at a time",
                        format_integer(MOST_SITES).text, format_integer(MOST_HEAP_BLOCKS).text);
        return 0;
}

struct resident_pages *memory_profile_pages(struct memory_profile *profile)
{
        return &profile->pages;
}

void memory_profile_set_check(struct memory_profile *profile, uint64_t sampled_bytes,
                              uint64_t kernel_bytes)
{
        profile->sampled_bytes = sampled_bytes;
        profile->kernel_bytes = kernel_bytes;
}

/* `shared` has what is the same for all of a method's events. */
static void store_method(const struct memory_profile *profile, const struct holdings *holdings,
                         const struct memory_measure *measures, struct event_row shared)
{
        for (size_t i = 0; i < holdings->flow_count + 2; i++) {
                struct measure_row measure = measures[i].row;
                struct event_row event = shared;

                event.id = holdings->first_event_id + i;
                event.measure_id = measure.id = event.id - profile->settings.first_event_id + 1;
                measure.noise = shared.period == 1 ? NOISE_EXACT : NOISE_SAMPLED;
                if (text_equal(measures[i].name, MEASURE_SHORT_LIVED) &&
                    shared.period < DENSE_HEAP_EVERY) {
                        measure.title =
                                "blocks freed within 1 ms although sampling slowed the program";
                        measure.noise = NOISE_SAMPLED;
                }
                session_writer_put(profile->writer, TABLE_MEASURES, &measure);

                event.name = measures[i].name;
                event.samples = holdings->totals[i].samples;
                event.weight = holdings->totals[i].weight;
                event.exact_total = NOT_MEASURED;
                if (measure.unit != UNIT_BYTES)
                        event.period = NOT_MEASURED;
                session_writer_put(profile->writer, TABLE_EVENTS, &event);
        }
}

void memory_profile_store_events(struct memory_profile *profile,
                                 const struct memory_losses losses[MEMORY_METHOD_COUNT])
{
        if (!profile)
                return;

        if (profile->settings.samples_pages)
                store_method(
                        profile, &profile->pages.holdings, of_pages,
                        (struct event_row){
                                .period = profile->pages.sample_bytes,
                                .lost = losses[MEMORY_PAGES].allocations + profile->pages.untracked,
                                .lost_frees = losses[MEMORY_PAGES].frees,
                                .mean_sampled = profile->sampled_bytes,
                                .mean_by_kernel = profile->kernel_bytes,
                        });
        if (profile->settings.heap_every)
                store_method(
                        profile, &profile->heaps.holdings, of_heap,
                        (struct event_row){
                                .period = profile->settings.heap_every,
                                .lost = losses[MEMORY_HEAP].allocations + profile->heaps.untracked,
                                .lost_frees = losses[MEMORY_HEAP].frees,
                        });
}
