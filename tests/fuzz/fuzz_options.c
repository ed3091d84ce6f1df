/* Command lines, durations, CPU lists and event lists, as they are typed. */

#include "client/cli/completion.h"
#include "client/commands/commands.h"
#include "lib/base/parse.h"
#include "lib/control/events.h"
#include "tests/fuzz/fuzz.h"

enum {
        MOST_WORDS = 32
};

/* Parses and completes the words, and runs nothing. Completion is tried for `record` alone, since
 * for other commands it reads the store. */
static void try_command_line(const char *text)
{
        static const struct command *const completed[] = { &record_command, NULL };
        _cleanup_(arguments_free) struct arguments arguments = { 0 };
        _cleanup_free_ char *copy = strdup(text);
        _cleanup_free_ char *offered = NULL;
        char *words[MOST_WORDS + 1] = { 0 };
        size_t count = 0, size;

        for (char *rest = copy; rest && count < MOST_WORDS;)
                words[count++] = strsep(&rest, " ");
        fuzz_check(count > 0);

        FILE *file = open_memstream(&offered, &size);
        completion_write(completed, (const char *const *)words, count, file);
        fuzz_check(fclose(file) == 0 && size > 0 && offered[size - 1] == '\n');

        const struct command *command = command_find(all_commands, words[0]);
        if (!command)
                return;

        struct error err = { 0 };
        int r = arguments_parse(command, (int)count, words, &arguments, &err);
        fuzz_check(r == 0 || (r == -EUSAGE && err.message[0] && err.remedy[0]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_free_ char *text = fuzz_string(data, size);
        struct error err = { 0 };

        uint64_t duration_ns;
        if (parse_duration(text, &duration_ns, &err) == 0)
                fuzz_check(duration_ns <= INT64_MAX);

        _cleanup_vector_ u32_vector cpus = { 0 };
        if (parse_cpu_list(text, &cpus, &err) == 0)
                for (size_t i = 0; i < cpus.count; i++)
                        fuzz_check(cpus.items[i] < CPU_NUMBER_LIMIT &&
                                   (i == 0 || cpus.items[i - 1] < cpus.items[i]));

        struct event_list events;
        struct event_type again;
        if (event_list_parse(text, &events, &err) == 0)
                for (size_t i = 0; i < events.count; i++)
                        fuzz_check(event_type_find(events.items[i].name, &again) &&
                                   again.perf_config == events.items[i].perf_config);

        try_command_line(text);
        return 0;
}
