/* What the rules of `explain` work on, and the steps that they share. */
#pragma once

#include "lib/base/interner.h"
#include "query/views/explain/explain.h"
#include "query/views/explain/read_stacks.h"

enum {
        FEWEST_SAMPLES = 20 /* of a finding; fewer could be a fifth of the time by chance */
};

struct inquiry {
        const struct profile *profile;
        const struct session *session;
        const struct threads *threads; /* or NULL */
        struct own_code own;
        read_stack_vector stacks;
        double least_s; /* of CPU time, for a finding */
        struct explanation *out;
        bool has_failed; /* memory ran out, so some text is missing */
};

/* One kind of finding. */
struct rule {
        const char *kind;
        int (*check)(struct inquiry *inquiry, const struct rule *rule);
        const char *subject; /* what it looks for */

        /* These are for the rule's own use. */
        enum activity activity;
        const char *text; /* what happens, to be followed by the place */
        const char *advice;
};

/* Weights by some key, for finding the heaviest. Zero it to begin. */
struct ranking {
        struct interner keys;
        VECTOR(struct ranked {
                uint64_t weight;
                const struct read_stack *stack; /* the heaviest that has the key */
        })
        items;
};

int ranking_add(struct ranking *ranking, const void *key, size_t size,
                const struct read_stack *stack);
void ranking_sort(struct ranking *ranking); /* heaviest first; nothing can be added after this */
void ranking_free(struct ranking *ranking);

/* The sum of some stacks. Zero it to begin. */
struct evidence {
        struct cost cost;
        uint64_t placed_weight; /* of those that have a site */
        struct ranking sites;   /* by line */
        struct ranking labels;  /* by their labels, or else by function */
        struct ranking through; /* those of the first site, by the function that it calls */
};

typedef bool stack_test(const struct inquiry *inquiry, const struct read_stack *stack,
                        const void *context);

/* Sums and ranks the stacks that pass. Returns 1 if they are enough for a finding, 0 if not, or
 * -ENOMEM. */
int evidence_gather(const struct inquiry *inquiry, stack_test *passes, const void *context,
                    struct evidence *out);
void evidence_free(struct evidence *evidence);

bool inquiry_is_enough(const struct inquiry *inquiry, const struct cost *cost);

/* Each text lasts as long as the explanation. If memory runs out it is "", and `has_failed` is set.
 */
const char *inquiry_format(struct inquiry *inquiry, const char *format, ...) _printf_(2, 3);
const char *inquiry_function_text(struct inquiry *inquiry, uint32_t function_id);
const char *inquiry_quote(struct inquiry *inquiry, const char *word); /* for a shell */

/* " at io.c:7 in tiny", " in tiny", or "" for NULL. */
const char *inquiry_place_text(struct inquiry *inquiry, const struct location_row *site);

/* "malloc 31%, free 12%", as shares of the CPU time. */
const char *evidence_labels_text(struct inquiry *inquiry, const struct evidence *evidence);

/* The finding of a rule, with its time, its place and the rule's words. `details` begin its
 * evidence, which goes on with the shares of the lines. */
struct explained evidence_finding(struct inquiry *inquiry, const struct rule *rule,
                                  const struct evidence *evidence, const char *details);

/* The command that shows a site's function line by line, or its callers if it has no lines. */
const char *inquiry_site_command(struct inquiry *inquiry, const struct location_row *site);
