/* HotSpot, the Java virtual machine. */

#include "daemon/recorder/runtimes/perf_map_runtime.h"
#include "daemon/recorder/track/procfs.h"
#include "lib/base/text.h"

static bool recognises(const char *path)
{
        return text_ends_with(path, "/libjvm.so");
}

/* Its compiled code leaves the frame pointer alone unless it is told to keep it. A walk that
 * followed the register all the same would skip callers. */
static struct runtime_unwinding inspect(uint32_t tid)
{
        if (procfs_was_started_with(tid, "+PreserveFramePointer"))
                return (struct runtime_unwinding){ .code = UNWIND_CODE_WITH_FRAME_POINTERS };

        return (struct runtime_unwinding){
                .code = UNWIND_CODE_DEAD_END,
                .note = "stacks end in Java code unless the JVM runs with "
                        "-XX:+PreserveFramePointer",
        };
}

const struct runtime jvm_runtime = {
        .recognises = recognises,
        .inspect = inspect,
        .open_names = perf_map_runtime_open,
        .names_format = FORMAT_PERF_MAP,
};
