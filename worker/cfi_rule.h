#pragma once

#include <elfutils/libdw.h>

#include "bpf/unwind_rule.h"

/* Reduces one row of call-frame information to a rule. A row that no rule can stand for exactly
 * gives UNWIND_UNSUPPORTED. */
struct unwind_rule cfi_rule_of(Dwarf_Frame *frame);
