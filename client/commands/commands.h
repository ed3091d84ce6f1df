/* Every command. */
#pragma once

#include "client/cli/arguments.h"

extern const struct command record_command;
extern const struct command start_command;
extern const struct command pause_command;
extern const struct command resume_command;
extern const struct command stop_command;
extern const struct command list_command;
extern const struct command info_command;
extern const struct command rm_command;
extern const struct command report_command;
extern const struct command explain_command;
extern const struct command annotate_command;
extern const struct command tree_command;
extern const struct command graph_command;
extern const struct command threads_command;
extern const struct command memory_command;
extern const struct command diff_command;
extern const struct command top_command;
extern const struct command export_command;
extern const struct command import_command;
extern const struct command symbolize_command;
extern const struct command sql_command;
extern const struct command save_command;
extern const struct command push_command;
extern const struct command doctor_command;

/* In the order of `hotline --help`, and then NULL. */
extern const struct command *const all_commands[];
