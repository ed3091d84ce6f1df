#include "daemon/settings.h"

#include <ctype.h>
#include <grp.h>
#include <ini.h>
#include <inttypes.h>

#include "config.h"
#include "lib/base/file.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"

#define INSTALLED_PATH HOTLINE_SYSCONFDIR "/hotline/hotlined.conf"
#define KIB UINT64_C(1024)
#define DAY UINT64_C(86400)

struct unit {
        const char *spellings; /* each followed by a space; the first is the one that we write */
        uint64_t factor;
};

/* A kind of number, with its units from the largest down. */
struct quantity {
        const char *description;
        struct unit units[8];
};

static const struct quantity count = { "a whole number", { { " ", 1 } } };
static const struct quantity rate = { "a rate, such as 5000 or 5 kHz",
                                      { { "kHz k ", 1000 }, { "Hz  ", 1 } } };
static const struct quantity size = { "a size with its unit, such as 500M or 1.5G",
                                      { { "T TB TiB ", KIB << 30 },
                                        { "G GB GiB ", KIB << 20 },
                                        { "M MB MiB ", KIB << 10 },
                                        { "K KB KiB ", KIB },
                                        { "B byte bytes ", 1 } } };

/* There is no "m": to take months for minutes would remove everything. */
static const struct quantity age = { "a time with its unit, such as 12 hours or 30 days",
                                     { { "y year years ", 365 * DAY },
                                       { "w week weeks ", 7 * DAY },
                                       { "d day days ", DAY },
                                       { "h hr hrs hour hours ", 3600 },
                                       { "min mins minute minutes ", 60 },
                                       { "s sec secs second seconds ", 1 } } };

static const struct settings defaults = {
        .group = "hotline",
        .limits = { .connections = 64,
                    .recordings = 8,
                    .frequency = 10000,
                    .probes = 4096,
                    .disk_bytes = 10 * KIB << 20 },
        .retention = { UNLIMITED, UNLIMITED },
};

#define FIELD(name) offsetof(struct settings, name), sizeof(defaults.name)

static const struct key {
        const char *section;
        const char *name;
        size_t offset;
        size_t size;
        const struct quantity *quantity; /* NULL for text */

} keys[] = {
        { "access", "group", FIELD(group) },
        { "limits", "connections", FIELD(limits.connections), &count },
        { "limits", "recordings", FIELD(limits.recordings), &count },
        { "limits", "frequency", FIELD(limits.frequency), &rate },
        { "limits", "probes", FIELD(limits.probes), &count },
        { "limits", "disk", FIELD(limits.disk_bytes), &size },
        { "retention", "age", FIELD(retention.age_s), &age },
        { "retention", "size", FIELD(retention.size_bytes), &size },
};

struct parser {
        struct settings settings;
        char *rest;
        int line;
        int key_lines[ARRAY_SIZE(keys)];
        int failed_line;
        struct error failure;
};

static char *trim(char *text)
{
        size_t length = strlen(text);

        while (length > 0 && isspace((unsigned char)text[length - 1]))
                text[--length] = '\0';
        return text + strspn(text, " \t");
}

static char *unquote(char *text)
{
        size_t length = strlen(text);
        if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
                return text;

        text[length - 1] = '\0';
        return trim(text + 1);
}

static bool is_spelled(const char *word, const char *spellings)
{
        for (const char *end; (end = strchr(spellings, ' ')); spellings = end + 1)
                if (strlen(word) == (size_t)(end - spellings) &&
                    strncasecmp(word, spellings, end - spellings) == 0)
                        return true;
        return false;
}

static int parse_quantity(const char *text, const struct quantity *quantity, uint64_t *out)
{
        if (is_spelled(text, "unlimited infinity ")) {
                *out = UNLIMITED;
                return 0;
        }

        /* 10.000 is ten to some and ten thousand to others. */
        size_t whole = strspn(text, "0123456789");
        size_t decimals = text[whole] == '.' ? strspn(text + whole + 1, "0123456789") : 0;
        const char *suffix = text + whole + (decimals ? decimals + 1 : 0);
        if (whole == 0 || decimals > 2)
                return -EINVAL;

        for (const struct unit *unit = quantity->units; unit->spellings; unit++) {
                if (!is_spelled(suffix + strspn(suffix, " \t"), unit->spellings))
                        continue;

                double value = strtod(text, NULL) * (double)unit->factor;
                if (value >= 0x1p62 || (unit->factor == 1 && value != (double)(uint64_t)value))
                        return -EINVAL;
                *out = (uint64_t)(value + 0.5);
                return 0;
        }
        return -EINVAL;
}

/* In the largest unit that it is a whole number of. */
static void write_quantity(uint64_t value, const struct quantity *quantity, FILE *file)
{
        const struct unit *unit = quantity->units;

        while (value % unit->factor != 0)
                unit++;
        if (value == UNLIMITED)
                fputs("unlimited", file);
        else
                fprintf(file, "%" PRIu64 "%.*s", value / unit->factor,
                        (int)strcspn(unit->spellings, " "), unit->spellings);
}

struct size_text settings_format_size(uint64_t bytes)
{
        const struct unit *unit = size.units;
        struct size_text out;

        while (unit->factor > MAX(bytes, 1))
                unit++;
        snprintf(out.text, sizeof(out.text), "%.4g%c", (double)bytes / (double)unit->factor,
                 unit->spellings[0]);
        return out;
}

static int set_value(struct settings *settings, const struct key *key, const char *value,
                     struct error *err)
{
        void *field = (char *)settings + key->offset;

