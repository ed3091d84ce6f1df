/* What the administrator has set in hotlined.conf. A new key is a field here, a row of the table in
 * settings.c, and an entry in hotlined.conf(5). */
#pragma once

#include "lib/base/error.h"

#define UNLIMITED UINT64_MAX
#define NO_GROUP ((gid_t)-1)

struct settings {
        char group[256]; /* whose members may record the whole machine, as it was written */
        gid_t group_id;  /* or NO_GROUP */

        /* For each user but root. */
        struct {
                uint64_t connections;
                uint64_t recordings;
                uint64_t frequency;
                uint64_t probes;
                uint64_t disk_bytes;
        } limits;

        struct {
                uint64_t age_s;
                uint64_t size_bytes; /* for each user */
        } retention;
};

/* HOTLINE_CONFIG, or where the file is installed. */
const char *settings_path(void);

/* Reads that file. Only the installed one may be missing. */
int settings_load(struct settings *out, struct error *err);

/* Writes every key, in a form that reads back as the same. */
void settings_write(const struct settings *settings, FILE *file);

/* Adds the remedy to the refusal at a limit, and returns `code`. */
int settings_refer_to_limit(const char *key, int code, struct error *err);

/* As it could be set: "1.5G". It lasts until the end of the statement. */
struct size_text {
        char text[32];
} settings_format_size(uint64_t bytes);
