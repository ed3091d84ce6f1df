/* A flame graph as one SVG file. It is a whole picture without its script, which adds zoom and
 * search, and takes all that it needs from the boxes. */

#include <assert.h>

#include "client/output/export/caption.h"
#include "client/output/export/export.h"
#include "client/output/export/flamegraph_assets.h"
#include "client/output/export/markup.h"
#include "lib/base/numbers.h"
#include "query/views/flame_layout.h"

/* In pixels. */
enum {
        PICTURE_WIDTH = 1200,
        MARGIN = 16,
        INNER_WIDTH = PICTURE_WIDTH - 2 * MARGIN,
        LINE_HEIGHT = 19,
        BAR_HEIGHT = 62,
        ROW_HEIGHT = 20,
        TEXT_INSET = 4,
        COLUMN_WIDTH = 7,
};

/* In columns. */
enum {
        SHORTEST_LABEL = 3,
        LONGEST_NAME = 1000,
        LONGEST_LINE = 180
};

struct colour {
        int red, green, blue;
};

/* Each kind of code has a range of colours, and a hash of a function's name picks one. */
static const struct {
        const char *name;
        struct colour from, to;
} kinds[] = {
        [CODE_PROGRAM] = { .name = "program", .from = { 246, 138, 98 }, .to = { 252, 184, 112 } },
        [CODE_LIBRARY] = { .name = "library", .from = { 238, 200, 92 }, .to = { 244, 226, 146 } },
        [CODE_GENERATED] = { .name = "generated code",
                             .from = { 122, 198, 140 },
                             .to = { 178, 222, 156 } },
        [CODE_PYTHON] = { .name = "Python", .from = { 104, 202, 190 }, .to = { 160, 226, 214 } },
        [CODE_R] = { .name = "R", .from = { 184, 156, 232 }, .to = { 212, 192, 244 } },
        [CODE_OCTAVE] = { .name = "Octave", .from = { 238, 146, 190 }, .to = { 248, 190, 216 } },
        [CODE_KERNEL] = { .name = "kernel", .from = { 124, 176, 230 }, .to = { 168, 210, 238 } },
        [CODE_OTHER] = { .from = { 208, 211, 217 }, .to = { 208, 211, 217 } },
};

static struct colour mix(struct colour from, struct colour to, double part)
{
        return (struct colour){ .red = from.red + (int)((to.red - from.red) * part),
                                .green = from.green + (int)((to.green - from.green) * part),
                                .blue = from.blue + (int)((to.blue - from.blue) * part) };
}

static struct colour colour_of_change(double change)
{
        const struct colour same = { 220, 222, 226 }, more = { 244, 104, 88 },
                            less = { 92, 160, 236 };
        const double faintest = 0.2;

        return mix(same, change > 0 ? more : less,
                   change == 0 ? 0 : faintest + (1 - faintest) * fabs(change));
}

static struct colour colour_of_box(const struct flame_layout *flame, const struct flame_box *box)
{
        uint32_t hash = 0;

        if (flame->side_count > 1)
                return colour_of_change(flame_layout_change(flame, box));
        for (const char *p = box->name; *p; p++)
                hash = (hash + (uint8_t)*p) * 2654435761U;
        return mix(kinds[box->kind].from, kinds[box->kind].to, (double)hash / UINT32_MAX);
}

static void write_fill(FILE *file, struct colour colour)
{
        fprintf(file, " fill=\"#%02x%02x%02x\"/>", colour.red, colour.green, colour.blue);
}

static double share_of(const struct flame_layout *flame, size_t side, const struct cost *cost)
{
        return cost->weight ? profile_percent(flame->comparison.profiles[side], cost) : 0;
}

static void write_cost(FILE *file, const struct flame_layout *flame, const struct flame_box *box,
                       size_t number)
{
        const struct flame_side *side = &box->sides[number];

        if (!side->total.weight) {
                if (side->is_complete)
                        fputs("no samples", file);
                else
                        fprintf(file, "under %g%%", FLAME_LEAST_PERCENT);
                return;
        }
        if (!flame->comparison.is_of_shares)
                fprintf(file, "%s, ", comparison_format(&flame->comparison, side->value).text);
        fputs(format_percent(share_of(flame, number, &side->total)).text, file);
        if (profile_is_of_perf_event(flame->comparison.profiles[number]))
                fprintf(file, ", %s sample%s", format_integer(side->total.samples).text,
                        side->total.samples == 1 ? "" : "s");
}

