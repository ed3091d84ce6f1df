/* Builds the body of a WORKER_NAMES reply, as lib/worker/reply.h reads it. */
#pragma once

#include "lib/worker/reply.h"

int names_reply_add_facts(byte_vector *reply, const struct binary_facts *facts);

/* Follow it with `head.location_count` locations. */
int names_reply_add_address(byte_vector *reply, struct address_head head);

/* Strings may be NULL. */
int names_reply_add_location(byte_vector *reply, const struct source_location *location);
