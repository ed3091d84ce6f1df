/* A made-up stream drives the recorder's pipeline, with no privilege and no PMU. */

#include <fcntl.h>

#include "daemon/recorder/pipeline.h"
#include "lib/base/clock.h"
#include "lib/naming/namer.h"
#include "lib/store/reader.h"
#include "tests/unit/unit.h"

enum {
        CYCLES,
        INSTRUCTIONS,
        CHILD = 5000000
};

struct rig {
        struct session_writer *writer;
        struct pipeline *pipeline;
        struct stream_sink sink;

        uint64_t start_ns;
};

static __attribute__((noinline)) int stalls(int x)
{
        return x / 7;
}

static __attribute__((noinline)) int flies(int x)
{
        return x + 1;
}

static int set_up(void **state)
{
        struct rig *rig = *state = calloc(1, sizeof(*rig));
        struct pipeline_settings settings = { .mode = RECORD_ATTACH,
                                              .unwind = UNWIND_FP,
                                              .bucket_ns = NS_PER_S,
                                              .is_privileged = true };
        struct error err = { 0 };

        close(creat("stream.hotline", 0600));
        assert_int_equal(session_writer_create("stream.hotline", &rig->writer, &err), 0);
        assert_int_equal(pipeline_new(rig->writer, settings, &rig->pipeline, &err), 0);
        assert_int_equal(pipeline_add_process(rig->pipeline, getpid()), 0);

        rig->start_ns = now_ns();
        rig->sink = pipeline_sink(rig->pipeline);
        assert_int_equal(pipeline_start(rig->pipeline, (struct capture_ports){ 0 }, rig->start_ns),
                         0);
        return 0;
}

static int tear_down(void **state)
{
        struct rig *rig = *state;

        pipeline_free(rig->pipeline);
        session_writer_free(rig->writer);
        free(rig);
        return unlink("stream.hotline");
}

static void send_change(struct rig *rig, uint64_t ms, struct change change)
{
        change.time_ns = rig->start_ns + ms * NS_PER_MS;
        assert_int_equal(rig->sink.change(rig->sink.context, &change), 0);
}

static void send_samples(struct rig *rig, uint64_t first_ms, uint64_t last_ms, uint32_t pid,
                         uint32_t event, int (*function)(int), uint64_t count)
{
        struct sample sample = { .pid = pid,
                                 .tid = pid,
                                 .event = event,
                                 .first_ns = rig->start_ns + first_ms * NS_PER_MS,
                                 .last_ns = rig->start_ns + last_ms * NS_PER_MS,
                                 .count = count,
                                 .weight = count * 1000,
                                 .user = { &(uint64_t){ (uintptr_t)function }, 1 },
                                 .end = STACK_WHOLE };
        assert_int_equal(rig->sink.sample(rig->sink.context, &sample), 0);
}

static int skip_column(_unused_ void *context, _unused_ const char *name)
{
        return 0;
}

static int keep_text(void *context, const struct sql_value *value)
{
        snprintf(context, 256, "%s",
                 value->type == SQL_TEXT ? (const char *)value->bytes.data : "");
        return 0;
}

static void assert_answer(struct rig *rig, const char *query, const char *expected)
{
        _cleanup_(session_reader_freep) struct session_reader *reader = NULL;
        struct error err = { 0 };
        char answer[256] = "";

        session_writer_put(rig->writer, TABLE_EVENTS,
                           &(struct event_row){ .id = 1, .name = "cycles", .weight = 1 });
        session_writer_put(rig->writer, TABLE_EVENTS,
                           &(struct event_row){ .id = 2, .name = "instructions", .weight = 1 });
        assert_int_equal(pipeline_finish(rig->pipeline, rig->start_ns), 0);
        assert_int_equal(session_writer_commit(rig->writer, &err), 0);
        assert_int_equal(session_reader_open("stream.hotline", &reader, &err), 0);
        assert_int_equal(
                session_reader_query(reader, query,
                                     &(struct sql_visitor){ skip_column, keep_text, answer }, &err),
                0);
        assert_string_equal(answer, expected);
}

static void each_function_has_its_own_cpi(void **state)
{
        send_samples(*state, 1, 900, getpid(), CYCLES, stalls, 500);
        send_samples(*state, 1, 900, getpid(), INSTRUCTIONS, stalls, 100);
        send_samples(*state, 1, 900, getpid(), CYCLES, flies, 100);
        send_samples(*state, 1, 900, getpid(), INSTRUCTIONS, flies, 400);

        assert_answer(*state, "SELECT group_concat(function || ' ' || cpi) FROM hot_functions",
                      "stalls 5.0,flies 0.25");
}

static void a_reused_pid_is_another_process_even_for_late_samples(void **state)
{
        const struct change fork = { .type = CHANGE_FORK,
                                     .pid = CHILD,
                                     .tid = CHILD,
                                     .parent_pid = getpid(),
                                     .parent_tid = getpid() };

        send_change(*state, 10, fork);
        send_change(*state, 20, (struct change){ .type = CHANGE_EXIT, .pid = CHILD, .tid = CHILD });
        send_change(*state, 30, fork);
        send_samples(*state, 11, 19, CHILD, CYCLES, stalls, 3);
        send_samples(*state, 31, 39, CHILD, CYCLES, flies, 4);

        assert_answer(
                *state,
                "SELECT group_concat((start_ns / 1000000) || ' ' || count) FROM (SELECT * FROM "
                "samples JOIN threads ON threads.id = thread_id JOIN processes ON "
                "processes.id = process_id ORDER BY start_ns)",
                "10 3,30 4");
}

static void a_count_that_spans_a_change_of_code_gets_no_name(void **state)
{
        uint64_t page = (uintptr_t)stalls & -UINT64_C(4096);

        send_change(*state, 50,
                    (struct change){ .type = CHANGE_MAP,
                                     .pid = getpid(),
                                     .tid = getpid(),
                                     .range = { page, page + 4096 },
                                     .text = "//anon" });
        send_samples(*state, 10, 40, getpid(), CYCLES, stalls, 7);
        send_samples(*state, 45, 55, getpid(), CYCLES, stalls, 2);

        assert_answer(*state,
                      "SELECT group_concat(function || ' ' || self_samples) FROM hot_functions",
                      "stalls 7,[unknown] 2");
}

static void a_later_part_does_not_try_dwarf_that_a_worker_failed_over(_unused_ void **state)
{
        struct namer_binary failed = { .dwarf = DWARF_UNREADABLE };
        struct namer_binary untried = { .dwarf = DWARF_UNREADABLE, .lacked_worker = true };

        namer_binary_forget(&failed);
        namer_binary_forget(&untried);

        assert_int_equal(failed.dwarf, DWARF_UNREADABLE);
        assert_int_equal(untried.dwarf, DWARF_UNMEASURED);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test_setup_teardown(each_function_has_its_own_cpi, set_up, tear_down),
                cmocka_unit_test_setup_teardown(
                        a_reused_pid_is_another_process_even_for_late_samples, set_up, tear_down),
                cmocka_unit_test_setup_teardown(a_count_that_spans_a_change_of_code_gets_no_name,
                                                set_up, tear_down),
                cmocka_unit_test(a_later_part_does_not_try_dwarf_that_a_worker_failed_over),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
