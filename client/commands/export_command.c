#include "client/output/export/export.h"

#include <fnmatch.h>

#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/html/web_page.h"
#include "client/output/output_file.h"
#include "client/output/text/heading.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

struct format {
        const char *name;
        const char *help;
        int (*write)(const struct profile *profile, FILE *file, struct error *err);
        const char *patterns[4]; /* of the files that have this format by default */
        bool is_binary;
        enum merge_needs needs;
};

/* Without --format, the first whose patterns match the file's name is taken. */
static const struct format formats[] = {
        { .name = "html",
          .help = "one offline page with every view (.html, .htm)",
          .write = export_html,
          .patterns = { "*.html", "*.htm" },
          .needs = NEEDS_TIMES | NEEDS_SOURCE },
        { .name = "flamegraph",
          .help = "a flame graph with zoom and search (*flame*.svg)",
          .write = export_flamegraph,
          .patterns = { "*flame*.svg" } },
        { .name = "svg",
          .help = "the call graph, drawn by Graphviz (.svg)",
          .write = export_svg,
          .patterns = { "*.svg" } },
        { .name = "pdf",
          .help = "the call graph, drawn by Graphviz (.pdf)",
          .write = export_pdf,
          .patterns = { "*.pdf" },
          .is_binary = true },
        { .name = "dot",
          .help = "the call graph as Graphviz's input (.dot, .gv)",
          .write = export_dot,
          .patterns = { "*.dot", "*.gv" } },
        { .name = "pprof",
          .help = "for go tool pprof and what reads its files (.pb.gz, .pprof)",
          .write = export_pprof,
          .patterns = { "*.pb.gz", "*.pprof", "*.pprof.gz", "*.prof" },
          .is_binary = true },
        { .name = "callgrind",
          .help = "for KCachegrind (.callgrind, callgrind.out*)",
          .write = export_callgrind,
          .patterns = { "*.callgrind", "callgrind.out*" } },
        { .name = "trace",
          .help = "the threads of record --threads, for Perfetto (.trace.json)",
          .write = export_trace,
          .patterns = { "*.trace", "*.trace.json" },
          .needs = NEEDS_WAITS },
        { .name = "folded",
          .help = "one line a stack, for flamegraph.pl and speedscope (.folded)",
          .write = export_folded,
          .patterns = { "*.folded", "*.collapsed", "*.txt" } },
};

static bool suits(const struct format *format, const char *path)
{
        for (size_t i = 0; i < ARRAY_SIZE(format->patterns) && format->patterns[i]; i++)
                if (fnmatch(format->patterns[i], text_basename(path), FNM_CASEFOLD) == 0)
                        return true;
        return false;
}

static struct choice get_format(size_t index)
{
        if (index == ARRAY_SIZE(formats))
                return (struct choice){ 0 };
        return (struct choice){
                .name = formats[index].name,
                .value = (int)index,
                .help = formats[index].help,
        };
}

static const struct choice_set export_formats = {
        .get = get_format,
        .heading = "Formats",
        .refusal = "unknown format",
};

/* Returns an index into `formats`, or a negative errno. */
static int choose_format(const struct arguments *arguments, const char *path, struct error *err)
{
        int chosen = arguments_get_choice(arguments, "format", /* fallback= */ -1);
        if (chosen >= 0)
                return chosen;

        for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
                if (suits(&formats[i], path))
                        return (int)i;

        _cleanup_free_ char *names = choice_set_join(&export_formats, /* with_help= */ false);
        if (!names)
                return error_no_memory(err);

        if (text_equal(path, "-"))
                error_format(err, 0,
                             "export needs a file to write, as in -o profile.html, or a format");
        else
                error_format(err, 0, "the format cannot be told from the name '%s'", path);
        return error_remedy(err, -EUSAGE, "Give --format with one of: %s.", names);
}

static int check_suits_output(const struct format *format, FILE *file, struct error *err)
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

        int r = choose_format(arguments, path, err);
        if (r < 0)
                return r;

        const struct format *format = &formats[r];
        reading.selection.needs = format->needs;
        r = reading_open(&reading, arguments, /* reference= */ NULL, err);
        if (r < 0)
                return r;

        r = check_output_spares_session(path, reading.session, err);
        if (r < 0)
                return r;

        r = output_file_open(&output, path, err);
        if (r < 0)
                return r;

        r = check_suits_output(format, output.stream, err);
        if (r < 0)
                return r;

        r = format->write(reading.profile, output.stream, err);
        if (r < 0)
                return r;

        r = output_file_commit(&output, err);
        if (r < 0)
                return r;

        /* A trace shows threads, whether they have samples or not. */
        bool is_empty = reading.profile->shown.samples == 0 && format->write != export_trace;
        if (is_empty && reading.profile->measure.memory && !reading.profile->trust.samples)
                fprintf(stderr, "hotline: %s\n", heading_no_samples(reading.profile).text);
        else if (is_empty)
                fprintf(stderr, "hotline: %s\n",
                        reading.profile->trust.samples ? "no samples match the filters"
                                                       : "the session has no samples");
        else if (reading.filter.is_mine &&
                 reading.profile->shown.weight < reading.profile->whole.weight)
                fprintf(stderr, "hotline: %s make up %s\n", heading_shown_stacks(&reading.filter),
                        format_percent(profile_percent(reading.profile, &reading.profile->shown))
                                .text);
        return 0;
}

static const struct option_spec options[] = {
        { .name = "format",
          .kind = VALUE_CHOICE,
          .value_name = "FORMAT",
          .choices = &export_formats,
          .help = "one of those below; by default from the file's ending" },
        { .name = "output",
          .letter = 'o',
          .kind = VALUE_FILE,
          .help = "the file to write, or - for standard output" },
        { 0 },
};

const struct command export_command = {
        .name = "export",
        .summary = "Write a session in another tool's format",
        .details = "Examples:\n"
                   "  hotline export -o profile.html\n"
                   "  hotline export -o flame.svg --process cc1\n"
                   "  hotline export -o off-cpu-flame.svg --time-kind wait\n"
                   "  hotline export -o calls.pdf --focus parse\n"
                   "  hotline export -o cpu.pb.gz --time 2s..5s\n"
                   "  hotline export --format folded -o - --process cc1 | sort -k2 -n\n",
        .options = { options, selection_options, filter_options },
        .run = run_export,
};
