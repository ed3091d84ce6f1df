/* The rules of `explain` that go by samples. Each returns 0 or -ENOMEM. */
#pragma once

#include "query/views/explain/inquiry.h"

/* Settles the activities that no stack shows by itself. It comes before any rule. */
int cpu_rules_prepare(struct inquiry *inquiry);

int check_activity(struct inquiry *inquiry, const struct rule *rule); /* the rule's own */
int check_small_calls(struct inquiry *inquiry, const struct rule *rule);
int check_build(struct inquiry *inquiry, const struct rule *rule);
int check_blas(struct inquiry *inquiry, const struct rule *rule);
int check_interpreter(struct inquiry *inquiry, const struct rule *rule);
int check_stalls(struct inquiry *inquiry, const struct rule *rule);
