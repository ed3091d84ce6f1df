#pragma once

#include "lib/base/error.h"

/* Gives up every privilege for good: root becomes nobody, memory is capped, and all that is left of
 * the system calls is reading descriptors that the caller hands over, and answering.
 *
 * Standard error stays writable, for the debug log and for failed assertions. abort() cannot send
 * its signal, so a failed assertion ends in the C library's trap: SIGSEGV on x86-64. */
int sandbox_enter(struct error *err);
