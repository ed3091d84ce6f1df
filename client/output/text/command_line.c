#include "client/output/text/command_line.h"

#include "lib/base/text.h"

/* How likely a word of a command line is to be the file that the command works on: 2 for a source
 * file other than gcc's temporary ones, 1 for any other name with an extension, or 0. */
static int file_likeness(const char *word, size_t length)
{
        static const char sources[] =
                " c cc cpp cxx C m mm f f90 F90 f95 rs go java adb cu s S py R js pl rb sh ";
        const char *dot = memrchr(word, '.', length);
        char ending[8];

        if (word[0] == '-' || !dot || memchr(dot, '/', word + length - dot) ||
            word + length - dot > 5)
                return 0;
        snprintf(ending, sizeof(ending), " %.*s ", (int)(word + length - dot - 1), dot + 1);
        return strstr(sources, ending) && !text_after(word, "/tmp/cc") ? 2 : 1;
}

const char *command_line_find_file(const char *text)
{
        const char *file = NULL;
        int best = 0;

        for (const char *word = text; (word = strchr(word, ' ')) && *++word;) {
                int likeness = file_likeness(word, strcspn(word, " "));
                if (likeness > best) {
                        best = likeness;
                        file = word;
                }
        }
        return file;
}
