#include "client/output/text/cost_row.h"

static const struct {
        const char *percent, *samples, *seconds, *value;
} keys[] = {
        [COST_SELF] = { .percent = "self_pct",
                        .samples = "self_samples",
                        .seconds = "self_s",
                        .value = "self_value" },
        [COST_TOTAL] = { .percent = "total_pct",
                         .samples = "total_samples",
                         .seconds = "total_s",
                         .value = "total_value" },
};

static const struct cost *cost_of(const struct cost_row *row, enum cost_part part)
{
        return part == COST_SELF ? row->self : row->total;
}

static struct cell percent_cell(const struct cost_row *row, enum cost_part part)
{
        const struct cost *cost = cost_of(row, part);

        return cost ? cell_real(profile_percent(row->profile, cost)) : CELL_NONE;
}

void cost_row_put_percent(struct table_data *table, const struct cost_row *row, enum cost_part part,
                          const char *title)
{
        table_put(table, COLUMN(keys[part].percent, title, SHOW_PERCENT), percent_cell(row, part));
}

void cost_row_put_bar(struct table_data *table, const struct cost_row *row, enum cost_part part,
                      bool is_shown)
{
        table_put(table, TEXT_COLUMN(is_shown ? "" : NULL, SHOW_BAR), percent_cell(row, part));
}

void cost_row_put_samples(struct table_data *table, const struct cost_row *row, enum cost_part part)
{
        const struct cost *cost = cost_of(row, part);

        table_put(table, COLUMN(keys[part].samples),
                  cost ? cell_integer(cost->samples) : CELL_NONE);
}

struct cell cost_row_amount_cell(const struct profile *profile, const struct cost *cost)
{
        return cost ? cell_real(profile_amount(profile, cost).value) : CELL_NONE;
}

enum column_look cost_row_amount_look(const struct profile *profile)
{
        static const enum column_look looks[] = {
                [UNIT_COUNT] = SHOW_SCALED,
                [UNIT_SECONDS] = SHOW_SECONDS,
                [UNIT_BYTES] = SHOW_BYTES,
        };

        return looks[measure_shown_unit(&profile->measure)];
}

/* Returns NULL for a measure that the ratio's columns show already. */
static const char *amount_title(const struct profile *profile)
{
        const struct measure *measure = &profile->measure;

        if (measure_shown_unit(measure) == UNIT_SECONDS)
                return "time";
        for (enum ratio_term term = 0; term < TERM_COUNT; term++)
                if (profile->term_ids[term] == measure->event_id)
                        return NULL;
        return measure->name;
}

void cost_row_put_amount(struct table_data *table, const struct cost_row *row, enum cost_part part,
                         bool is_shown)
{
        const struct profile *profile = row->profile;
        const struct cost *cost = cost_of(row, part);

        table_put(table, COLUMN(keys[part].seconds),
                  cost ? cell_real(profile_seconds(profile, cost)) : CELL_NONE);
        table_put(
                table,
                TEXT_COLUMN(is_shown ? amount_title(profile) : NULL, cost_row_amount_look(profile)),
                cost_row_amount_cell(profile, cost));
}

void cost_row_put_ratio(struct table_data *table, const struct cost_row *row, enum cost_part part)
{
        const struct ratio *ratio = row->profile->ratio;
        const struct cost *cost = cost_of(row, part);

        for (enum ratio_term term = 0; term < TERM_COUNT; term++)
                table_put(table,
                          COLUMN(ratio->terms[term].event, ratio->terms[term].title, SHOW_SCALED),
                          row->profile->term_ids[term] ? cell_integer(cost->terms[term].weight)
                                                       : CELL_NONE);
        table_put(table, COLUMN(ratio->name, ratio->title, SHOW_RATIO),
                  cell_real(cost_ratio(cost, ratio)));
}

void cost_row_put_listed(struct table_data *table, const struct cost_row *row)
{
        cost_row_put_percent(table, row, COST_SELF, "self");
        cost_row_put_bar(table, row, COST_SELF, /* is_shown= */ true);
        table_put(table, TEXT_COLUMN(NULL, SHOW_BAR_END), percent_cell(row, COST_TOTAL));
        cost_row_put_percent(table, row, COST_TOTAL, "total");
        cost_row_put_ratio(table, row, COST_SELF);
}

/* Only seconds have fractions. */
static struct cell value_cell(const struct measure *measure, const struct cost *cost)
{
        if (!cost)
                return CELL_NONE;
        if (measure->unit == UNIT_SECONDS)
                return cell_real(measure_value(measure, cost->weight));
        return cell_integer(cost->weight);
}

void cost_row_put_values(struct table_data *table, const struct cost_row *row)
{
        for (enum cost_part part = COST_SELF; part <= COST_TOTAL; part++)
                table_put(table, COLUMN(keys[part].value),
                          value_cell(&row->profile->measure, cost_of(row, part)));
}

void cost_row_put_language(struct table_data *table, const struct cost_row *row)
{
        table_put(table, COLUMN("language"),
                  cell_text(session_language(row->profile->session, row->function_id)));
}

void table_use_names_of(struct table_data *table, const struct profile *profile)
{
        table->short_names = &profile->session->short_names;
        table->has_full_names = profile->filter->has_full_names;
}
