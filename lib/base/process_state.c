#include "lib/base/process_state.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

static enum process_activity activity_of(char letter)
{
        switch (letter) {
        case 'R':
                return PROCESS_RUNNABLE;
        case 'S':
                return PROCESS_ASLEEP;
        case 'D':
                return PROCESS_IN_KERNEL;
        case 'T':
        case 't':
                return PROCESS_STOPPED;
        default:
                return PROCESS_UNKNOWN;
        }
}

struct process_state process_state_read(pid_t pid)
{
        _cleanup_free_ char *text = NULL;
        struct process_state state = { .activity = PROCESS_UNKNOWN };

        if (file_read(&text, /* size= */ NULL, "/proc/%d/stat", pid) < 0)
                return state;

        /* The line begins "PID (NAME) LETTER", and the name may hold brackets. */
        char *name = strchr(text, '('), *end = strrchr(text, ')');
        if (!name || !end || !end[1])
                return state;

        state.activity = activity_of(end[2]);
        *end = '\0';
        text_copy(state.name, sizeof(state.name), name + 1);

        clockid_t clock;
        struct timespec time;
        if (clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0)
                state.cpu_time_ns = timespec_ns(time);
        return state;
}
