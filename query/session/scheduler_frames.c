#include "query/session/scheduler_frames.h"

static const char *const names[SCHEDULER_FRAME_COUNT] = {
        [FRAME_RUNNABLE] = "[runnable]",
        [FRAME_NOT_SAMPLED] = "[on a CPU, not sampled]",
        [FRAME_NO_STACK] = "[waiting, no stack]",
        [FRAME_NOT_RECORDED] = "[not recorded]",
};

const char *scheduler_frame_name(enum scheduler_frame which)
{
        return names[which];
}

int scheduler_frames_add(struct session *session)
{
        struct binary_row binary = {
                .id = session->binaries.count,
                .kind = BINARY_UNKNOWN,
                .name = "[scheduler]",
        };
        if (vector_push(&session->binaries, binary) < 0)
                return -ENOMEM;

        for (enum scheduler_frame which = 0; which < SCHEDULER_FRAME_COUNT; which++) {
                struct function_row function = {
                        .id = session->functions.count,
                        .binary_id = binary.id,
                        .name = names[which],
                        .is_named = true,
                };
                struct frame_row frame = {
                        .id = session->frames.count,
                        .binary_id = binary.id,
                        .file_offset = which,
                };
                struct location_row location = { .frame_id = frame.id, .function_id = function.id };

                if (vector_push(&session->functions, function) < 0 ||
                    vector_push(&session->frames, frame) < 0 ||
                    vector_push(&session->locations, location) < 0)
                        return -ENOMEM;
        }
        return 0;
}
