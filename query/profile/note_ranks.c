#include "query/profile/note_ranks.h"

#include <fnmatch.h>

#include "lib/base/cleanup.h"

/* A merge and a diff put a session's label before its notes. */
static const struct {
        enum note_rank rank;
        const char *pattern;
} harmless[] = {
        { NOTE_ADVICE, "*of the samples) has no debug information; *" },
        { NOTE_ADVICE, "*generated code (*) has no names; *" },
        { NOTE_ADVICE, "*R kept no source references, *" },
        { NOTE_ADVICE, "* was replaced at * s; both builds are shown" },
        { NOTE_BACKGROUND, "*no hardware counters (PMU) here: *" },
        { NOTE_BACKGROUND, "*this PMU does not count instructions, *" },
        { NOTE_BACKGROUND, "*the rate was lowered from * Hz, to stay under *" },
        { NOTE_BACKGROUND, "* goes on restarting, and is followed each time" },
};

enum note_rank note_rank_of(const char *note)
{
        for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
                if (fnmatch(harmless[i].pattern, note, /* flags= */ 0) == 0)
                        return harmless[i].rank;
        return NOTE_WARNING;
}
