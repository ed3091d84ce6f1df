/* Tells from the bytes before an address whether a call could have returned to it. */
#pragma once

#include "lib/base/cleanup.h"

enum {
        CALL_SITE_BYTES = 8
};

struct call_site {
        enum {
                CALL_NONE,
                CALL_DIRECT,
                CALL_INDIRECT
        } kind;
        uint64_t target; /* of a direct call */
};

struct call_site call_site_decode(const uint8_t before[CALL_SITE_BYTES], uint64_t return_address);
