/* Turns libdw's rows of call-frame information into the rules that the unwinder steps with. */
#pragma once

#include <stdbool.h>

#include <elfutils/libdw.h>

#include "lib/unwind/unwind_rule.h"

/* Reduces one row of call-frame information to a rule. A row that no rule can stand for exactly
 * gives UNWIND_UNSUPPORTED. */
struct unwind_rule cfi_rule_of(Dwarf_Frame *frame);

/* Finishes a rule that has its CFA and its places, as cfi_rule_of() does. Returns false if the rule
 * cannot find the return address. */
bool cfi_rule_complete(struct unwind_rule *rule, int return_register);
