/* Another session as a source of counts. */
#pragma once

#include "client/import/imported.h"
#include "query/session/session.h"

/* Takes all the counts that another session has, with their source text. */
int other_session_import(const struct session *other, struct imported *out, struct error *err);
