/* The result of an SQL query as a table. */
#pragma once

#include "client/output/text/table.h"
#include "query/session/session.h"

/* Fills an empty table. It gets the query's columns even if there are no rows. */
int sql_table_fill(struct table_data *table, const struct session *session, const char *sql,
                   struct error *err);
