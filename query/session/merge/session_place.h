/* Finds the files of a session: one, or the parts of a series. A part may be sealed or dropped at
 * any moment. */
#pragma once

#include "lib/store/layout.h"
#include "query/session/session.h"

struct session_place {
        struct store_path path; /* the file, or the folder of a series' sealed parts */
        struct store_path live; /* where the same is while it is recorded, or empty */
        bool is_series;
        bool is_in_store;
};

/* For a path that a person gave. A series in a store has a live folder and a finished one, and the
 * path of either stands for both. */
void session_place_of_path(const char *path, struct session_place *out);

/* Whichever of its two paths exists. */
const char *session_place_path(const struct session_place *place);

/* Fills an empty vector, oldest first. A plain session has the one part 0. */
int session_place_list_parts(const struct session_place *place, u32_vector *parts,
                             struct error *err);

/* Opens the head of a part, wherever it is now. -ENOENT if it is gone, and -EAGAIN if its recorder
 * has written nothing yet. */
int session_place_open(const struct session_place *place, uint32_t part, struct session **out,
                       struct error *err);

bool session_place_is_being_recorded(const struct session_place *place);
