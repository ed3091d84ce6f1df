#include "daemon/recorder/runtimes/scripts.h"

#include "daemon/recorder/runtimes/interpreters.h"

struct scripts {
        struct interpreters interpreters;
        struct script_texts texts;
        struct script_frames *frames;
        script_entry_vector entries; /* scratch space */
};

int scripts_new(struct script_frames_settings settings, struct scripts **out)
{
        _cleanup_free_ struct scripts *scripts = calloc(1, sizeof(*scripts));
        if (!scripts)
                return -ENOMEM;

        scripts->interpreters.worker = settings.worker;
        scripts->interpreters.catalog = settings.catalog;
        settings.texts = &scripts->texts;
        settings.interpreters = &scripts->interpreters;
        int r = script_frames_new(settings, &scripts->frames);
        if (r < 0)
                return r;

        *out = take_pointer(scripts);
        return 0;
}

void scripts_free(struct scripts *scripts)
{
        if (!scripts)
                return;

        script_frames_free(scripts->frames);
        script_texts_free(&scripts->texts);
        interpreters_free(&scripts->interpreters);
        vector_free(&scripts->entries);
        free(scripts);
}

void scripts_start(struct scripts *scripts, struct script_port port)
{
        if (scripts)
                scripts->interpreters.port = port;
}

int scripts_examine(struct scripts *scripts, struct process *process)
{
        return scripts ? interpreters_examine(&scripts->interpreters, process) : 0;
}

void scripts_leave(struct scripts *scripts, uint32_t pid)
{
        if (scripts)
                interpreters_withdraw(&scripts->interpreters, pid);
}

int scripts_take_text(struct scripts *scripts, const struct change *change)
{
        if (!scripts)
                return 0;
        return script_texts_add(&scripts->texts, change->pid, change->text_id,
                                (struct blob){ change->text, change->text_size });
}

int scripts_of_sample(struct scripts *scripts, struct process *process, struct sample *sample,
                      inserted_frame_vector *out)
{
        if (!scripts)
                return 0;

        int r = interpreters_examine(&scripts->interpreters, process);
        if (r < 0)
                return r;

        r = script_order_find(process, sample, &scripts->entries);
        if (r < 0)
                return r;

        vector_foreach(entry, &scripts->entries) {
                struct inserted_frame frame = { .depth = entry->depth };

                r = script_frames_find(scripts->frames, process, sample, entry, &frame.id);
                if (r < 0)
                        return r;
                if (frame.id && vector_push(out, frame) < 0)
                        return -ENOMEM;
        }
        return 0;
}

void scripts_trim(struct scripts *scripts)
{
        if (scripts && script_texts_renew(&scripts->texts))
                scripts->interpreters.port.renew_texts(scripts->interpreters.port.context);
}

void scripts_begin_again(struct scripts *scripts)
{
        if (scripts)
                script_frames_begin_again(scripts->frames);
}
