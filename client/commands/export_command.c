#include "client/output/export/export.h"

#include <fnmatch.h>
#include <strings.h>

#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/html/web_page.h"
#include "client/output/output_file.h"
#include "lib/base/text.h"

struct format {
        const char *name;
        int (*write)(const struct profile *profile, FILE *file, struct error *err);
        const char *patterns[4]; /* of the files that have this format by default */
        bool is_binary;
        enum merge_needs needs;
};

/* The first that suits a name is taken. */
static const struct format formats[] = {
        { "html", export_html, { "*.html", "*.htm" }, .needs = NEEDS_TIMES | NEEDS_SOURCE },
        { "flamegraph", export_flamegraph, { "*flame*.svg" } },
        { "svg", export_svg, { "*.svg" } },
        { "pdf", export_pdf, { "*.pdf" }, true },
        { "dot", export_dot, { "*.dot", "*.gv" } },
        { "pprof", export_pprof, { "*.pb.gz", "*.pprof", "*.pprof.gz", "*.prof" }, true },
        { "callgrind", export_callgrind, { "*.callgrind", "callgrind.out*" } },
        { "trace", export_trace, { "*.trace", "*.trace.json" }, .needs = NEEDS_WAITS },
        { "folded", export_folded, { "*.folded", "*.collapsed", "*.txt" } },
};

static bool suits(const struct format *format, const char *path)
{
        for (size_t i = 0; i < ARRAY_SIZE(format->patterns) && format->patterns[i]; i++)
                if (fnmatch(format->patterns[i], text_basename(path), FNM_CASEFOLD) == 0)
                        return true;
        return false;
}

static int find_format(const char *name, const char *path, const struct format **out,
                       struct error *err)
{
        char names[160] = "";

        for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
                if (name ? strcasecmp(name, formats[i].name) == 0 : suits(&formats[i], path)) {
                        *out = &formats[i];
                        return 0;
                }
                snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s%s",
                         i ? ", " : "", formats[i].name);
        }

        if (name)
                error_format(err, 0, "unknown format '%s'", name);
        else if (text_equal(path, "-"))
                error_format(err, 0,
                             "export needs a file to write, as in -o profile.html, or a format");
        else
                error_format(err, 0, "the format cannot be told from the name '%s'", path);
        return error_remedy(err, -EUSAGE, "Give --format with one of: %s.", names);
}

static int check_is_readable(const struct format *format, FILE *file, struct error *err)
{
        if (!format->is_binary || !isatty(fileno(file)))
                return 0;

        error_format(err, 0, "%s is a binary format, and the output is a terminal", format->name);
        return error_remedy(err, -EUSAGE, "Name a file with -o, or use a pipe.");
}

static int run_export(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(output_file_close) struct output_file output = { 0 };
        const char *path = arguments_get(arguments, "output") ?: "-";
        const struct format *format;

        int r = find_format(arguments_get(arguments, "format"), path, &format, err);
        if (r < 0)
                return r;

        reading.selection.needs = format->needs;
        r = reading_open(&reading, arguments, NULL, err);
        if (r == 0)
                r = check_output_spares_session(path, reading.session, err);
        if (r == 0)
                r = output_file_open(&output, path, err);
        if (r == 0)
                r = check_is_readable(format, output.stream, err);
        if (r == 0)
                r = format->write(reading.profile, output.stream, err);
        if (r == 0)
                r = output_file_commit(&output, err);
        if (r != 0)
                return r;

        /* A trace shows threads, whether they have samples or not. */
        if (reading.profile->shown.samples == 0 && format->write != export_trace)
                fprintf(stderr, "hotline: %s\n",
                        reading.profile->trust.samples ? "no samples match the filters"
                                                       : "the session has no samples");
        return 0;
}

static const struct option_spec options[] = {
        { "format", 0, "FORMAT", "one of those below; by default from the file's ending" },
        { "output", 'o', "FILE", "the file to write, or - for standard output" },
        { 0 },
};

const struct command export_command = {
        .name = "export",
        .summary = "Write a session in another tool's format",
        .details = "Formats:\n"
                   "  html        one offline page with every view (.html, .htm)\n"
                   "  flamegraph  a flame graph with zoom and search (*flame*.svg)\n"
                   "  svg, pdf    the call graph, drawn by Graphviz (.svg, .pdf)\n"
                   "  dot         the call graph as Graphviz's input (.dot, .gv)\n"
                   "  pprof       for go tool pprof and what reads its files (.pb.gz, .pprof)\n"
                   "  callgrind   for KCachegrind (.callgrind, callgrind.out*)\n"
                   "  folded      one line a stack, for flamegraph.pl and speedscope (.folded)\n"
                   "  trace       the threads of record --threads, for Perfetto (.trace.json)\n"
                   "\n"
                   "Examples:\n"
                   "  hotline export -o profile.html\n"
                   "  hotline export -o flame.svg --process cc1\n"
                   "  hotline export -o off-cpu-flame.svg --time-kind wait\n"
                   "  hotline export -o calls.pdf --focus parse\n"
                   "  hotline export -o cpu.pb.gz --time 2s..5s\n"
                   "  hotline export --format folded -o - --process cc1 | sort -k2 -n\n",
        .options = { options, selection_options, filter_options },
        .run = run_export,
};
