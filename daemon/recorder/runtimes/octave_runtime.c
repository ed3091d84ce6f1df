/* GNU Octave. */

#include "daemon/recorder/runtimes/script_runtime.h"
#include "lib/base/text.h"

static int describe_frame(const struct script_context *context, const struct script_frame *frame,
                          struct script_place *out)
{
        const char *name = script_texts_find(context->texts, frame->name).data;

        if (name)
                text_copy(out->name, sizeof(out->name),
                          name[0] ? text_basename(name) : "@<anonymous>");

        /* A script is named as it was started, which may be by its path. */
        if (text_ends_with(out->name, ".m"))
                *strrchr(out->name, '.') = '\0';

        if (frame->kind != SCRIPT_FRAME_FUNCTION) {
                text_copy(out->package, sizeof(out->package),
                          frame->kind == SCRIPT_FRAME_BUILTIN ? "octave" : out->name);
                return 0;
        }

        text_copy(out->file, sizeof(out->file), script_context_text(context, frame->file));
        text_copy(out->line_file, sizeof(out->line_file), out->file);
        out->line = MAX(frame->position, 0);
        return 0;
}

/* Octave's own functions are in share/octave/VERSION/m, and a package's in packages/NAME-VERSION.
 */
static void find_module(_unused_ const struct script_context *context,
                        _unused_ const struct file_opener *opener, struct script_place *place)
{
        const char *root = strstr(place->file, "/share/octave/");
        const char *package = root ? strstr(root, "/packages/") : NULL;
        if (!package) {
                if (root && strstr(root, "/m/"))
                        text_copy(place->package, sizeof(place->package), "octave");
                return;
        }

        package += strlen("/packages/");
        snprintf(place->package, sizeof(place->package), "%.*s", (int)strcspn(package, "/"),
                 package);

        char *version = strrchr(place->package, '-');
        if (version)
                *version = '\0';
}

const struct script_runtime octave_runtime = {
        .title = "Octave",
        .kind = BINARY_OCTAVE,
        .top_level = "<top level>",
        .describe_frame = describe_frame,
        .find_module = find_module,
};
