/* Says where a command line does something other than what was probably meant, and what would do
 * that. Each warning is a line on stderr. */
#pragma once

#include "client/cli/recording_options.h"

/* For any command: a list, a pattern or a target that is given twice keeps only its last value. */
void warn_of_dropped_values(const struct arguments *arguments);

/* For a recording that has just started. */
void warn_of_defaults(const struct recording_options *options, const struct arguments *arguments);
