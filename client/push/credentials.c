#include "client/push/credentials.h"

#include <assert.h>
#include <strings.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

enum {
        LONGEST_FILE = 16 << 10
};

static char *trim(char *text)
{
        text += strspn(text, " \t");
        for (size_t end = strlen(text); end && strchr(" \t", text[end - 1]);)
                text[--end] = '\0';
        return text;
}

static char *unquote(char *text)
{
        size_t length = strlen(text);
        if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
                return text;

        text[length - 1] = '\0';
        return text + 1;
}

static char *after_word(char *text, const char *word)
{
        return strncasecmp(text, word, strlen(word)) == 0 ? trim(text + strlen(word)) : NULL;
}

static char *base64(const char *text)
{
        static const char digits[] =
                "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
        size_t size = strlen(text), used = 0;
        char *out = calloc(size / 3 * 4 + 5, 1);

        for (size_t i = 0; out && i < size; i += 3) {
                uint32_t bits = 0;
                for (size_t k = 0; k < 3; k++)
                        bits = bits << 8 | (i + k < size ? (uint8_t)text[i + k] : 0);
                for (size_t k = 0; k < 4; k++)
                        out[used++] =
                                (char)(i + k <= size ? digits[bits >> (18 - 6 * k) & 63] : '=');
        }
        return out;
}

/* An equals sign can only pad a token. Anywhere else, the line is an assignment. */
static bool is_token(const char *text)
{
        const char *end = text;

        while ((uint8_t)*end > ' ' && (uint8_t)*end < 0x7f && !strchr("=\"'", *end))
                end++;
        return end > text && !end[strspn(end, "=")];
}

static int parse_line(char *line, struct credentials *out)
{
        for (const char *at = line; *at; at++)
                if ((uint8_t)*at < ' ' && *at != '\t')
                        return -EINVAL;

        line = unquote(line);
        line = after_word(line, "Authorization:") ?: line;

        char *basic = after_word(line, "Basic "), *bearer = after_word(line, "Bearer ");
        char *colon = basic || bearer ? NULL : strchr(line, ':');
        if (colon) {
                *colon = '\0';
                const char *user = trim(line), *password = trim(colon + 1);
                _cleanup_free_ char *pair = text_format("%s:%s", user, password);
                _cleanup_free_ char *encoded = pair ? base64(pair) : NULL;

                out->secret = strdup(password[0] ? password : user);
                out->authorization = encoded ? text_format("Basic %s", encoded) : NULL;
        } else {
                const char *token = unquote(basic ?: bearer ?: line);
                if (!is_token(token))
                        return -EINVAL;
                out->secret = strdup(token);
                out->authorization = text_format("%s %s", basic ? "Basic" : "Bearer", token);
        }
        if (!out->secret || !out->authorization)
                return -ENOMEM;

        return out->secret[0] ? 0 : -EINVAL;
}

static int refuse(const char *path, const char *problem, struct error *err)
{
        error_format(err, 0, "%s %s", path, problem);
        return error_remedy(err, -EINVAL, "Give it one line: user:password, or a bearer token.");
}

int credentials_read(const char *path, struct credentials *credentials, struct error *err)
{
        _cleanup_(credentials_free) struct credentials fresh = { 0 };
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        _cleanup_free_ char *text = NULL;
        char *found = NULL;
        size_t size = 0;

        /* The path is not quoted, since the user may have given the secret itself in its place. */
        if (fd < 0 && errno == ENOENT) {
                error_format(err, 0, "the file that --credentials names does not exist");
                return error_remedy(
                        err, -ENOENT,
                        "It takes the path of a file, and not the credentials themselves.");
        }
        if (fd < 0)
                return error_errno(err, "cannot read %s", path);

        int r = file_read_fd(fd, LONGEST_FILE, &text, &size);
        if (r < 0)
                return error_system(err, r, "cannot read %s", path);
        if (strlen(text) != size)
                return refuse(path, "is not text in UTF-8", err);

        for (char *rest = after_word(text, "\xef\xbb\xbf") ?: text, *line;
             (line = strsep(&rest, "\r\n"));) {
                line = trim(line);
                if (!line[0] || line[0] == '#')
                        continue;
                if (found)
                        return refuse(path, "has more than one line", err);
                found = line;
        }
        if (!found)
                return refuse(path, "has no credentials in it", err);

        r = parse_line(found, &fresh);
        if (r == -ENOMEM)
                return error_no_memory(err);
        if (r < 0)
                return refuse(path, "holds neither a password nor a token", err);

        credentials_free(credentials);
        *credentials = (struct credentials){ take_pointer(fresh.authorization),
                                             take_pointer(fresh.secret) };
        return 0;
}

void credentials_free(struct credentials *credentials)
{
        free(take_pointer(credentials->authorization));
        free(take_pointer(credentials->secret));
}

static void hide(char *text, const char *secret)
{
        assert(secret[0]);

        for (size_t length = strlen(secret); (text = strstr(text, secret)); text += length)
                memset(text, '*', length);
}

void credentials_hide(const struct credentials *credentials, char *text)
{
        if (!credentials->authorization)
                return;
        hide(text, strchr(credentials->authorization, ' ') + 1);
        hide(text, credentials->secret);
}
