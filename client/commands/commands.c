#include "client/commands/commands.h"

/* clang-format off */
const struct command *const all_commands[] = {
        &record_command,
        &start_command,
        &pause_command,
        &resume_command,
        &stop_command,
        &list_command,
        &info_command,
        &rm_command,
        &report_command,
        &explain_command,
        &annotate_command,
        &tree_command,
        &graph_command,
        &threads_command,
        &memory_command,
        &diff_command,
        &top_command,
        &export_command,
        &import_command,
        &symbolize_command,
        &sql_command,
        &save_command,
        &push_command,
        &doctor_command,
        NULL,
};
/* clang-format on */
