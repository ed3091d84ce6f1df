/* The columns of cost, for every table that has any: reports, trees, graphs, source, assembly and
 * top. A view says which it wants and where. Their keys, looks and values are decided here. */
#pragma once

#include "client/output/text/table.h"
#include "query/profile/profile.h"

/* Some code and what it cost. */
struct cost_row {
        const struct profile *profile;
        const struct cost *self;
        const struct cost *total; /* NULL where it is not known */
        uint32_t function_id;     /* 0 for [truncated], and in a row that is about no function */
};

enum cost_part {
        COST_SELF,
        COST_TOTAL
};

/* Takes the column's title in text, or NULL to leave it out of text. */
void cost_row_put_percent(struct table_data *table, const struct cost_row *row, enum cost_part part,
                          const char *title);

/* In JSON and CSV only. */
void cost_row_put_samples(struct table_data *table, const struct cost_row *row,
                          enum cost_part part);

/* The percentage as a bar, in text only. */
void cost_row_put_bar(struct table_data *table, const struct cost_row *row, enum cost_part part,
                      bool is_shown);

/* Seconds in JSON and CSV. Text has the amount in the unit that suits the measure. */
void cost_row_put_amount(struct table_data *table, const struct cost_row *row, enum cost_part part,
                         bool is_shown);

/* Cycles, instructions and CPI. */
void cost_row_put_ratio(struct table_data *table, const struct cost_row *row, enum cost_part part);

/* What stands before a line of source or an instruction: both shares, one bar for the two, and the
 * ratio. */
void cost_row_put_listed(struct table_data *table, const struct cost_row *row);

/* Both parts in the measure's own unit, in JSON and CSV only. */
void cost_row_put_values(struct table_data *table, const struct cost_row *row);

/* The language of the row's function, in JSON and CSV only. */
void cost_row_put_language(struct table_data *table, const struct cost_row *row);

/* For a table that lays amounts out for itself. */
struct cell cost_row_amount_cell(const struct profile *profile, const struct cost *cost);
enum column_look cost_row_amount_look(const struct profile *profile);

/* Has the table's text shorten functions as the profile's other views do. */
void table_use_names_of(struct table_data *table, const struct profile *profile);
