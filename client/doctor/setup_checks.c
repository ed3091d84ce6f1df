#include "client/doctor/setup_checks.h"

#include <sys/utsname.h>

#include "client/control/daemon_link.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "query/session/session_list.h"

static void add_problem(struct checkup *checkup, const char *name, enum verdict verdict,
                        const char *finding, const char *remedy)
{
        checkup_add(checkup, name, verdict, "%s", finding);
        checkup_advise(checkup, remedy);
}

static void check_kernel(struct checkup *checkup)
{
        struct utsname kernel = { 0 };

        uname(&kernel);
        bool is_old = strverscmp(kernel.release, "6.1") < 0;
        checkup_add(checkup, "kernel", is_old ? VERDICT_LIMITED : VERDICT_OK, "Linux %s on %s",
                    kernel.release, kernel.machine);
        if (is_old)
                checkup_advise(checkup, "hotline is made for Linux 6.1 and later.");

        if (access("/sys/kernel/btf/vmlinux", F_OK) == 0)
                checkup_add(checkup, "BTF", VERDICT_OK, "the kernel describes its types");
        else
                add_problem(checkup, "BTF", VERDICT_FAILED, "there is no /sys/kernel/btf/vmlinux",
                            "Use a kernel that is built with CONFIG_DEBUG_INFO_BTF.");

        long restriction = 0;
        log_ignored(file_read_number("/proc/sys/kernel/kptr_restrict", &restriction), NULL,
                    "reading kernel.kptr_restrict");
        if (restriction < 2)
                checkup_add(checkup, "kallsyms", VERDICT_OK, "kernel functions can be named");
        else
                add_problem(checkup, "kallsyms", VERDICT_LIMITED,
                            "the kernel hides its symbols, so its work is one [kernel] frame",
                            "Set the sysctl kernel.kptr_restrict to 1.");
}

static void check_store(struct checkup *checkup)
{
        _cleanup_(session_list_free) struct session_list list = { 0 };
        struct error err = { 0 };

        int r = session_list_read(&list, &err);
        if (r < 0)
                add_problem(checkup, "store", VERDICT_FAILED, error_message(&err, r),
                            "Set HOTLINE_DIR to a folder that you can read.");
        else
                checkup_add(checkup, "store", VERDICT_OK, "%s has %zu of your sessions",
                            list.root.text, list.entries.count);
}

static int read_events(sd_bus_message *reply, bool *has_cycles)
{
        const char *name;

        int r = sd_bus_message_enter_container(reply, 'a', "s");
        if (r < 0)
                return r;

        while ((r = sd_bus_message_read(reply, "s", &name)) > 0)
                *has_cycles |= text_equal(name, "cycles");
        if (r < 0)
                return r;

        return sd_bus_message_exit_container(reply);
}

/* The note on a missing PMU is left out, since a check has said so. */
static int read_notes(struct checkup *checkup, sd_bus_message *reply)
{
        const char *note;

        int r = sd_bus_message_enter_container(reply, 'a', "s");
        if (r < 0)
                return r;

        while ((r = sd_bus_message_read(reply, "s", &note)) > 0)
                if (!strstr(note, "(PMU)"))
                        checkup_add(checkup, "note", VERDICT_LIMITED, "%s", note);
        return r;
}

static int check_sampling(struct checkup *checkup, sd_bus *bus, struct error *err)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        const char *unwind;
        bool has_cycles = false;
        uint32_t frequency;

        int r = daemon_call(bus, "Probe", &reply, err, "");
        if (r < 0)
                return r;

        r = sd_bus_message_read(reply, "su", &unwind, &frequency);
        if (r < 0)
                return r;

        r = read_events(reply, &has_cycles);
        if (r < 0)
                return r;

        checkup_add(checkup, "BPF", VERDICT_OK, "the programs load, and sample every CPU at %u Hz",
                    frequency);
        if (text_equal(unwind, "auto"))
                checkup_add(checkup, "stacks", VERDICT_OK,
                            "they are walked without frame pointers");
        else
                add_problem(checkup, "stacks", VERDICT_LIMITED, "they follow frame pointers only",
                            "Update the kernel, or build with -fno-omit-frame-pointer.");
        if (has_cycles)
                checkup_add(checkup, "counters", VERDICT_OK, "the PMU samples cycles");
        else
                add_problem(checkup, "counters", VERDICT_LIMITED,
                            "no PMU: cpu-clock gives time, but no cycles, instructions or CPI",
                            "In a virtual machine, turn on its virtual PMU (QEMU: -cpu host).");
        return read_notes(checkup, reply);
}

static void check_daemon(struct checkup *checkup)
{
        _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        struct error err = { 0 };
        enum daemon_kind kind;

        int r = daemon_connect(/* event= */ NULL, &bus, &kind, &err);
        if (r < 0) {
                add_problem(checkup, "daemon", VERDICT_FAILED, error_message(&err, r), err.remedy);
                return;
        }
        checkup_add(checkup, "daemon", VERDICT_OK, "hotlined %s",
                    kind == DAEMON_SERVICE ? "is running" : "starts on demand for root");

        r = daemon_call(bus, "CheckMachine", /* reply= */ NULL, &err, "");
        if (r < 0)
                add_problem(checkup, "access", VERDICT_LIMITED, error_message(&err, r), err.remedy);
        else
                checkup_add(checkup, "access", VERDICT_OK, "you may record the whole machine");

        err = (struct error){ 0 };
        r = check_sampling(checkup, bus, &err);
        if (r < 0)
                add_problem(checkup, "BPF", VERDICT_FAILED, error_message(&err, r), err.remedy);
}

void setup_check(struct checkup *checkup)
{
        check_kernel(checkup);
        check_store(checkup);
        check_daemon(checkup);
}
