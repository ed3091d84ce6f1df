/* What a file or a socket that a thread waits on is called. BPF reads it at the moment of the wait,
 * since the descriptor may be gone by the time that the recorder could look. */
#pragma once

#include <linux/types.h>

enum {
        WAITED_NAME_SIZE = 256, /* of one part of a path, with its NUL */
        WAITED_PATH_SIZE = 512, /* no further part is read once a path is this long */
        WAITED_UNIX_SIZE = 108,
};

enum waited_form {
        /* `text` has the parts of a path, the last one first, each with a NUL. */
        WAITED_PATH,
        WAITED_PATH_END,  /* the parts that were too many or too long are missing */
        WAITED_NO_FOLDER, /* it is in none, as an eventfd is */

        WAITED_UNIX, /* `text` has the address that it or its peer is bound to, without a NUL */
        WAITED_IPV4,
        WAITED_IPV6,
};

struct waited_connection {
        __u8 local[16];
        __u8 remote[16];
        __u16 local_port;  /* in the machine's byte order */
        __u16 remote_port; /* in the network's; 0 if it has no peer */
        __u16 protocol;
};

struct waited_file {
        __u64 id; /* as in struct schedule_event */
        __u32 form;
        __u32 size; /* of what is in use below */
        union {
                struct waited_connection connection;
                char text[WAITED_PATH_SIZE + WAITED_NAME_SIZE];
        };
};
