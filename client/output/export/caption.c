#include <assert.h>

#include "client/output/export/caption.h"

#include "client/output/text/heading.h"

int caption_build(const struct profile *profile, struct caption *out)
{
        assert(!out->text);

        size_t size;
        FILE *file = open_memstream(&out->text, &size);
        if (!file)
                return -ENOMEM;

        heading_write_as(profile, (struct heading_style){ .notes = NOTES_ALL },
                         &(struct terminal){ .file = file });
        if (fclose(file) != 0)
                return -ENOMEM;

        for (char *rest = out->text, *line; (line = strsep(&rest, "\n"));)
                if (line[0] && vector_push(&out->lines, line) < 0)
                        return -ENOMEM;
        return 0;
}

void caption_free(struct caption *caption)
{
        vector_free(&caption->lines);
        free(caption->text);
}