/* The box's tooltip. The script takes its first line for the function's name. */
static int write_title(FILE *file, const struct flame_layout *flame, const struct flame_box *box)
{
        const struct flame_side *before = &box->sides[BEFORE], *after = &box->sides[AFTER];

        fputs("<title>", file);
        if (markup_write(file, MARKUP_XML, box->name, LONGEST_NAME) < 0)
                return -ENOMEM;

        fputs(flame->side_count > 1 ? "\nbefore: " : "\n", file);
        write_cost(file, flame, box, BEFORE);
        if (flame->side_count > 1) {
                fputs("\nafter: ", file);
                write_cost(file, flame, box, AFTER);
                if (flame_layout_change(flame, box) == 0)
                        fputs("\nwithin sampling noise", file);
                else if (before->value > 0 && after->value > 0)
                        fprintf(file, "\n%+.1f%%", 100 * (after->value / before->value - 1));
        } else if (before->self.weight) {
                fprintf(file, "\nself: %s", format_percent(share_of(flame, 0, &before->self)).text);
        }

        if (box->module) {
                fputs(box->is_inlined ? "\ninlined in " : "\nin ", file);
                if (markup_write(file, MARKUP_XML, box->module, LONGEST_LINE) < 0)
                        return -ENOMEM;
        }
        fputs("</title>", file);
        return 0;
}

/* As it zooms, the script labels a box with its short name, or else with the last part of that.
 * Each is left out where it is the same as the one before. */
static int write_labels(FILE *file, const char *name, const char *label)
{
        const char *keys[] = { "label", "last" };
        const char *texts[] = { name, label, short_name_last_part(label) };

        for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
                if (texts[i + 1] == texts[i])
                        continue;

                fprintf(file, " data-%s=\"", keys[i]);
                if (markup_write(file, MARKUP_XML, texts[i + 1], LONGEST_NAME) < 0)
                        return -ENOMEM;
                fputc('"', file);
        }
        return 0;
}

static int write_box(FILE *file, const struct flame_layout *flame, const struct flame_box *box)
{
        const char *label = short_names_find(&flame->short_names, box->name);
        const double thinnest_pixels = 0.5;
        double pixels = box->width * INNER_WIDTH;
        int columns = (int)((pixels - 2 * TEXT_INSET) / COLUMN_WIDTH);

        fprintf(file, "<g data-parent=\"%u\" data-shares=\"", box->parent);
        for (size_t side = 0; side < flame->side_count; side++)
                fprintf(file, "%s%.6g", side ? " " : "",
                        share_of(flame, side, &box->sides[side].total));
        fprintf(file, "\"%s%s", box->is_inlined ? " class=\"inlined\"" : "",
                pixels < thinnest_pixels ? " display=\"none\"" : "");
        if (write_labels(file, box->name, label) < 0)
                return -ENOMEM;

        fputc('>', file);
        if (write_title(file, flame, box) < 0)
                return -ENOMEM;

        fprintf(file, "<rect x=\"%.6f%%\" y=\"%u\" width=\"%.6f%%\" height=\"%d\" rx=\"2\"",
                100 * box->left, box->level * ROW_HEIGHT, 100 * box->width, ROW_HEIGHT - 1);
        write_fill(file, colour_of_box(flame, box));
        fprintf(file, "<text x=\"%.3f%%\" dx=\"%d\" y=\"%u\">", 100 * box->left, TEXT_INSET,
                box->level * ROW_HEIGHT + 14);
        if (columns >= SHORTEST_LABEL && markup_write_name(file, MARKUP_XML, label, columns) < 0)
                return -ENOMEM;
        fputs("</text></g>\n", file);
        return 0;
}

static void write_key(FILE *file, int *x, struct colour colour, const char *text)
{
        fprintf(file, "<rect x=\"%d\" y=\"14\" width=\"12\" height=\"12\" rx=\"2\"", *x);
        write_fill(file, colour);
        fprintf(file, "<text x=\"%d\" y=\"24\">%s</text>\n", *x + 17, text);
        *x += 32 + (int)strlen(text) * COLUMN_WIDTH;
}

static void write_legend(FILE *file, const struct flame_layout *flame)
{
        bool is_present[CODE_KIND_COUNT] = { 0 };
        int x = MARGIN;

        if (flame->side_count > 1) {
                write_key(file, &x, colour_of_change(1), "costs more");
                write_key(file, &x, colour_of_change(-1), "costs less");
                write_key(file, &x, colour_of_change(0), "within noise");
                fprintf(file, "<text x=\"%d\" y=\"24\">width: before and after together%s</text>\n",
                        x, flame->comparison.is_of_shares ? ", as shares" : "");
                return;
        }

        vector_foreach(box, &flame->boxes)
                is_present[box->kind] = true;
        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
                if (is_present[i] && kinds[i].name)
                        write_key(file, &x, mix(kinds[i].from, kinds[i].to, 0.5), kinds[i].name);
}