        if (!key->quantity) {
                text_copy(field, key->size, value);
                return strlen(value) < key->size
                               ? 0
                               : error_set(err, -EINVAL, "the value of %s is too long", key->name);
        }
        if (parse_quantity(value, key->quantity, field) < 0)
                error_format(err, 0, "%s takes %s, and not '%s'", key->name,
                             key->quantity->description, value);
        else if (*(uint64_t *)field == 0)
                error_format(err, 0, "%s must be above zero", key->name);
        else
                return 0;
        return error_remedy(err, -EINVAL, "For no limit, write: %s = unlimited", key->name);
}

static int set_key(struct parser *parser, const char *section, const char *name, const char *value,
                   struct error *err)
{
        const struct key *namesake = NULL;

        for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
                if (strcasecmp(keys[i].name, name) != 0)
                        continue;
                namesake = &keys[i];
                if (strcasecmp(keys[i].section, section) != 0)
                        continue;

                if (parser->key_lines[i])
                        return error_set(err, -EINVAL, "%s was already set on line %d",
                                         keys[i].name, parser->key_lines[i]);
                parser->key_lines[i] = parser->line;
                return set_value(&parser->settings, &keys[i], value, err);
        }

        if (namesake)
                return error_set(err, -EINVAL, "%s belongs under [%s]", namesake->name,
                                 namesake->section);
        error_format(err, 0, "there is no setting '%s'", name);
        return error_remedy(err, -EINVAL, "`man hotlined.conf` lists the settings.");
}

static int on_pair(void *context, const char *section, const char *name, const char *value)
{
        struct parser *parser = context;
        _cleanup_free_ char *own_section = strdup(section);
        _cleanup_free_ char *own_value = strdup(value);

        int r = own_section && own_value ? set_key(parser, trim(own_section), name,
                                                   unquote(own_value), &parser->failure)
                                         : error_no_memory(&parser->failure);
        if (r < 0)
                parser->failed_line = parser->line;
        return r == 0;
}

/* Gives inih a line without its comment or its indent, which inih would take for the continuation
 * of a value. It also counts the lines, which inih does not tell a handler. */
static char *next_line(char *out, int capacity, void *context)
{
        struct parser *parser = context;
        char *line = parser->failed_line ? NULL : strsep(&parser->rest, "\n");
        if (!line)
                return NULL;

        parser->line++;
        line[strcspn(line, "#;")] = '\0';
        line = trim(line);
        if (strlen(line) < (size_t)capacity)
                return strncpy(out, line, capacity);

        error_format(&parser->failure, 0, "the line is too long");
        parser->failed_line = parser->line;
        return NULL;
}

/* Leaves out a BOM, makes every kind of line ending a newline, and makes plain the no-break spaces
 * that come with text from a web page. */
static void normalise(char *text)
{
        const char *in = text_after(text, "\xef\xbb\xbf") ?: text, *rest;

        while (*in) {
                if ((rest = text_after(in, "\r\n") ?: text_after(in, "\r")))
                        *text++ = '\n';
                else if ((rest = text_after(in, "\xc2\xa0")))
                        *text++ = ' ';
                else
                        *text++ = *in;
                in = rest ?: in + 1;
        }
        *text = '\0';
}

/* The default group need not exist. One that was asked for must. */
static void find_group(struct parser *parser)
{
        struct settings *settings = &parser->settings;
        const struct group *group = getgrnam(settings->group);
        uint64_t id = NO_GROUP;

        if (group)
                id = group->gr_gid;
        else if (parse_unsigned(settings->group, NO_GROUP - 1, &id) < 0 && settings->group[0] &&
                 !text_equal(settings->group, defaults.group)) {
                error_format(&parser->failure, 0, "there is no group '%s'", settings->group);
                parser->failed_line = parser->key_lines[0];
        }
        settings->group_id = id;
}

const char *settings_path(void)
{
        const char *path = getenv("HOTLINE_CONFIG");
        return path && path[0] ? path : INSTALLED_PATH;
}

int settings_load(struct settings *out, struct error *err)
{
        const char *path = settings_path();
        _cleanup_free_ char *text = NULL;
        size_t length = 0;

        int r = file_read(&text, &length, "%s", path);
        if (r < 0 && !(r == -ENOENT && text_equal(path, INSTALLED_PATH)))
                return error_system(err, r, "cannot read %s", path);
        if (text && strlen(text) != length) {
                error_format(err, 0, "%s is not plain text", path);
                return error_remedy(err, -EINVAL, "Save it as UTF-8.");
        }

        struct parser parser = { .settings = defaults, .rest = text };
        if (text)
                normalise(text);

        int line = ini_parse_stream(next_line, &parser, on_pair, &parser);
        if (line < 0)
                return error_no_memory(err);
        if (line > 0 && line != parser.failed_line)
                return error_set(err, -EINVAL, "%s:%d: expected [section] or key = value", path,
                                 line);
        if (!parser.failed_line)
                find_group(&parser);
        if (parser.failed_line) {
                error_format(err, 0, "%s:%d: %s", path, parser.failed_line, parser.failure.message);
                return error_remedy(err, -EINVAL, "%s", parser.failure.remedy);
        }

        *out = parser.settings;
        return 0;
}

void settings_write(const struct settings *settings, FILE *file)
{
        for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
                const void *field = (const char *)settings + key->offset;

                if (key == keys || !text_equal(key->section, key[-1].section))
                        fprintf(file, "%s[%s]\n", key == keys ? "" : "\n", key->section);
                fprintf(file, "%s = ", key->name);
                if (key->quantity)
                        write_quantity(*(const uint64_t *)field, key->quantity, file);
                else
                        fputs(field, file);
                fputc('\n', file);
        }
}

int settings_refer_to_limit(const char *key, int code, struct error *err)
{
        return error_remedy(err, code, "An administrator can raise `%s` in %s.", key,
                            settings_path());
}
