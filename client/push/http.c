#include "client/push/http.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <dlfcn.h>

#include "client/cli/command.h"
#include "client/push/stop.h"
#include "config.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#define GRACE_NS (5 * NS_PER_S)

/* clang-format off */
#define FOR_EACH_FUNCTION(X) \
        X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_perform) X(easy_setopt) \
        X(easy_strerror) X(free) X(slist_append) X(slist_free_all) \
        X(url) X(url_cleanup) X(url_get) X(url_set)
/* clang-format on */

struct http {
#define DECLARE(name) __typeof__(curl_##name) *(name);
        FOR_EACH_FUNCTION(DECLARE)

        CURL *handle;
        uint64_t stop_asked_ns;
        char problem[CURL_ERROR_SIZE];
};

static int load(struct http *http, struct error *err)
{
        void *library = dlopen("libcurl.so.4", RTLD_NOW) ?: dlopen("libcurl-gnutls.so.4", RTLD_NOW);
        bool is_whole = library;

#define LOAD(name) is_whole = is_whole && (http->name = dlsym(library, "curl_" #name));
        FOR_EACH_FUNCTION(LOAD)

        if (is_whole)
                return 0;
        error_format(err, 0, "push needs libcurl.so.4, of version 7.66 or later");
        return error_remedy(err, -ENOENT, "Install the package libcurl4.");
}

static size_t keep_text(char *data, _unused_ size_t one, size_t size, void *context)
{
        struct http_reply *reply = context;
        size_t used = strlen(reply->text);

        snprintf(reply->text + used, sizeof(reply->text) - used, "%.*s", (int)size, data);
        return size;
}

/* After a stop, a request still has a few seconds to finish. If it is cut off, the server may have
 * accepted it all the same, and the next run would send it again. */
static int should_abort(void *context, _unused_ curl_off_t to_receive, _unused_ curl_off_t received,
                        _unused_ curl_off_t to_send, _unused_ curl_off_t sent)
{
        struct http *http = context;

        if (!http->stop_asked_ns && stop_is_asked())
                http->stop_asked_ns = now_ns();
        return http->stop_asked_ns && now_ns() - http->stop_asked_ns > GRACE_NS;
}

#define set(http, option, value) ((http)->easy_setopt((http)->handle, CURLOPT_##option, value))

int http_new(const char *ca_file, uint64_t timeout_ns, struct http **out, struct error *err)
{
        _cleanup_(http_freep) struct http *http = calloc(1, sizeof(*http));
        if (!http)
                return error_no_memory(err);
        if (ca_file && access(ca_file, R_OK) < 0)
                return error_errno(err, "cannot read %s", ca_file);

        int r = load(http, err);
        if (r < 0)
                return r;

        http->handle = http->easy_init();
        if (!http->handle || set(http, USERAGENT, "hotline/" HOTLINE_VERSION) ||
            set(http, NOSIGNAL, 1L) || set(http, SSL_VERIFYPEER, 1L) ||
            set(http, SSL_VERIFYHOST, 2L) || set(http, FOLLOWLOCATION, 0L) ||
            set(http, TIMEOUT_MS, (long)MAX(timeout_ns / NS_PER_MS, 1)) ||
            set(http, ERRORBUFFER, http->problem) || set(http, WRITEFUNCTION, keep_text) ||
            set(http, XFERINFOFUNCTION, should_abort) || set(http, XFERINFODATA, http) ||
            set(http, NOPROGRESS, 0L) || (ca_file && set(http, CAINFO, ca_file)))
                return error_set(err, -EIO, "libcurl cannot be set up");

        /* Not every TLS library has a folder of authorities to turn off. */
        if (ca_file)
                set(http, CAPATH, NULL);

        *out = take_pointer(http);
        return 0;
}

void http_free(struct http *http)
{
        if (http && http->handle)
                http->easy_cleanup(http->handle);
        free(http);
}

int http_check_address(const struct http *http, const char *text, char **out, struct error *err)
{
        if (strpbrk(text, "@?#")) {
                error_format(err, 0, "the address must have no user, password or query in it");
                return error_remedy(err, -EUSAGE,
                                    "Put credentials in a file, and name that with --credentials.");
        }

        CURLU *url = http->url();
        char *whole = NULL;
        bool is_http =
                strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0;
        bool is_valid = url && is_http && !http->url_set(url, CURLUPART_URL, text, 0) &&
                        !http->url_get(url, CURLUPART_URL, &whole, CURLU_NO_DEFAULT_PORT);
        char *address = is_valid ? strdup(whole) : NULL;

        http->free(whole);
        http->url_cleanup(url);
        if (!is_valid) {
                error_format(err, 0, "'%s' is not an http or https address", text);
                return error_remedy(err, -EUSAGE,
                                    "Give one such as https://pyroscope.example.com:4040.");
        }
        if (!address)
                return error_no_memory(err);

        for (size_t end = strlen(address); address[end - 1] == '/';)
                address[--end] = '\0';
        *out = address;
        return 0;
}

bool http_is_exposed(const char *address)
{
        const char *rest = text_after(address, "http://");
        if (!rest || text_after(rest, "[::1]"))
                return false;

        _cleanup_free_ char *host = strndup(rest, strcspn(rest, ":/"));
        struct in_addr number;
        return !host || !(text_equal(host, "localhost") ||
                          (inet_aton(host, &number) && inet_netof(number) == IN_LOOPBACKNET));
}

static void describe_answer(const struct http *http, struct http_reply *reply)
{
        const char *type = NULL, *location = NULL;
        curl_off_t seconds = 0;

        http->easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &reply->status);
        http->easy_getinfo(http->handle, CURLINFO_CONTENT_TYPE, &type);
        http->easy_getinfo(http->handle, CURLINFO_REDIRECT_URL, &location);
        http->easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &seconds);

        reply->is_web_page = type && strcasestr(type, "html") && reply->text[0];
        reply->retry_after_ns = seconds > 0 ? MIN(seconds, INT32_MAX) * NS_PER_S : 0;
        if (location)
                snprintf(reply->text, sizeof(reply->text), "a redirect to %.*s",
                         (int)strcspn(location, "?"), location);
}

int http_post(struct http *http, const char *url, const char *const headers[],
              const byte_vector *body, struct http_reply *reply)
{
        struct curl_slist *list = NULL, *longer = NULL;

        for (size_t i = 0; headers[i] && (longer = http->slist_append(list, headers[i])); i++)
                list = longer;

        *reply = (struct http_reply){ 0 };
        CURLcode code = CURLE_OUT_OF_MEMORY;
        if (longer && !set(http, URL, url) && !set(http, HTTPHEADER, list) &&
            !set(http, WRITEDATA, reply) &&
            !set(http, POSTFIELDSIZE_LARGE, (curl_off_t)body->count) &&
            !set(http, POSTFIELDS, body->items))
                code = http->easy_perform(http->handle);
        set(http, HTTPHEADER, NULL);
        http->slist_free_all(list);

        if (code == CURLE_OUT_OF_MEMORY)
                return -ENOMEM;
        if (code == CURLE_OK) {
                describe_answer(http, reply);
                return 0;
        }
        reply->is_untrusted =
                code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
        text_copy(reply->text, sizeof(reply->text),
                  http->problem[0] ? http->problem : http->easy_strerror(code));
        return 0;
}