static const char *side_label(const struct flame_layout *flame, size_t side)
{
        if (flame->side_count == 1)
                return "";
        return side == BEFORE ? "before, " : "after, ";
}

static int write_captions(FILE *file, const struct flame_layout *flame,
                          const struct caption *captions)
{
        int y = MARGIN - 4;

        for (size_t side = 0; side < flame->side_count; side++)
                vector_foreach(line, &captions[side].lines) {
                        bool is_first = line == captions[side].lines.items;

                        y += LINE_HEIGHT;
                        fprintf(file, "<text class=\"%s\" x=\"%d\" y=\"%d\">%s",
                                is_first ? "heading" : "note", MARGIN, y,
                                is_first ? side_label(flame, side) : "");
                        if (markup_write(file, MARKUP_XML, *line, LONGEST_LINE) < 0)
                                return -ENOMEM;
                        fputs("</text>\n", file);
                }
        return 0;
}

static int write_picture(FILE *file, const struct flame_layout *flame,
                         const struct caption *captions)
{
        size_t top =
                MARGIN + (captions[BEFORE].lines.count + captions[AFTER].lines.count) * LINE_HEIGHT;

        fprintf(file,
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\">\n"
                "<title>Flame graph</title>\n<style><![CDATA[\n%s]]></style>\n"
                "<rect class=\"paper\" width=\"100%%\" height=\"100%%\"/>\n",
                PICTURE_WIDTH, top + BAR_HEIGHT + flame->level_count * ROW_HEIGHT + MARGIN,
                flamegraph_css);
        if (write_captions(file, flame, captions) < 0)
                return -ENOMEM;

        fprintf(file, "<svg id=\"boxes\" x=\"%d\" y=\"%zu\" width=\"%d\"%s>\n", MARGIN,
                top + BAR_HEIGHT, INNER_WIDTH, flame->omits_boxes ? " data-partial=\"\"" : "");
        vector_foreach(box, &flame->boxes)
                if (write_box(file, flame, box) < 0)
                        return -ENOMEM;

        fprintf(file,
                "</svg>\n<svg id=\"bar\" y=\"%zu\" height=\"%d\">\n<rect class=\"paper\" "
                "width=\"100%%\" height=\"100%%\"/>\n",
                top, BAR_HEIGHT);
        write_legend(file, flame);
        fprintf(file,
                "<text id=\"status\" x=\"%d\" y=\"52\">Callers are above what they "
                "call.</text>\n</svg>\n<script><![CDATA[\n%s]]></script>\n</svg>\n",
                MARGIN, flamegraph_js);
        return 0;
}

static void captions_free(struct caption (*captions)[SIDE_COUNT])
{
        for (size_t side = 0; side < SIDE_COUNT; side++)
                caption_free(&(*captions)[side]);
}

static int draw(struct flame_layout *flame, FILE *file, struct error *err)
{
        _cleanup_(captions_free) struct caption captions[SIDE_COUNT] = { 0 };

        assert(flame->side_count >= 1 && flame->side_count <= SIDE_COUNT);

        int r = flame_layout_build(flame);
        if (r < 0)
                return error_no_memory(err);

        for (size_t side = 0; side < flame->side_count; side++) {
                r = caption_build(flame->comparison.profiles[side], &captions[side]);
                if (r < 0)
                        return error_no_memory(err);
        }

        r = write_picture(file, flame, captions);
        if (r < 0)
                return error_no_memory(err);

        return 0;
}

int export_flamegraph(const struct profile *profile, FILE *file, struct error *err)
{
        _cleanup_(flame_layout_free) struct flame_layout flame = { .side_count = 1 };

        int r = comparison_begin(&flame.comparison, profile, profile, /* is_of_shares= */ false,
                                 err);
        if (r < 0)
                return r;

        return draw(&flame, file, err);
}

int export_differential_flamegraph(const struct comparison *comparison, FILE *file,
                                   struct error *err)
{
        _cleanup_(flame_layout_free) struct flame_layout flame = { .comparison = *comparison,
                                                                   .side_count = SIDE_COUNT };

        return draw(&flame, file, err);
}
