/* Whose sessions and files these are: under sudo, the user who ran it. */
#pragma once

#include <sys/types.h>

struct caller {
        uid_t uid;
        gid_t gid;
};

struct caller caller_get(void);
