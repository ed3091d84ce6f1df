#include <assert.h>

#include "client/output/html/web_page.h"

#include "client/output/html/page_data.h"
#include "client/output/html/page_findings.h"
#include "client/output/html/page_html.h"

/* In JSON a '<' can only be in a string, where it could end the element that holds the data. */
static int write_without_markup(const char *text, size_t size, void *file)
{
        const char *end = text + size;

        for (const char *bracket; (bracket = memchr(text, '<', end - text)); text = bracket + 1) {
                fwrite(text, 1, bracket - text, file);
                fputs("\\u003c", file);
        }
        fwrite(text, 1, end - text, file);
        return 0;
}

int export_html(const struct profile *profile, FILE *file, struct error *err)
{
        static const char marker[] = "@DATA@";
        const char *gap = strstr(page_html, marker);
        json_auto_t *data = NULL;

        assert(gap);

        int r = page_data_build(profile, &data, err);
        if (r < 0)
                return r;

        r = page_findings_add(profile, data, err);
        if (r < 0)
                return r;

        fwrite(page_html, 1, gap - page_html, file);
        if (json_dump_callback(data, write_without_markup, file, JSON_COMPACT) < 0)
                return error_no_memory(err);
        fputs(gap + strlen(marker), file);
        return 0;
}
