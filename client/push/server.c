#include "client/push/server.h"

#include <inttypes.h>
#include <jansson.h>
#include <sys/random.h>

#include "client/cli/command.h"
#include "client/push/stop.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define FIRST_PAUSE_NS (500 * NS_PER_MS)
#define LONGEST_PAUSE_NS (60 * NS_PER_S)
#define LONGEST_RETRY_AFTER_NS (3600 * NS_PER_S)
#define REMINDER_NS (600 * NS_PER_S)

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

/* The answers that are not about one profile. */
enum {
        TRY_LATER = DELIVERY_REFUSED + 1,
        REFUSES_ALL
};

int server_open(struct server *server, const struct server_options *options, struct error *err)
{
        const char *tenant = options->tenant;

        server->options = *options;
        if (tenant && (!tenant[0] || tenant[strspn(tenant, ALPHANUMERIC "!-_.*'()")]))
                return error_set(err, -EUSAGE,
                                 "--tenant takes letters, digits and any of !-_.*'(), and not '%s'",
                                 tenant);

        int r = http_new(options->ca_file, options->timeout_ns, &server->http, err);
        if (r < 0)
                return r;

        r = http_check_address(server->http, options->address, &server->address, err);
        if (r < 0)
                return r;

        if (options->credentials_path) {
                r = credentials_read(options->credentials_path, &server->credentials, err);
                if (r < 0)
                        return r;
        }

        if (text_ends_with(server->address, "/ingest") &&
            !text_ends_with(server->address, "://ingest"))
                *strrchr(server->address, '/') = '\0';
        if (options->credentials_path && http_is_exposed(server->address))
                fprintf(stderr,
                        "hotline: %s is not https, so the credentials travel in the clear\n",
                        server->address);
        return 0;
}

void server_close(struct server *server)
{
        free(server->address);
        credentials_free(&server->credentials);
        http_free(server->http);
}

static char *spell_url(const struct server *server, const struct upload *upload)
{
        _cleanup_free_ char *name = calloc(3 * strlen(upload->name) + 1, 1);
        if (!name)
                return NULL;

        char *end = name;
        for (const char *at = upload->name; *at; at++)
                end += sprintf(end, strchr(ALPHANUMERIC "-._", *at) ? "%c" : "%%%02X",
                               (uint8_t)*at);
        return text_format("%s/ingest?name=%s&from=%" PRIu64 "&until=%" PRIu64
                           "&format=pprof&spyName=hotline",
                           server->address, name, upload->from_ns / NS_PER_S,
                           (upload->until_ns + NS_PER_S - 1) / NS_PER_S);
}

static int post(struct server *server, const struct upload *upload, struct http_reply *reply)
{
        const char *authorization = server->credentials.authorization,
                   *tenant = server->options.tenant;
        _cleanup_free_ char *url = spell_url(server, upload);

        /* libcurl leaves out a header that has no value. */
        _cleanup_free_ char *who = text_format("Authorization: %s", authorization ?: "");
        _cleanup_free_ char *whose = text_format("X-Scope-OrgID: %s", tenant ?: "");
        const char *headers[] = { "Content-Type: application/octet-stream", "Expect:", who, whose,
                                  NULL };
        if (!url || !who || !whose)
                return -ENOMEM;

        return http_post(server->http, url, headers, &upload->body, reply);
}

/* Pyroscope answers 422 to whatever fails behind /ingest, be it a bad profile, its rate limit or an
 * ingester that is down. Only the words tell them apart. */
static int judge_unprocessable(const char *text)
{
        if (strstr(text, "max_profile_size_byte") ||
            strstr(text, "max_profile_stacktrace_samples") ||
            strstr(text, "exceeds maximum allowed size"))
                return DELIVERY_TOO_LARGE;
        if (strstr(text, "unauthenticated:"))
                return REFUSES_ALL;
        if (strstr(text, "invalid_argument") || !strstr(text, "pushing IngestInput"))
                return DELIVERY_REFUSED;
        return TRY_LATER;
}

static int judge(const struct http_reply *reply)
{
        switch (reply->status) {
        case 0:
                return reply->is_untrusted ? REFUSES_ALL : TRY_LATER;
        case 200 ... 299: /* A page means a login form, or Grafana in Pyroscope's place. */
                return reply->is_web_page ? REFUSES_ALL : DELIVERY_ACCEPTED;
        case 400:
        case 422:
                return judge_unprocessable(reply->text);
        case 413:
                return DELIVERY_TOO_LARGE;
        case 408:
        case 429:
        case 499 ... 599:
                return TRY_LATER;
        default:
                return REFUSES_ALL;
        }
}

