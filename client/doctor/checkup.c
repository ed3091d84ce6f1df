#include "client/doctor/checkup.h"

#include <stdarg.h>

void checkup_add(struct checkup *checkup, const char *name, enum verdict verdict,
                 const char *format, ...)
{
        char text[640];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        struct check check = { .name = name,
                               .verdict = verdict,
                               .finding = arena_strdup(&checkup->arena, text) };
        if (!check.finding || vector_push(&checkup->checks, check) < 0)
                checkup->is_incomplete = true;
}

void checkup_advise(struct checkup *checkup, const char *remedy)
{
        if (remedy[0] && !checkup->is_incomplete)
                vector_last(&checkup->checks)->remedy = arena_strdup(&checkup->arena, remedy);
}

bool checkup_has_failed(const struct checkup *checkup)
{
        vector_foreach(check, &checkup->checks)
                if (check->verdict == VERDICT_FAILED)
                        return true;
        return false;
}

void checkup_free(struct checkup *checkup)
{
        vector_free(&checkup->checks);
        arena_free(&checkup->arena);
}

const char *verdict_name(enum verdict verdict)
{
        static const char *const names[] = { [VERDICT_OK] = "ok",
                                             [VERDICT_LIMITED] = "limited",
                                             [VERDICT_SKIPPED] = "skipped",
                                             [VERDICT_FAILED] = "failed" };
        return names[verdict];
}
