#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/doctor/setup_checks.h"
#include "client/doctor/verify.h"

static void write_text(const struct checkup *checkup, const char *conclusion)
{
        struct terminal terminal = terminal_of(stdout);

        vector_foreach(check, &checkup->checks) {
                bool stands_out =
                        check->verdict == VERDICT_LIMITED || check->verdict == VERDICT_FAILED;

                terminal_line(&terminal, stands_out ? STYLE_WARM : STYLE_PLAIN, "%-8s %-12s %s",
                              verdict_name(check->verdict), check->name, check->finding);
                if (check->remedy)
                        terminal_line(&terminal, STYLE_DIM, "%21s %s", "", check->remedy);
        }
        terminal_line(&terminal, STYLE_BOLD, "%s", conclusion);
}

static int write_data(const struct checkup *checkup, enum output_format format)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        vector_foreach(check, &checkup->checks) {
                table_add_row(&table);
                table_put(&table, COLUMN("check"), cell_text(check->name));
                table_put(&table, COLUMN("status"), cell_text(verdict_name(check->verdict)));
                table_put(&table, COLUMN("finding"), cell_text(check->finding));
                table_put(&table, COLUMN("remedy"), cell_text(check->remedy));
        }

        if (format == OUTPUT_CSV)
                return table_write_csv(&table, stdout);
        return json_write(json_pack("{so}", "rows", table_to_json(&table)), stdout);
}

static int run_doctor(const struct arguments *arguments, struct error *err)
{
        _cleanup_(checkup_free) struct checkup checkup = { 0 };
        const char *conclusion = "hotline can record here.";
        enum output_format format = arguments_get_format(arguments);

        setup_check(&checkup);
        if (checkup_has_failed(&checkup)) {
                conclusion = "hotline cannot record here as it is.";
        } else if (arguments_get(arguments, "verify")) {
                verify_machine(&checkup);
                conclusion = checkup_has_failed(&checkup)
                                     ? "A check failed. Please put these lines in a bug report."
                                     : "hotline's answers are right here.";
        }
        if (checkup.is_incomplete)
                return error_no_memory(err);

        if (format == OUTPUT_TEXT) {
                write_text(&checkup, conclusion);
        } else {
                int r = write_data(&checkup, format);
                if (r < 0)
                        return r;
        }
        return checkup_has_failed(&checkup) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct option_spec doctor_options[] = {
        { .name = "verify", .help = "record known work for five seconds, and check the answers" },
        { 0 },
};

const struct command doctor_command = {
        .name = "doctor",
        .summary = "Show what this machine can record, and how to get the rest",
        .details = "It exits with 1 if nothing can be recorded, or if a check of --verify fails.\n"
                   "\n"
                   "Examples:\n"
                   "  hotline doctor\n"
                   "  sudo hotline doctor --verify\n",
        .options = { doctor_options, format_options },
        .run = run_doctor,
};
