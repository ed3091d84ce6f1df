/* Rows of values, which come out as text, JSON or CSV. A table is filled row by row, naming each
 * cell's column as it goes, so that a column is described in one place:
 *
 *     table_add_row(&table);
 *     table_put(&table, COLUMN("self_pct", "self", SHOW_PERCENT), cell_real(45));
 *
 * Every row must put the same columns in the same order. A zeroed table is empty. */
#pragma once

#include <jansson.h>

#include "client/output/text/terminal.h"
#include "lib/base/arena.h"
#include "lib/base/vector.h"

enum output_format {
        OUTPUT_TEXT,
        OUTPUT_JSON,
        OUTPUT_CSV,
        OUTPUT_QUICKFIX, /* only where the rows are lines of source */
};

/* How a column looks in text. */
enum column_look {
        SHOW_TEXT,
        SHOW_NAME,     /* text that is cut in the middle if the terminal is narrow */
        SHOW_SOURCE,   /* text with tabs, that is cut at its end */
        SHOW_FUNCTION, /* a function's name, which keeps its last part */
        SHOW_TREE,     /* the same after the lines of a tree; other names are cut before it is */
        SHOW_COMMAND,  /* a command line, that is cut so as to keep the file that it works on */
        SHOW_NUMBER,   /* as it is, to the right */
        SHOW_COUNT,
        SHOW_SCALED,
        SHOW_BYTES,
        SHOW_PERCENT,
        SHOW_BAR,     /* of a percentage */
        SHOW_BAR_END, /* has no title: the bar before it goes on, more faintly, to this percentage
                       */
        SHOW_SECONDS,
        SHOW_RATIO,
};

struct column {
        /* Its name in JSON and CSV, or NULL to leave it out of them. */
        const char *key;
        /* Its title in text, or NULL to leave it out. Text also leaves out a column of nulls. */
        const char *title;
        enum column_look look;
};

/* COLUMN(key, title, look) is in every format, COLUMN(key) only in JSON and CSV, and
 * TEXT_COLUMN(title, look) only in text. */
#define COLUMN(...) ((struct column){ __VA_ARGS__ })
#define TEXT_COLUMN(text, how) ((struct column){ .title = (text), .look = (how) })

struct cell {
        enum {
                CELL_NULL,
                CELL_BOOLEAN,
                CELL_INTEGER,
                CELL_REAL,
                CELL_TEXT
        } type;
        union {
                int64_t integer;
                double real;
                const char *text;
        };
};

#define CELL_NONE ((struct cell){ .type = CELL_NULL })

struct cell cell_boolean(bool value);
/* Null for NOT_MEASURED, NAN and NULL. The text must outlive the table. */
struct cell cell_integer(uint64_t value);
struct cell cell_real(double value);
struct cell cell_text(const char *text);

struct short_names;

struct table_data {
        VECTOR(struct column) columns;
        VECTOR(struct cell) cells;
        byte_vector row_styles; /* as far as the last row that has one */
        string_vector links;    /* by cell, as far as the last that has one: the path of a file */
        const struct short_names *short_names; /* for the functions in text, or NULL */
        size_t row_count;
        double full_bar; /* the least percentage that fills a bar, for tables that share a scale */
        bool has_full_names;     /* text then cuts nothing */
        bool hides_zeroes;       /* in text */
        bool shows_null_columns; /* in text */
        bool has_failed;         /* memory ran out; writing it reports that */
        struct arena arena;
};

void table_free(struct table_data *table);
void table_add_row(struct table_data *table);
void table_put(struct table_data *table, struct column column, struct cell cell);

/* Colours the row that was added last. */
void table_style_row(struct table_data *table, enum style style);

/* Makes the cell that was put last a link to a file. `path` may be NULL. */
void table_link_cell(struct table_data *table, const char *path);

/* A function's name as the table's text has it. */
const char *table_shorten(const struct table_data *table, const char *name);

/* The columns `function` and `inlined`, which are one in text. */
void table_put_function(struct table_data *table, const char *name, bool is_inlined);

/* A cell with text that the table owns. */
struct cell table_format(struct table_data *table, const char *format, ...) _printf_(2, 3);

/* Keeps the columns. A table without rows gets its columns from one made-up row in this way. */
void table_clear_rows(struct table_data *table);

struct cell table_cell(const struct table_data *table, size_t row, size_t column);

int table_write_text(const struct table_data *table, const struct terminal *terminal);
int table_write_csv(const struct table_data *table, FILE *file);

/* These return a new reference, or NULL if memory ran out. */
json_t *table_to_json(const struct table_data *table);
json_t *cell_to_json(struct cell cell);

struct json_member {
        const char *key;
        json_t *value;
};

/* An object with these members, in order. Takes over the references to the values. Returns NULL if
 * one of them is NULL, or if memory ran out. */
json_t *json_from_members(const struct json_member *members, size_t count);

/* Takes over the reference to `document`. Returns -ENOMEM if it is NULL. */
int json_write(json_t *document, FILE *file);
