/* Stores what a worker replies about a binary's wanted frames. namer.c decides what to ask, and of
 * which worker. */
#pragma once

#include "lib/naming/namer.h"

/* Zero it, then set `catalog` and `mode`. */
struct name_store {
        struct catalog *catalog;
        enum namer_mode mode;
        struct outline_budget budget;
        struct address_names names; /* scratch space */
};

/* Takes the reply for the binary's first `count` wanted frames, which the caller then removes. It
 * may add others. -ENODATA says that the binary is of no use, and `err` why. */
int name_store_take_names(struct name_store *store, struct namer_binary *binary,
                          struct cursor *reply, size_t count, struct error *err);

/* Likewise for a reply from symbols alone, about the `count` frames after the provisional ones.
 * They become provisional too, and stay wanted. */
int name_store_take_provisional(struct name_store *store, struct namer_binary *binary,
                                struct cursor *reply, size_t count, struct error *err);

/* Stores why a binary lacks some of its names. */
void name_store_set_problem(struct name_store *store, struct namer_binary *binary,
                            const char *problem);

/* Marks a frame as unknown, unless it has a name from an earlier attempt. */
int name_store_leave_unknown(struct name_store *store, const struct namer_binary *binary,
                             struct wanted_frame frame);
