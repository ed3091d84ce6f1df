/* Numbers with a unit, as an administrator writes them: "1.5G", "30 days", "unlimited". */
#pragma once

#include "lib/base/cleanup.h"

#define UNLIMITED UINT64_MAX

struct unit {
        const char *spellings; /* each followed by a space; the first is the one that we write */
        uint64_t factor;
};

/* A kind of number, with its units from the largest down. */
struct quantity {
        const char *description;
        struct unit units[8];
};

/* In ones, hertz, bytes and seconds. */
extern const struct quantity quantity_count, quantity_rate, quantity_size, quantity_age;

/* Returns -EINVAL unless the whole text is one. */
int quantity_parse(const char *text, const struct quantity *quantity, uint64_t *out);

/* Writes the value in the largest unit of which it is a whole number. */
void quantity_write(uint64_t value, const struct quantity *quantity, FILE *file);

struct size_text {
        char text[32];
};

/* To four digits: "1.5G". The text lasts until the end of the statement. */
struct size_text quantity_format_size(uint64_t bytes);
