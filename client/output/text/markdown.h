/* Writes untrusted text as GitHub's Markdown, so that none of it is a link, a mention or markup. */
#pragma once

#include "client/output/text/table.h"

/* Each returns 0 or -ENOMEM. */
int markdown_write_text(FILE *file, const char *text);
int markdown_write_code(FILE *file, const char *text);

/* Lines that a terminal may be given, as a block of code. */
void markdown_write_block(FILE *file, const char *lines);

/* The columns of text, whose cells are text, booleans or null. All but numbers are set as code. */
int markdown_write_table(FILE *file, const struct table_data *table);
