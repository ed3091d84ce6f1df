/* The findings of `hotline doctor`, one a check. Zero it to begin. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/vector.h"

enum verdict {
        VERDICT_OK,
        VERDICT_LIMITED,
        VERDICT_SKIPPED,
        VERDICT_FAILED
};

struct check {
        const char *name;
        enum verdict verdict;
        const char *finding;
        const char *remedy; /* or NULL */
};

struct checkup {
        VECTOR(struct check) checks;
        bool is_incomplete; /* memory ran out */
        struct arena arena;
};

/* `name` must outlive the checkup. */
void checkup_add(struct checkup *checkup, const char *name, enum verdict verdict,
                 const char *format, ...) _printf_(4, 5);

/* Gives the last check a remedy, unless that is empty. */
void checkup_advise(struct checkup *checkup, const char *remedy);

bool checkup_has_failed(const struct checkup *checkup);
void checkup_free(struct checkup *checkup);

/* As in JSON. */
const char *verdict_name(enum verdict verdict);
