/* The options that `record` and `start` share, and the request to the daemon that they make. */
#pragma once

#include "client/cli/arguments.h"
#include "lib/control/request.h"

extern const struct option_spec target_options[];
extern const struct option_spec sampling_options[];
extern const struct option_spec series_options[];
extern const struct choice_set unwind_methods; /* of --unwind */

/* Sets the mode and the settings of a request that has its defaults, and checks them. It looks at
 * no target and no file. The request points into `arguments`. */
int request_options_read(struct record_request *request, const struct arguments *arguments,
                         struct error *err);
