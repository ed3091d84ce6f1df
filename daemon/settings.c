#include "daemon/settings.h"

#include <ctype.h>
#include <grp.h>
#include <ini.h>
#include <pwd.h>

#include "config.h"
#include "lib/base/file.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"
#include "lib/control/request.h"

#define INSTALLED_PATH HOTLINE_SYSCONFDIR "/hotline/hotlined.conf"

static const struct settings defaults = {
        .group = "hotline",
        .limits = { .connections = 64,
                    .recordings = 8,
                    .frequency = 10000,
                    .probes = 4096,
                    .disk_bytes = UINT64_C(10) << 30 },
        .retention = { .age_s = UNLIMITED, .size_bytes = UNLIMITED },
        .always_on = { .size_bytes = SERIES_DEFAULT_BYTES,
                       .frequency = SERIES_DEFAULT_FREQUENCY,
                       .owner = "root" },
};

#define KEY(section_, name_, field)                                                                \
        .section = (section_), .name = (name_), .offset = offsetof(struct settings, field),        \
        .size = sizeof(defaults.field)

static const struct key {
        const char *section;
        const char *name;
        size_t offset;
        size_t size;
        const struct quantity *quantity; /* NULL for text */
        const char *zero;                /* the word for 0, where that is allowed */
        uint64_t lowest;
        uint64_t highest; /* or 0 */
} keys[] = {
        { KEY("access", "group", group) },
        { KEY("limits", "connections", limits.connections), .quantity = &quantity_count },
        { KEY("limits", "recordings", limits.recordings), .quantity = &quantity_count },
        { KEY("limits", "frequency", limits.frequency), .quantity = &quantity_rate },
        { KEY("limits", "probes", limits.probes), .quantity = &quantity_count },
        { KEY("limits", "disk", limits.disk_bytes), .quantity = &quantity_size },
        { KEY("retention", "age", retention.age_s), .quantity = &quantity_age },
        { KEY("retention", "size", retention.size_bytes), .quantity = &quantity_size },
        { KEY("always-on", "keep", always_on.keep_s), .quantity = &quantity_age, .zero = "off" },
        { KEY("always-on", "size", always_on.size_bytes), .quantity = &quantity_size,
          .lowest = SERIES_SMALLEST_BYTES },
        { KEY("always-on", "frequency", always_on.frequency), .quantity = &quantity_rate,
          .highest = HIGHEST_FREQUENCY },
        { KEY("always-on", "rotate", always_on.rotate_s), .quantity = &quantity_age,
          .zero = "auto" },
        { KEY("always-on", "owner", always_on.owner) },
};

struct parser {
        struct settings settings;
        char *rest;
        int line;
        int key_lines[ARRAY_SIZE(keys)]; /* where each was set, or 0 */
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

static int set_number(uint64_t *field, const struct key *key, const char *value, struct error *err)
{
        if (key->zero && strcasecmp(value, key->zero) == 0) {
                *field = 0;
                return 0;
        }

        if (quantity_parse(value, key->quantity, field) < 0)
                error_format(err, 0, "%s takes %s, and not '%s'", key->name,
                             key->quantity->description, value);
        else if (*field == 0)
                error_format(err, 0, "%s must be above zero", key->name);
        else if (*field < key->lowest)
                error_format(err, 0, "%s must be at least %s", key->name,
                             quantity_format_size(key->lowest).text);
        else if (key->highest && *field > key->highest)
                error_format(err, 0, "%s cannot be above %llu", key->name,
                             (unsigned long long)key->highest);
        else
                return 0;

        if (key->zero)
                return error_remedy(err, -EINVAL, "The default is: %s = %s", key->name, key->zero);
        if (!key->highest)
                return error_remedy(err, -EINVAL, "For no limit, write: %s = unlimited", key->name);
        return -EINVAL;
}

static int set_value(struct settings *settings, const struct key *key, const char *value,
                     struct error *err)
{
        void *field = (char *)settings + key->offset;
        if (key->quantity)
                return set_number(field, key, value, err);
        if (strlen(value) >= key->size)
                return error_set(err, -EINVAL, "the value of %s is too long", key->name);

        strncpy(field, value, key->size);
        return 0;
}

/* "always-on" may also be written "always_on" or "Always On". */
static bool is_section(const char *written, const char *section)
{
        for (; *section; written++, section++) {
                bool is_separator = *written == '_' || *written == ' ';
                if ((is_separator ? '-' : tolower((unsigned char)*written)) != *section)
                        return false;
        }
        return !*written;
}

static int set_key(struct parser *parser, const char *section, const char *name, const char *value,
                   struct error *err)
{
        const struct key *namesake = NULL;

        for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
                if (strcasecmp(keys[i].name, name) != 0)
                        continue;
                namesake = namesake ?: &keys[i];
                if (!is_section(section, keys[i].section))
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

/* inih's handler, which returns 0 for a failure. */
static int on_pair(void *context, const char *section, const char *name, const char *value)
{
        struct parser *parser = context;
        _cleanup_free_ char *own_section = strdup(section);
        _cleanup_free_ char *own_value = strdup(value);

        int r;
        if (own_section && own_value)
                r = set_key(parser, trim(own_section), name, unquote(own_value), &parser->failure);
        else
                r = error_no_memory(&parser->failure);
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

/* The line that set the field of struct settings at `offset`. */
static int line_of_field(const struct parser *parser, size_t offset)
{
        for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
                if (keys[i].offset == offset)
                        return parser->key_lines[i];
        return 0;
}

/* The default group need not exist. One that was asked for must. */
static void find_group(struct parser *parser)
{
        struct settings *settings = &parser->settings;
        const struct group *group = getgrnam(settings->group);
        uint64_t id = NO_GROUP;

        if (group) {
                id = group->gr_gid;
        } else if (parse_unsigned(settings->group, NO_GROUP - 1, &id) < 0 && settings->group[0] &&
                   !text_equal(settings->group, defaults.group)) {
                error_format(&parser->failure, 0, "there is no group '%s'", settings->group);
                parser->failed_line = line_of_field(parser, offsetof(struct settings, group));
        }
        settings->group_id = id;
}

static void find_owner(struct parser *parser)
{
        struct always_on_settings *settings = &parser->settings.always_on;
        uint64_t id = 0;
        if (text_equal(settings->owner, defaults.always_on.owner))
                return;

        bool is_number = parse_unsigned(settings->owner, UINT32_MAX - 1, &id) == 0;
        const struct passwd *user = is_number ? getpwuid(id) : getpwnam(settings->owner);
        if (!user && !is_number) {
                error_format(&parser->failure, 0, "there is no user '%s'", settings->owner);
                parser->failed_line =
                        line_of_field(parser, offsetof(struct settings, always_on.owner));
        }
        settings->owner_id = user ? user->pw_uid : id;
        settings->owner_group = user ? user->pw_gid : id;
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
        if (!parser.failed_line)
                find_owner(&parser);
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
                if (key->zero && *(const uint64_t *)field == 0)
                        fputs(key->zero, file);
                else if (key->quantity)
                        quantity_write(*(const uint64_t *)field, key->quantity, file);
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
