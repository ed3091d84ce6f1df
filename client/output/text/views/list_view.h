/* The sessions in the store as text, JSON or CSV. */
#pragma once

#include "client/output/text/table.h"
#include "query/views/store_listing.h"

int list_view_write(const struct store_listing *listing, enum output_format format,
                    const struct terminal *terminal);
