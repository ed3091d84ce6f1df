/* Which code is the user's own, and not the system's, a standard library's or an installed
 * package's. It goes only by what the session holds. Each inlined level of a frame is judged by
 * itself, so a template that was inlined into the user's function is still the library's. */
#pragma once

#include "query/profile/calls.h"

enum owner {
        OWNER_OTHERS,
        OWNER_USER,
        OWNER_HOTLINE, /* the cost of measuring, which no line of the user's is to blame for */
};

struct own_code {
        byte_vector locations; /* the owner of each of the session's */
        bool is_empty;

        /* Nothing was the user's by the rules, as in a profile of /usr/bin/gzip. So the programs
         * stand in for it, without their libraries. This is the first of them, or NULL. */
        const struct module *stand_in;
};

/* Of the filter, only --also-mine, --not-mine and --match count. `out` starts zeroed, and needs
 * own_code_free() in any case. Returns 0 or -ENOMEM. */
int own_code_find(const struct session *session, const struct filter *filter, struct own_code *out);
void own_code_free(struct own_code *own);

/* What to tell someone who asks for their own code, if that is not what they get. Sets `*out` to a
 * string of the arena's, or to NULL. Returns 0 or -ENOMEM. */
int own_code_explain(const struct own_code *own, struct arena *arena, const char **out);

/* Whether it is the module of rows such as [call counting]. */
bool own_code_is_hotlines(const struct module *module);

static inline enum owner own_code_owner(const struct own_code *own, uint32_t location)
{
        return own->locations.items[location];
}

static inline bool own_code_has(const struct own_code *own, uint32_t location)
{
        return own_code_owner(own, location) == OWNER_USER;
}

/* Each of these gives the innermost location that is the user's, or NULL: among a frame's inlined
 * levels, in the stack that ends at one of the session's nodes, and in one that ends at a call. A
 * location has the function, the file and the line. Without debug information the last two are 0.
 */
const struct location_row *own_code_in_frame(const struct own_code *own,
                                             const struct session *session, uint32_t frame_id);
const struct location_row *own_code_nearest_to_node(const struct own_code *own,
                                                    const struct session *session,
                                                    uint32_t node_id);
const struct location_row *own_code_nearest_to_call(const struct own_code *own,
                                                    const struct session *session,
                                                    const call_vector *calls, uint32_t call);
