#include <assert.h>

#include "client/push/push_slices.h"

/* Pyroscope's default limit on the stacks of one profile. */
enum {
        MOST_STACKS = 16000,
        /* Pyroscope cuts the leaf off a deeper stack, which would move its self cost. */
        MOST_FRAMES = 1000,
};

/* The order is total, because the cursor refers to rows by their position in it. */
static int compare_samples(const void *left, const void *right)
{
        const struct sample_row *a = left, *b = right;

        if (a->time_ns != b->time_ns)
                return COMPARE(a->time_ns, b->time_ns);
        if (a->thread_id != b->thread_id)
                return COMPARE(a->thread_id, b->thread_id);
        if (a->node_id != b->node_id)
                return COMPARE(a->node_id, b->node_id);
        if (a->cpu != b->cpu)
                return COMPARE(a->cpu, b->cpu);
        return COMPARE(a->event_id, b->event_id) ?: COMPARE(a->weight, b->weight);
}

int push_slices_build(struct push_slices *slices, const struct session *session,
                      const struct given_labels *labels, uint64_t length_ns, struct error *err)
{
        assert(length_ns > 0);

        int r = profile_new(session, &slices->everything, &slices->profile, err);
        if (r < 0)
                return r;
        if (session_labels_build(session, labels, &slices->labels) < 0)
                return error_no_memory(err);

        slices->length_ns = length_ns;
        vector_sort(&slices->profile->samples, compare_samples);
        vector_foreach(sample, &slices->profile->samples)
                sample->thread_id = slices->labels.first_alike.items[sample->thread_id];
        return 0;
}

void push_slices_free(struct push_slices *slices)
{
        profile_free(slices->profile);
        session_labels_free(&slices->labels);
}

void push_slice_free(struct push_slice *slice)
{
        vector_free(&slice->upload.body);
}

uint64_t push_slices_rows_before(const struct push_slices *slices, uint64_t time_ns)
{
        uint64_t started_ns = slices->profile->session->row.started_ns;
        if (time_ns <= started_ns)
                return 0;

        return vector_count_up_to(&slices->profile->samples, time_ns, time_ns - started_ns - 1);
}

/* Pyroscope may take profiles with the same labels and the same millisecond for copies of one. So
 * the rows of a bucket are spread over it, and each profile gets a time of its own. */
static uint64_t time_of_row(const struct push_slices *slices, uint64_t row)
{
        const struct session_row *session = &slices->profile->session->row;
        uint64_t time_ns = session->started_ns + slices->profile->samples.items[row].time_ns;
        uint64_t first = push_slices_rows_before(slices, time_ns),
                 end = push_slices_rows_before(slices, time_ns + 1);

        return time_ns + session->bucket_ns / MAX(end - first, 1) * (row - first);
}

/* Slices lie on the clock's multiples of their length, so that those of all machines line up. */
static void find_span(const struct push_slices *slices, uint64_t first, struct push_slice *out)
{
        const struct session_row *session = &slices->profile->session->row;
        uint64_t time_ns = session->started_ns + slices->profile->samples.items[first].time_ns;
        uint64_t from_ns = time_ns - time_ns % slices->length_ns,
                 until_ns = from_ns + slices->length_ns;

        out->end = MAX(push_slices_rows_before(slices, until_ns), first + 1);
        out->upload.from_ns = first == push_slices_rows_before(slices, from_ns)
                                      ? MAX(from_ns, session->started_ns)
                                      : time_of_row(slices, first);
        out->upload.until_ns = MIN(until_ns, session->started_ns + session->duration_ns);
}

int push_slices_cut(const struct push_slices *slices, uint64_t first, uint64_t end,
                    size_t most_bytes, struct push_slice *out, struct error *err)
{
        struct upload *upload = &out->upload;
        struct profile view = *slices->profile;

        assert(first < end && end <= view.samples.count);

        upload->name = slices->labels.name;
        find_span(slices, first, out);
        view.samples.items += first;

        for (view.samples.count = MIN(out->end, end) - first;;) {
                if (first + view.samples.count < out->end)
                        upload->until_ns = time_of_row(slices, first + view.samples.count);
                upload->until_ns = MAX(upload->until_ns, upload->from_ns + 1);
                upload->body.count = 0;

                struct pprof_excerpt excerpt = {
                        .labels_of_thread = slices->labels.of_thread.items,
                        .from_ns = upload->from_ns,
                        .until_ns = upload->until_ns,
                        .most_frames = MOST_FRAMES,
                };
                int r = export_pprof_excerpt(&view, &excerpt, &upload->body, err);
                if (r < 0)
                        return r;

                double excess = MAX((double)excerpt.plain_size / (double)most_bytes,
                                    (double)excerpt.stack_count / MOST_STACKS);
                out->plain_size = excerpt.plain_size;
                if (excess <= 1 || view.samples.count == 1)
                        break;

                /* The size falls more slowly than the number of rows, since rows share names. So it
                 * aims somewhat lower. */
                view.samples.count = MAX((size_t)((double)view.samples.count / excess * 0.8), 1);
        }

        out->end = first + view.samples.count;
        vector_foreach(sample, &view.samples)
                out->samples += sample->event_id == view.measure.event_id ? sample->count : 0;
        return 0;
}
