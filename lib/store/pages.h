/* Reads a table of integers straight from a finished file's pages, as sqlite.org/fileformat2.html
 * describes them. That is several times quicker than SQL, and such tables are most of a session. */
#pragma once

#include "lib/store/schema.h"

enum {
        MOST_PAGE_COLUMNS = 12
};

struct page_row {
        int64_t values[MOST_PAGE_COLUMNS];
        uint32_t nulls; /* a bit for each column */
};

typedef int (*page_row_visitor)(void *context, const struct page_row *row);

/* Returns the table's first page, or 0 if it must be read with SQL: the file has a log, or the
 * table has other values or is not defined as ours is. A read transaction must be open. */
uint32_t pages_find_table(sqlite3 *db, const struct table_schema *table);

/* Visits the rows in the order of their keys. A negative result ends the scan, and is returned.
 * -EUCLEAN means that the pages are damaged, and -EIO that they could not be read. */
int pages_scan(sqlite3 *db, const struct table_schema *table, uint32_t first_page,
               page_row_visitor visit, void *context);
