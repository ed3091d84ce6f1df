#pragma once

#include <stdbool.h>

#include <elfutils/libdw.h>

#include "lib/unwind/unwind_rule.h"

/* Reduces one row of call-frame information to a rule. A row that no rule can stand for exactly
 * gives UNWIND_UNSUPPORTED. */
struct unwind_rule cfi_rule_of(Dwarf_Frame *frame);

/* The last step of that, for a rule that has its CFA and its places. Returns false if the return
 * address cannot be found by it. */
bool cfi_rule_complete(struct unwind_rule *rule, int return_register);
