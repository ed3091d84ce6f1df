#include "daemon/recorder/runtimes/script_runtime.h"

#include <assert.h>

const struct script_runtime *script_runtime_of(enum script_language language)
{
        static const struct script_runtime *const runtimes[SCRIPT_LANGUAGE_COUNT] = {
                [SCRIPT_PYTHON] = &python_runtime,
                [SCRIPT_R] = &r_runtime,
                [SCRIPT_OCTAVE] = &octave_runtime,
        };

        assert(language < SCRIPT_LANGUAGE_COUNT);
        return runtimes[language];
}
