/* What the administrator has set in hotlined.conf. A new key is a field here, a row of the table in
 * settings.c, and an entry in hotlined.conf(5). */
#pragma once

#include "lib/base/error.h"
#include "lib/base/quantity.h"

#define NO_GROUP ((gid_t)-1)

struct always_on_settings {
        uint64_t keep_s; /* 0 if it is off */
        uint64_t size_bytes;
        uint64_t frequency;
        uint64_t rotate_s; /* 0 for what suits `keep_s` */
        char owner[256];   /* as it was written */
        uid_t owner_id;
        gid_t owner_group;
};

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

        struct always_on_settings always_on;
};

/* HOTLINE_CONFIG, or where the file is installed. */
const char *settings_path(void);

/* Reads that file. Only the installed one may be missing. */
int settings_load(struct settings *out, struct error *err);

/* Writes every key, in a form that reads back as the same. */
void settings_write(const struct settings *settings, FILE *file);

/* Adds the remedy to the refusal at a limit, and returns `code`. */
int settings_refer_to_limit(const char *key, int code, struct error *err);
