/* R. Its frames have the names that Rprof gives them. */

#include "daemon/recorder/runtimes/script_runtime.h"
#include "lib/base/text.h"

/* The text is the folder in which the file was parsed, a NUL, and its name. Code that was typed, or
 * parsed from a string, has a name such as "" or "<text>", and its lines are in no file. */
static void find_path(const struct script_context *context, uint64_t id, char out[PATH_MAX])
{
        struct blob text = script_texts_find(context->texts, id);
        struct cursor cursor = cursor_over(text.data, text.data ? text.size + 1 : 0);
        const char *folder = cursor_string(&cursor), *name = cursor_string(&cursor);

        if (!name[0] || name[0] == '<')
                return;

        while (text_after(name, "./"))
                name += strlen("./");
        if (text_after(name, "~/") && context->home[0])
                snprintf(out, PATH_MAX, "%s%s", context->home, name + 1);
        else if (name[0] == '/' || name[0] == '~' || !folder[0])
                text_copy(out, PATH_MAX, name);
        else
                snprintf(out, PATH_MAX, "%s/%s", folder, name);
}

static void describe_frame(const struct script_context *context, const struct script_frame *frame,
                           struct script_place *out)
{
        const char *package = frame->kind == SCRIPT_FRAME_BUILTIN
                                      ? "base"
                                      : script_context_text(context, frame->detail);

        text_copy(out->name, sizeof(out->name), script_context_text(context, frame->name));
        text_copy(out->package, sizeof(out->package), text_after(package, "imports:") ?: package);
        find_path(context, frame->file, out->file);
        find_path(context, frame->position_file, out->line_file);
        out->first_line = out->file[0] ? frame->first_line : 0;
        out->line = out->line_file[0] ? MAX(frame->position, 0) : 0;
}

static bool has_word(const char *words, const char *word)
{
        for (size_t length; *words; words += length + (words[length] != '\0')) {
                length = strcspn(words, " ");
                if (length == strlen(word) && strncmp(words, word, length) == 0)
                        return true;
        }
        return false;
}

/* One C function may serve several builtins, as for sum and max. Bytecode tells which was called.
 * Without bytecode, the frame bears all of their names. */
static void name_builtin(const char *names, const char *callee, struct script_place *out)
{
        const int longest_list = 40;

        callee = text_after(callee, "base::") ?: callee;
        if (callee[0])
                text_copy(out->name, sizeof(out->name), has_word(names, callee) ? callee : "");
        else if (!strchr(names, ' '))
                text_copy(out->name, sizeof(out->name), names);
        else
                snprintf(out->name, sizeof(out->name), "{%.*s%s}", longest_list, names,
                         strlen(names) > (size_t)longest_list ? "…" : "");
        out->is_hidden = !out->name[0];
}

static void describe_landmark(const struct script_context *context, const struct landmark *landmark,
                              uint64_t callee, struct script_place *out)
{
        const char *names = (const char *)context->interpreter->names.items;

        if (landmark->role == LANDMARK_COLLECTOR) {
                text_copy(out->name, sizeof(out->name), "<GC>");
                text_copy(out->package, sizeof(out->package), "R");
        } else {
                name_builtin(names + landmark->names, script_context_text(context, callee), out);
                text_copy(out->package, sizeof(out->package), "base");
        }
}

/* A function without a srcref does not know its file. It is put under the script that R runs. */
static bool find_module(const struct script_context *context,
                        _unused_ const struct file_opener *opener, struct script_place *place)
{
        if (!place->file[0])
                text_copy(place->package, sizeof(place->package), context->process->script ?: "");
        return false;
}

const struct script_runtime r_runtime = {
        .title = "R",
        .kind = BINARY_R,
        .top_level = "<top level>",
        .describe_frame = describe_frame,
        .describe_landmark = describe_landmark,
        .find_module = find_module,
};
