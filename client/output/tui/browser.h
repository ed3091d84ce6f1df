/* Where the user is in `top`, and what each key does to that. */
#pragma once

#include "client/output/tui/feed.h"
#include "client/output/tui/sheet.h"
#include "query/profile/stack_costs.h"

/* An entry of the navigation history. The last one is the sheet that is shown. */
struct visit {
        struct topic topic;
        char name[96];
        char search[64];

        size_t cursor;
        size_t first_shown;
        uint64_t cursor_key; /* of the row that the cursor follows, or 0 */
        bool has_cursor;     /* it has been placed */
};

/* Zero it, set the first four fields, and call browser_start(). */
struct browser {
        struct feed *feed;
        struct filter *filter;
        uint64_t window_ns; /* 0 where --time says what to show */
        enum dimension by;  /* process or program, for its first sheet; or system call, to go on */

        VECTOR(struct visit) visits;
        enum sheet_order order;
        bool shows_recent;
        bool is_frozen;
        bool is_typing; /* into the search */
        bool wants_to_quit;
        size_t width;
        size_t rows_shown;

        struct profile *profile;
        struct sheet sheet;
        struct error problem; /* why the sheet is empty, if it failed */
        char *text;           /* the sheet's table, laid out */
        string_vector lines;  /* point into `text`: the titles, and then one for each row */
};

int browser_start(struct browser *browser, struct error *err);
void browser_free(struct browser *browser);

/* Reads the session again, if it is live and the view is not frozen. */
int browser_refresh(struct browser *browser, struct error *err);
int browser_press(struct browser *browser, uint32_t key, struct error *err);
int browser_set_width(struct browser *browser, size_t width);

static inline struct visit *browser_visit(const struct browser *browser)
{
        return vector_last(&browser->visits);
}
