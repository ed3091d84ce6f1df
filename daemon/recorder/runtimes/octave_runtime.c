/* GNU Octave. */

#include "daemon/recorder/runtimes/script_runtime.h"
#include "lib/base/text.h"

/* The function of +geo/+plane/area.m is called as geo.plane.area. */
static void qualify(struct script_place *place)
{
        const char *file = text_basename(place->file), *folder = strstr(place->file, "/+");
        char name[SCRIPT_NAME_SIZE] = "";
        if (!folder || !text_equal(text_after(file, place->name) ?: "", ".m"))
                return;

        for (; folder; folder = strstr(folder + 1, "/+"))
                snprintf(name + strlen(name), sizeof(name) - strlen(name), "%.*s.",
                         (int)strcspn(folder + 2, "/"), folder + 2);
        text_copy(name + strlen(name), sizeof(name) - strlen(name), place->name);
        text_copy(place->name, sizeof(place->name), name);
}

static void describe_frame(const struct script_context *context, const struct script_frame *frame,
                           struct script_place *out)
{
        const char *name = script_texts_find(context->texts, frame->name).data;

        /* A script is named as it was started, which may be by its path. */
        text_copy(out->name, sizeof(out->name), text_basename(name ?: ""));
        if (text_ends_with(out->name, ".m"))
                *strrchr(out->name, '.') = '\0';

        if (frame->kind != SCRIPT_FRAME_FUNCTION) {
                text_copy(out->package, sizeof(out->package),
                          frame->kind == SCRIPT_FRAME_BUILTIN ? "octave" : out->name);
                return;
        }

        text_copy(out->file, sizeof(out->file), script_context_text(context, frame->file));
        text_copy(out->line_file, sizeof(out->line_file), out->file);
        out->line = MAX(frame->position, 0);
        qualify(out);

        /* An anonymous function is one statement, whose line tells it from the file's others. Until
         * it has reached that, the cost of the call is its caller's. */
        if (name && !name[0]) {
                text_copy(out->name, sizeof(out->name), "@<anonymous>");
                out->first_line = out->line;
                out->is_hidden = out->file[0] && !out->line;
        }
}

/* Octave's own functions are in share/octave/VERSION/m, and a package's in packages/NAME-VERSION.
 */
static bool find_module(_unused_ const struct script_context *context,
                        _unused_ const struct file_opener *opener, struct script_place *place)
{
        const char *root = strstr(place->file, "/share/octave/");
        const char *package = root ? strstr(root, "/packages/") : NULL;
        if (!package) {
                if (root && strstr(root, "/m/"))
                        text_copy(place->package, sizeof(place->package), "octave");
                return place->package[0];
        }

        package += strlen("/packages/");
        snprintf(place->package, sizeof(place->package), "%.*s", (int)strcspn(package, "/"),
                 package);

        char *version = strrchr(place->package, '-');
        if (version)
                *version = '\0';
        return true;
}

const struct script_runtime octave_runtime = {
        .title = "Octave",
        .kind = BINARY_OCTAVE,
        .top_level = "<top level>",
        .describe_frame = describe_frame,
        .find_module = find_module,
};