/* Leaves one line, which for Pyroscope's JSON is its message. */
static void extract_words(const struct server *server, struct http_reply *reply)
{
        json_t *object = json_loads(reply->text, 0, NULL);
        const char *message = json_string_value(json_object_get(object, "message"));
        char *end = reply->text;

        if (message)
                text_copy(reply->text, sizeof(reply->text), message);
        json_decref(object);
        credentials_hide(&server->credentials, reply->text);

        for (char *rest = reply->text, *word; (word = strsep(&rest, " \t\r\n"));) {
                size_t length = strlen(word);
                if (length && end > reply->text)
                        *end++ = ' ';
                end = (char *)memmove(end, word, length) + length;
        }
        *end = '\0';
}

static void describe(const struct server *server, struct http_reply *reply, struct error *err)
{
        extract_words(server, reply);
        if (!reply->status)
                error_format(err, 0, "no answer from %s: %s", server->address, reply->text);
        else if (reply->status / 100 == 2)
                error_format(err, 0, "%s answered with a web page, which Pyroscope would not",
                             server->address);
        else
                error_format(err, 0, "%s answered %ld%s%s", server->address, reply->status,
                             reply->text[0] ? ": " : "", reply->text);

        if (reply->is_untrusted)
                error_format_remedy(
                        err, "For a private authority, name its certificate with --ca-file.");
        else if (reply->status == 401 || reply->status == 403)
                error_format_remedy(err, "Check --credentials and --tenant.");
        else if (reply->status / 100 == 3)
                error_format_remedy(
                        err, "Redirects are not followed. Give the final address with --to.");
        else if (reply->status / 100 == 2 || reply->status == 404 || reply->status == 405)
                error_format_remedy(err, "Check that --to is the address of Pyroscope itself.");
        else if (strstr(reply->text, "ingestion window"))
                error_format_remedy(err, "Pyroscope takes only the last hour, unless its "
                                         "-validation.reject-older-than is raised.");
}

/* A random time from half the pause to all of it, so that many machines do not retry together. */
static uint64_t jitter(uint64_t pause_ns)
{
        uint64_t noise;
        if (getrandom(&noise, sizeof(noise), GRND_NONBLOCK) < 0)
                noise = now_ns();
        return pause_ns - noise % (pause_ns / 2);
}

/* The credentials may have been renewed. If their file is half written, or is a pipe, the old ones
 * stay. */
static void reread_credentials(struct server *server)
{
        const char *path = server->options.credentials_path;
        struct error ignored = { 0 };
        struct stat status;

        if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
                return;

        int r = credentials_read(path, &server->credentials, &ignored);
        log_ignored(r, &ignored, "reading the credentials again");
}

int server_deliver(struct server *server, const struct upload *upload, struct error *err)
{
        uint64_t began_ns = now_ns(), told_ns = 0, retry_ns = server->options.retry_ns;
        long told_status = -1;

        for (uint64_t pause_ns = FIRST_PAUSE_NS;; pause_ns = MIN(2 * pause_ns, LONGEST_PAUSE_NS)) {
                struct http_reply reply;
                if (post(server, upload, &reply) < 0)
                        return error_no_memory(err);

                int verdict = judge(&reply);
                if (verdict == DELIVERY_ACCEPTED && told_ns)
                        fprintf(stderr, "hotline: %s takes profiles again\n", server->address);
                if (verdict != DELIVERY_ACCEPTED)
                        describe(server, &reply, err);
                if (verdict < TRY_LATER)
                        return verdict;
                if (stop_is_asked())
                        return -EINTR;
                if (verdict == REFUSES_ALL && retry_ns != RETRY_FOR_EVER)
                        return -EPERM;

                uint64_t wait_ns =
                        MIN(reply.retry_after_ns, LONGEST_RETRY_AFTER_NS) + jitter(pause_ns);
                if (now_ns() - began_ns + wait_ns > retry_ns)
                        return error_remedy(err, -ETIMEDOUT,
                                            "The same command goes on from here. With --retry it "
                                            "waits longer.");

                if (reply.status != told_status || now_ns() - told_ns > REMINDER_NS) {
                        struct error notice;
                        error_format(&notice, 0, "will try again: %s", err->message);
                        error_format_remedy(&notice, "%s", err->remedy);
                        error_print(&notice, 0);
                        told_status = reply.status;
                        told_ns = now_ns();
                }
                if (!stop_sleep(wait_ns))
                        return -EINTR;
                if (verdict == REFUSES_ALL)
                        reread_credentials(server);
        }
}
