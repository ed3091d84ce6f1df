#pragma once

#include "client/analysis/session.h"
#include "client/import/imported.h"

/* Takes all the counts that another session has, with their source text. */
int other_session_import(const struct session *other, struct imported *out, struct error *err);
