/* What the kernel was doing for a stack: which system call it served, or else why it ran. For a
 * sample that is read from its kernel frames, before any filter hides them. */
#pragma once

#include "query/session/session.h"

enum kernel_work_kind {
        WORK_USER, /* nothing: the thread ran in user space */
        WORK_SYSTEM_CALL,
        WORK_PAGE_FAULT, /* these two count as such within a system call too */
        WORK_INTERRUPT,
        WORK_OTHER,
        WORK_NO_STACK, /* the session has no kernel frames to tell by */
};

struct kernel_work {
        const char *name;   /* "read", or in brackets what is no system call: "[page faults]" */
        const char *object; /* what a wait was on, or NULL */
        enum kernel_work_kind kind;
        bool is_in_entry; /* on the way into or out of a system call, which every call pays for */
};

typedef VECTOR(struct kernel_work) kernel_work_vector;

/* Fills an empty vector by the id of each of the session's nodes. The names last as long as the
 * session. Returns 0 or -ENOMEM. */
int kernel_work_of_nodes(const struct session *session, kernel_work_vector *out);

/* For a measure such as touched memory, whose stacks end where the kernel was entered: gives those
 * that end in one of the C library's wrappers its system call. */
void kernel_work_infer_from_wrappers(const struct session *session, kernel_work_vector *works);

/* Of the time that a wait was blocked. It leaves `object` NULL. */
struct kernel_work kernel_work_of_wait(const struct session *session, const struct wait_row *wait);
