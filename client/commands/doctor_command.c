#include <sys/utsname.h>

#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/control/daemon_link.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "query/session/session_list.h"

enum verdict {
        VERDICT_OK,
        VERDICT_LIMITED,
        VERDICT_FAILED
};

struct checkup {
        struct table_data table;
        bool has_failed;
};

static void checkup_free(struct checkup *checkup)
{
        table_free(&checkup->table);
}

/* `remedy` may be NULL or empty. */
static void add(struct checkup *checkup, const char *check, enum verdict verdict,
                const char *finding, const char *remedy)
{
        static const char *const verdicts[] = { "ok", "limited", "failed" };
        struct table_data *table = &checkup->table;

        checkup->has_failed |= verdict == VERDICT_FAILED;
        table_add_row(table);
        table_put(table, COLUMN("check"), cell_text(check));
        table_put(table, COLUMN("status"), cell_text(verdicts[verdict]));
        table_put(table, COLUMN("finding"), table_format(table, "%s", finding));
        table_put(table, COLUMN("remedy"),
                  remedy && remedy[0] ? table_format(table, "%s", remedy) : CELL_NONE);
}

static void check_kernel(struct checkup *checkup)
{
        struct utsname kernel = { 0 };
        char finding[2 * sizeof(kernel.release) + 16];

        uname(&kernel);
        snprintf(finding, sizeof(finding), "Linux %s on %s", kernel.release, kernel.machine);
        bool is_old = strverscmp(kernel.release, "6.1") < 0;
        add(checkup, "kernel", is_old ? VERDICT_LIMITED : VERDICT_OK, finding,
            is_old ? "hotline is made for Linux 6.1 and later." : NULL);

        if (access("/sys/kernel/btf/vmlinux", F_OK) == 0)
                add(checkup, "BTF", VERDICT_OK, "the kernel describes its types", NULL);
        else
                add(checkup, "BTF", VERDICT_FAILED, "there is no /sys/kernel/btf/vmlinux",
                    "Use a kernel that is built with CONFIG_DEBUG_INFO_BTF.");

        long restriction = 0;
        file_read_number("/proc/sys/kernel/kptr_restrict", &restriction);
        if (restriction < 2)
                add(checkup, "kallsyms", VERDICT_OK, "kernel functions can be named", NULL);
        else
                add(checkup, "kallsyms", VERDICT_LIMITED,
                    "the kernel hides its symbols, so its work is one [kernel] frame",
                    "Set the sysctl kernel.kptr_restrict to 1.");
}

static void check_store(struct checkup *checkup)
{
        _cleanup_(session_list_free) struct session_list list = { 0 };
        struct error err = { 0 };

        int r = session_list_read(&list, &err);
        if (r == 0)
                error_format(&err, 0, "%s has %zu of your sessions", list.root.text,
                             list.entries.count);
        add(checkup, "store", r < 0 ? VERDICT_FAILED : VERDICT_OK, err.message,
            r < 0 ? "Set HOTLINE_DIR to a folder that you can read." : NULL);
}

static int read_probe(struct checkup *checkup, sd_bus_message *reply)
{
        const char *unwind, *text;
        bool has_cycles = false;
        uint32_t frequency;

        int r = sd_bus_message_read(reply, "su", &unwind, &frequency);
        if (r >= 0)
                r = sd_bus_message_enter_container(reply, 'a', "s");
        while (r > 0 && (r = sd_bus_message_read(reply, "s", &text)) > 0)
                has_cycles |= text_equal(text, "cycles");
        if (r >= 0)
                r = sd_bus_message_exit_container(reply);
        if (r < 0)
                return r;

        add(checkup, "BPF", VERDICT_OK,
            table_format(&checkup->table, "the programs load, and sample every CPU at %u Hz",
                         frequency)
                            .text
                    ?: "",
            NULL);
        if (text_equal(unwind, "auto"))
                add(checkup, "stacks", VERDICT_OK, "they are walked without frame pointers", NULL);
        else
                add(checkup, "stacks", VERDICT_LIMITED, "they follow frame pointers only",
                    "Update the kernel, or build with -fno-omit-frame-pointer.");
        if (has_cycles)
                add(checkup, "counters", VERDICT_OK, "the PMU samples cycles", NULL);
        else
                add(checkup, "counters", VERDICT_LIMITED,
                    "no PMU: cpu-clock gives time, but no cycles, instructions or CPI",
                    "In a virtual machine, turn on its virtual PMU (QEMU: -cpu host).");

        r = sd_bus_message_enter_container(reply, 'a', "s");
        while (r > 0 && (r = sd_bus_message_read(reply, "s", &text)) > 0)
                if (!strstr(text, "(PMU)"))
                        add(checkup, "note", VERDICT_LIMITED, text, NULL);
        return r;
}

static void check_daemon(struct checkup *checkup)
{
        _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        struct error err = { 0 };
        enum daemon_kind kind;

        int r = daemon_connect(NULL, &bus, &kind, &err);
        if (r < 0) {
                add(checkup, "daemon", VERDICT_FAILED, error_message(&err, r), err.remedy);
                return;
        }
        add(checkup, "daemon", VERDICT_OK,
            kind == DAEMON_SERVICE ? "hotlined is running" : "hotlined starts on demand for root",
            NULL);

        r = daemon_call(bus, "CheckMachine", NULL, &err, "");
        add(checkup, "access", r < 0 ? VERDICT_LIMITED : VERDICT_OK,
            r < 0 ? error_message(&err, r) : "you may record the whole machine",
            r < 0 ? err.remedy : NULL);

        r = daemon_call(bus, "Probe", &reply, &err, "") ?: read_probe(checkup, reply);
        if (r < 0)
                add(checkup, "BPF", VERDICT_FAILED, error_message(&err, r), err.remedy);
}

static void write_text(const struct checkup *checkup)
{
        const struct table_data *table = &checkup->table;
        struct terminal terminal = terminal_of(stdout);

        for (const struct cell *row = table->cells.items;
             row < table->cells.items + table->cells.count; row += table->columns.count) {
                terminal_line(&terminal, text_equal(row[1].text, "ok") ? STYLE_PLAIN : STYLE_WARM,
                              "%-8s %-9s %s", row[1].text, row[0].text, row[2].text);
                if (row[3].type == CELL_TEXT)
                        terminal_line(&terminal, STYLE_DIM, "%18s %s", "", row[3].text);
        }
        terminal_line(&terminal, STYLE_BOLD,
                      checkup->has_failed ? "hotline cannot record here as it is."
                                          : "hotline can record here.");
}

static int run_doctor(const struct arguments *arguments, struct error *err)
{
        _cleanup_(checkup_free) struct checkup checkup = { 0 };
        enum output_format format = arguments_get_format(arguments);
        int r = 0;

        check_kernel(&checkup);
        check_store(&checkup);
        check_daemon(&checkup);
        if (checkup.table.has_failed)
                return error_no_memory(err);

        if (format == OUTPUT_TEXT)
                write_text(&checkup);
        else
                r = format == OUTPUT_CSV
                            ? table_write_csv(&checkup.table, stdout)
                            : json_write(json_pack("{so}", "rows", table_to_json(&checkup.table)),
                                         stdout);
        return r ?: checkup.has_failed;
}

const struct command doctor_command = {
        .name = "doctor",
        .summary = "Show what this machine can record, and how to get the rest",
        .details = "It exits with 1 if nothing can be recorded.\n\nExamples:\n  hotline doctor\n",
        .options = { format_options },
        .run = run_doctor,
};
