#include "lib/worker/interpreter.h"

#include "lib/base/text.h"
#include "lib/worker/worker_protocol.h"

void interpreter_free(struct interpreter *interpreter)
{
        if (!interpreter)
                return;

        vector_free(&interpreter->landmarks);
        vector_free(&interpreter->names);
        free(interpreter);
}

static int compare_landmarks(const void *left, const void *right)
{
        const struct landmark *a = left, *b = right;
        return COMPARE(a->start, b->start);
}

int interpreter_write(struct interpreter *interpreter, byte_vector *reply)
{
        vector_sort(&interpreter->landmarks, compare_landmarks);
        interpreter->head.landmark_count = interpreter->landmarks.count;

        if (vector_append(reply, &interpreter->head, sizeof(interpreter->head)) < 0 ||
            message_add_string(reply, interpreter->problem) < 0 ||
            vector_append(reply, interpreter->landmarks.items,
                          interpreter->landmarks.count * sizeof(struct landmark)) < 0 ||
            vector_append(reply, interpreter->names.items, interpreter->names.count) < 0)
                return -ENOMEM;
        return 0;
}

int interpreter_read(struct cursor *reply, struct interpreter **out)
{
        *out = NULL;
        if (!cursor_has_more(reply))
                return 0;

        _cleanup_(interpreter_freep) struct interpreter *found = calloc(1, sizeof(*found));
        if (!found)
                return -ENOMEM;

        found->head = cursor_value(reply, struct interpreter_head);
        text_copy(found->problem, sizeof(found->problem), cursor_string(reply));

        size_t count = found->head.landmark_count;
        const void *landmarks = cursor_take(reply, count * sizeof(struct landmark));
        if (!landmarks || found->head.language >= SCRIPT_LANGUAGE_COUNT)
                return -EBADMSG;

        if (vector_append(&found->landmarks, landmarks, count) < 0 ||
            vector_append(&found->names, reply->position, reply->remaining) < 0 ||
            vector_push(&found->names, '\0') < 0)
                return -ENOMEM;

        vector_foreach(landmark, &found->landmarks)
                if (landmark->role >= LANDMARK_ROLE_COUNT || landmark->names >= found->names.count)
                        return -EBADMSG;

        *out = take_pointer(found);
        return 0;
}

const struct landmark *interpreter_find_landmark(const struct interpreter *interpreter,
                                                 uint64_t address)
{
        size_t count = vector_count_up_to(&interpreter->landmarks, start, address);
        const struct landmark *landmark = count ? &interpreter->landmarks.items[count - 1] : NULL;

        return landmark && address < landmark->end ? landmark : NULL;
}
