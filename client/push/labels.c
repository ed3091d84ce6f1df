#include "client/push/labels.h"

#include "client/cli/command.h"
#include "lib/base/text.h"

#define DIGITS "0123456789"
#define WORD "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" DIGITS

/* Pyroscope's defaults are 2,048 bytes, and 30 labels with its own and ours. */
enum {
        LONGEST_VALUE = 256,
        MOST_PAIRS = 16
};

int given_labels_set_service(struct given_labels *labels, const char *text, struct error *err)
{
        if (!text[0] || text[strspn(text, WORD "-./")] || strlen(text) > LONGEST_VALUE)
                return error_set(err, -EUSAGE,
                                 "--service takes letters, digits and any of _-./, and not '%s'",
                                 text);
        labels->service = text;
        return 0;
}

/* Pyroscope's `name` parameter has no escapes, so a value cannot hold its punctuation. */
static bool is_plain_value(const char *text)
{
        _cleanup_free_ char *printable = text_printable(text);
        return text[0] && strlen(text) <= LONGEST_VALUE && !strpbrk(text, ",{}") && printable &&
               text_equal(printable, text);
}

int given_labels_add(struct given_labels *labels, const char *pair, struct error *err)
{
        static const char *const taken[] = { "__",         "process=",      "unit=",
                                             "container=", "service_name=", "pyroscope_spy=",
                                             "profile_id=" };
        size_t length = strspn(pair, WORD);

        if (!length || length > LONGEST_VALUE || pair[length] != '=' || strchr(DIGITS, pair[0])) {
                error_format(err, 0, "--label takes KEY=VALUE, and not '%s'", pair);
                return error_remedy(
                        err, -EUSAGE,
                        "A key has letters, digits and _, and does not start with a digit.");
        }
        if (!is_plain_value(pair + length + 1)) {
                error_format(err, 0, "Pyroscope cannot take the value in --label '%s'", pair);
                return error_remedy(err, -EUSAGE,
                                    "Give 1 to %d bytes of text without commas or braces, and a "
                                    "--label for each label.",
                                    LONGEST_VALUE);
        }
        for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
                if (text_after(pair, taken[i]))
                        return error_set(err, -EUSAGE,
                                         "the label %.*s is not one that --label can set",
                                         (int)length, pair);

        if (text_after(pair, "host=")) {
                labels->host = pair + length + 1;
                return 0;
        }
        vector_foreach(known, &labels->pairs)
                if (strncmp(*known, pair, length + 1) == 0) {
                        *known = pair;
                        return 0;
                }
        if (labels->pairs.count == MOST_PAIRS)
                return error_set(err, -EUSAGE, "there can be at most %d labels", MOST_PAIRS);
        if (vector_push(&labels->pairs, pair) < 0)
                return error_no_memory(err);

        return 0;
}

/* A number, a UUID's part or a hash, perhaps after one letter as in run-u12. */
static bool is_serial(const char *word, const char *end)
{
        return word + 1 + strspn(word + 1, DIGITS "abcdef") >= end &&
               (end - word >= 4 || strchr(DIGITS, end[-1]));
}

/* systemd makes up a name for each login, each transient unit and each connection to a socket:
 * session-12.scope, run-u7.service, sshd@3-10.0.0.1:22-10.0.0.2:5000.service. */
static void drop_serial(char *unit)
{
        char *type = strrchr(unit, '.'), *instance = strchr(unit, '@'), *end = type;
        if (!type)
                return;

        if (instance && instance < type) {
                size_t digits = strspn(instance + 1, DIGITS);
                end = digits && instance[1 + digits] == '-' ? instance + 1 : type;
        } else if (text_equal(type, ".scope") || text_after(unit, "run-")) {
                for (char *dash;
                     (dash = memrchr(unit, '-', end - unit)) && is_serial(dash + 1, end);)
                        end = dash;
        }
        memmove(end, type, strlen(type) + 1);
}

static int label_thread(const struct session *session, const char *host, uint32_t id,
                        struct session_labels *out)
{
        const struct cgroup_row *cgroup = session_cgroup(session, id);
        const char *process = session_process(session, id)->name;
        const char *values[PPROF_LABEL_COUNT] = {
                [PPROF_HOST] = host ?: session_host(session, id),
                [PPROF_UNIT] = cgroup->unit,
                [PPROF_CONTAINER] = cgroup->container,
                [PPROF_PROCESS] = text_after(process, "kworker/") ? "kworker" : process,
        };

        for (int label = 0; label < PPROF_LABEL_COUNT; label++) {
                char value[LONGEST_VALUE + 1];
                uint32_t index;

                if (!values[label] || !values[label][0])
                        continue;
                text_copy(value, sizeof(value), values[label]);
                if (label == PPROF_UNIT)
                        drop_serial(value);
                if (interner_add_string(&out->texts, value, &index) < 0)
                        return -ENOMEM;
                out->of_thread.items[id].values[label] = interner_key(&out->texts, index);
        }
        return 0;
}

static char *spell_name(const struct given_labels *given, const char *host)
{
        char *name = host && is_plain_value(host) ? text_format("%s{host=%s", given->service, host)
                                                  : text_format("%s{", given->service);

        for (size_t i = 0; name && i < given->pairs.count; i++) {
                _cleanup_free_ char *shorter = name;
                name = text_format("%s%s%s", shorter, text_ends_with(shorter, "{") ? "" : ",",
                                   given->pairs.items[i]);
        }

        _cleanup_free_ char *open = name;
        return open ? text_format("%s}", open) : NULL;
}

int session_labels_build(const struct session *session, const struct given_labels *given,
                         struct session_labels *out)
{
        _cleanup_(interner_free) struct interner sets = { 0 };
        _cleanup_vector_ u32_vector first_of_set = { 0 };
        const char *only_host = NULL;

        if (vector_extend_to(&out->of_thread, session->threads.count) < 0 ||
            vector_extend_to(&out->first_alike, session->threads.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->threads.count; id++) {
                const struct pprof_labels *labels = &out->of_thread.items[id];
                uint32_t set = 0;

                int r = label_thread(session, given->host, id, out);
                if (r < 0)
                        return r;

                r = interner_add(&sets, labels, sizeof(*labels), &set);
                if (r < 0)
                        return r;

                if (r > 0 && vector_push(&first_of_set, id) < 0)
                        return -ENOMEM;
                out->first_alike.items[id] = first_of_set.items[set];

                /* A label in the name overrides those of the samples, so the host goes there only
                 * if every thread has the same. */
                only_host = id == 1 || only_host == labels->values[PPROF_HOST]
                                    ? labels->values[PPROF_HOST]
                                    : NULL;
        }

        out->name = spell_name(given, only_host);
        return out->name ? 0 : -ENOMEM;
}

void session_labels_free(struct session_labels *labels)
{
        free(labels->name);
        vector_free(&labels->of_thread);
        vector_free(&labels->first_alike);
        interner_free(&labels->texts);
}
