#include "daemon/recorder/runtimes/runtime.h"

static const struct runtime *const recognisable[] = { &jvm_runtime };

struct runtime_choice runtime_choose_default(void)
{
        return (struct runtime_choice){ .runtime = &perf_map_runtime,
                                        .unwinding.code = UNWIND_CODE_WITH_FRAME_POINTERS };
}

void runtime_notice_binary(struct runtime_choice *choice, const char *path, uint32_t tid)
{
        for (size_t i = 0; i < ARRAY_SIZE(recognisable); i++)
                if (recognisable[i]->recognises(path))
                        *choice = (struct runtime_choice){ recognisable[i],
                                                           recognisable[i]->inspect(tid) };
}
