#include "daemon/recorder/capture/sideband.h"

#include <assert.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "daemon/recorder/capture/machine.h"
#include "lib/base/cursor.h"

int sideband_ring_open(struct sideband_ring *ring, uint32_t cpu, size_t size)
{
        const struct event_type dummy = { .perf_type = PERF_TYPE_SOFTWARE,
                                          .perf_config = PERF_COUNT_SW_DUMMY };
        struct perf_event_attr attributes = event_attributes(&dummy, /* pmu= */ NULL);

        assert(!ring->header);

        attributes.disabled = false;
        attributes.sample_type = PERF_SAMPLE_TIME;
        attributes.sample_id_all = true;
        attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec =
                attributes.task = true;
        /* Every record wakes the recorder, which has to open a mapped file before it is deleted. */
        attributes.watermark = true;
        attributes.wakeup_watermark = 1;

        _cleanup_close_ int fd = event_open(&attributes, /* tid= */ -1, (int)cpu);
        if (fd < 0)
                return fd;

        void *header = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (header == MAP_FAILED)
                return negative_errno();

        *ring = (struct sideband_ring){ .fd = take_fd(fd), .header = header, .size = size };
        return 0;
}

void sideband_ring_close(struct sideband_ring *ring)
{
        if (!ring->header)
                return;

        munmap(take_pointer(ring->header), getpagesize() + ring->size);
        closep(&ring->fd);
}

int sideband_collect(struct sideband *sideband, struct sideband_ring *ring, uint32_t cpu)
{
        if (!ring->header)
                return 0;

        uint64_t head = __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE);
        size_t tail = ring->header->data_tail % ring->size, size = head - ring->header->data_tail;
        size_t before_wrap = MIN(size, ring->size - tail), offset = sideband->bytes.count;
        const uint8_t *data = (const uint8_t *)ring->header + getpagesize();

        if (vector_append(&sideband->bytes, data + tail, before_wrap) < 0 ||
            vector_append(&sideband->bytes, data, size - before_wrap) < 0)
                return -ENOMEM;
        __atomic_store_n(&ring->header->data_tail, head, __ATOMIC_RELEASE);

        while (offset < sideband->bytes.count) {
                const uint8_t *start = sideband->bytes.items + offset;
                struct sideband_record record = {
                        .offset = offset,
                        .size = ((const struct perf_event_header *)start)->size,
                        .cpu = cpu
                };

                /* Every record ends with its time. */
                memcpy(&record.time_ns, start + record.size - sizeof(record.time_ns),
                       sizeof(record.time_ns));
                if (vector_push(&sideband->records, record) < 0)
                        return -ENOMEM;
                offset += record.size;
        }
        return 0;
}

static void read_mapping(struct cursor *body, struct change *change)
{
        struct mapped_range *range = &change->range;

        range->start = cursor_value(body, uint64_t);
        range->end = range->start + cursor_value(body, uint64_t);
        range->file_offset = cursor_value(body, uint64_t);

        uint32_t device_major = cursor_value(body, uint32_t);
        range->device = makedev(device_major, cursor_value(body, uint32_t));
        range->inode = cursor_value(body, uint64_t);
        range->inode_generation = cursor_value(body, uint64_t);

        cursor_take(body, 2 * sizeof(uint32_t)); /* protection and flags */
        change->text = cursor_string(body);
}

static void emit_throttling(struct cursor *body, const struct sideband_record *record,
                            bool is_throttled, const struct sideband_sink *sink)
{
        struct throttling throttling = { .time_ns = record->time_ns,
                                         .cpu = record->cpu,
                                         .is_throttled = is_throttled };

        cursor_take(body, sizeof(uint64_t)); /* the time again */
        throttling.event_id = cursor_value(body, uint64_t);
        sink->throttling(sink->context, &throttling);
}

static int emit_record(struct sideband *sideband, const struct sideband_record *record,
                       const struct sideband_sink *sink)
{
        struct cursor body = cursor_over(sideband->bytes.items + record->offset, record->size);
        struct perf_event_header header = cursor_value(&body, struct perf_event_header);
        struct change change = { .time_ns = record->time_ns };

        switch (header.type) {
        case PERF_RECORD_FORK:
        case PERF_RECORD_EXIT:
                change.type = header.type == PERF_RECORD_FORK ? CHANGE_FORK : CHANGE_EXIT;
                change.pid = cursor_value(&body, uint32_t);
                change.parent_pid = cursor_value(&body, uint32_t);
                change.tid = cursor_value(&body, uint32_t);
                change.parent_tid = cursor_value(&body, uint32_t);
                break;
        case PERF_RECORD_COMM:
                change.type =
                        header.misc & PERF_RECORD_MISC_COMM_EXEC ? CHANGE_EXEC : CHANGE_RENAME;
                change.pid = cursor_value(&body, uint32_t);
                change.tid = cursor_value(&body, uint32_t);
                change.text = cursor_string(&body);
                break;
        case PERF_RECORD_MMAP2:
                change.type = CHANGE_MAP;
                change.pid = cursor_value(&body, uint32_t);
                change.tid = cursor_value(&body, uint32_t);
                read_mapping(&body, &change);
                break;
        case PERF_RECORD_LOST:
                cursor_take(&body, sizeof(uint64_t)); /* the event's id */
                sideband->lost += cursor_value(&body, uint64_t);
                change.type = CHANGE_GAP;
                return sink->change(sink->context, &change);
        case PERF_RECORD_THROTTLE:
        case PERF_RECORD_UNTHROTTLE:
                emit_throttling(&body, record, header.type == PERF_RECORD_THROTTLE, sink);
                return 0;
        default:
                return 0;
        }

        /* A process outside our namespace has PID 0. */
        return body.failed || change.pid == 0 ? 0 : sink->change(sink->context, &change);
}

static int compare_records(const void *left, const void *right)
{
        const struct sideband_record *a = left, *b = right;
        return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->offset, b->offset);
}

static int copy_record(const struct sideband *from, const struct sideband_record *record,
                       struct sideband *to)
{
        struct sideband_record copy = *record;

        copy.offset = to->bytes.count;
        if (vector_push(&to->records, copy) < 0)
                return -ENOMEM;
        return vector_append(&to->bytes, from->bytes.items + record->offset, record->size);
}

int sideband_emit(struct sideband *sideband, uint64_t until_ns, const struct sideband_sink *sink)
{
        _cleanup_(sideband_free) struct sideband later = { 0 };

        vector_sort(&sideband->records, compare_records);
        vector_foreach(record, &sideband->records) {
                /* A later record has to wait: its cause may have reached another CPU's ring after
                 * that ring was collected. */
                int r = record->time_ns <= until_ns ? emit_record(sideband, record, sink)
                                                    : copy_record(sideband, record, &later);
                if (r < 0)
                        return r;
        }

        later.lost = sideband->lost;
        struct sideband emitted = *sideband;
        *sideband = later;
        later = emitted;
        return 0;
}

void sideband_free(struct sideband *sideband)
{
        vector_free(&sideband->bytes);
        vector_free(&sideband->records);
}
