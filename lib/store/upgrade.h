/* Brings a session of an older format up to the present one. Only a writer does that, on a file
 * that it is about to change. A reader takes what an old file lacks from schema.h, and writes
 * nothing. */
#pragma once

#include <sqlite3.h>

#include "lib/base/error.h"

/* Adds the missing tables and columns, and replaces the views, within the open transaction. A
 * session that is not of an older format is left alone. */
int upgrade_session(sqlite3 *db, struct error *err);
