/* Says where a command line does something other than what was probably meant, and what would do
 * that. Each warning is a line on stderr. */
#pragma once

#include <pwd.h>

#include "client/cli/recording_options.h"
#include "client/control/daemon_link.h"

/* For any command: a list, a pattern or a target that is given twice keeps only its last value. */
void warn_of_dropped_values(const struct arguments *arguments);

/* For a recording that has just started. */
void warn_of_defaults(const struct recording_options *options, const struct arguments *arguments);

/* For a recording that has just started, whose command runs as `user`. */
void warn_of_unreachable_session(const struct record_request *request, uint32_t id,
                                 const struct passwd *user, enum daemon_kind kind);
