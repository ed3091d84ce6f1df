/* What a recording tells whoever runs it. */
#pragma once

#include <stdint.h>

struct recorder_progress {
        uint64_t elapsed_ns;
        uint64_t samples;
        uint64_t lost;
};

struct recorder_observer {
        void (*progress)(void *context, const struct recorder_progress *progress);
        /* For the user, while there is still time to act on it. */
        void (*warning)(void *context, const char *text);
        /* No probe is left in any target, and none will be put there. */
        void (*probes_removed)(void *context);
        /* Sampling is over, and what is left is to name and save it. */
        void (*ending)(void *context);
        /* Called once. `path` is "" if there is no session. `problem` is "" if all went well. */
        void (*finished)(void *context, const char *path, const char *problem);
        void *context;
};
