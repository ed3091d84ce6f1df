/* From the options of `record` and `start` to a recording that is under way. */
#pragma once

#include "client/cli/request_options.h"
#include "client/control/output_claim.h"
#include "client/control/preload.h"
#include "client/control/targets.h"
#include "client/output/output_file.h"

struct recording_options {
        struct record_request request;
        struct targets targets;
        struct preload preload;
        struct output_file output; /* open if -o was given */
        struct output_claim *claim;
};

/* Refuses all that can be refused without the daemon. The operands are a command to launch, whose
 * process the caller adds to the targets. `options` needs recording_options_free() in any case. */
int recording_options_read(struct recording_options *options, const struct arguments *arguments,
                           struct error *err);
void recording_options_free(struct recording_options *options);

/* Returns once sampling is live. */
int recording_options_start(struct recording_options *options, sd_bus *bus, uint32_t *id,
                            struct error *err);

/* Moves a finished session to the file of -o, and tells the daemon where it is. */
int recording_options_deliver(struct recording_options *options, sd_bus *bus, uint32_t id,
                              const char *path, struct error *err);
