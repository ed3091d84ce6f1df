#include "client/push/push_cursor.h"

#include <assert.h>
#include <inttypes.h>
#include <sys/file.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/output/output_file.h"
#include "lib/base/file.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"

#define FIRST_LINE "hotline push cursor 1\n"
#define LAST_LINE "end\n"

int push_cursor_default_folder(char **out, struct error *err)
{
        const char *service = getenv("STATE_DIRECTORY"), *state = getenv("XDG_STATE_HOME"),
                   *home = getenv("HOME");

        if (service && service[0] == '/')
                *out = strndup(service, strcspn(service, ":"));
        else if (state && state[0] == '/')
                *out = text_format("%s/hotline", state);
        else if (home && home[0] == '/')
                *out = text_format("%s/.local/state/hotline", home);
        else {
                error_format(err, 0, "there is no HOME in which to note what has been sent");
                return error_remedy(err, -ENOENT, "Name a folder with --state.");
        }
        return *out ? 0 : error_no_memory(err);
}

/* Consumes a line of `word` and then `count` numbers. The first is a part's, and has 32 bits. */
static bool take_line(char **text, const char *word, uint64_t numbers[], size_t count)
{
        char *end = text_after(*text, word) ? strchr(*text, '\n') : NULL;
        if (!end)
                return false;

        char *rest = *text + strlen(word);
        *end = '\0';
        for (size_t i = 0; i < count; i++)
                if (!rest || parse_unsigned(strsep(&rest, " "), i ? UINT64_MAX : UINT32_MAX,
                                            &numbers[i]) < 0)
                        return false;
        *text = end + 1;
        return true;
}

static int parse(struct push_cursor *cursor, char *text)
{
        uint64_t numbers[3];
        if (!text_after(text, FIRST_LINE))
                return -EINVAL;

        text += strlen(FIRST_LINE);
        if (!take_line(&text, "reached ", numbers, 2))
                return -EINVAL;
        cursor->newest_part = numbers[0];
        cursor->reached_ns = numbers[1];

        while (take_line(&text, "sent ", numbers, 3)) {
                struct sent_rows rows = { .part = numbers[0],
                                          .first = numbers[1],
                                          .end = numbers[2] };

                int r = push_cursor_add(cursor, rows);
                if (r < 0)
                        return r;
        }
        return text_equal(text, LAST_LINE) ? 0 : -EINVAL;
}

static int open_lock(struct push_cursor *cursor, const char *folder, const char *path)
{
        int r = file_make_folders(folder, 0700);
        if (r < 0)
                return r;

        cursor->lock = fopen(path, "ae");
        return cursor->lock ? 0 : negative_errno();
}

static int take_lock(struct push_cursor *cursor, const char *folder, struct error *err)
{
        _cleanup_free_ char *path = text_format("%s.lock", cursor->path);
        if (!path)
                return error_no_memory(err);

        int r = open_lock(cursor, folder, path);
        if (r < 0) {
                error_format(err, r, "cannot note what has been sent in %s", folder);
                return error_remedy(err, r, "Name another folder with --state.");
        }

        if (flock(fileno(cursor->lock), LOCK_EX | LOCK_NB) == 0)
                return 0;
        if (errno != EWOULDBLOCK)
                return error_errno(err, "cannot lock %s", path);

        return error_set(err, -EBUSY,
                         "another hotline push is sending the same to this server, and holds %s",
                         path);
}

int push_cursor_open(struct push_cursor *cursor, const char *folder, const char *key, bool is_fresh,
                     struct error *err)
{
        _cleanup_free_ char *text = NULL;

        assert(!cursor->path);

        cursor->path =
                text_format("%s/push-%016" PRIx64, folder, (uint64_t)XXH3_64bits(key, strlen(key)));
        if (!cursor->path)
                return error_no_memory(err);

        int r = take_lock(cursor, folder, err);
        if (r < 0)
                return r;

        if (is_fresh)
                return 0;

        r = file_read(&text, /* size= */ NULL, "%s", cursor->path);
        if (r == -ENOENT)
                return 0;
        if (r < 0)
                return error_system(err, r, "cannot read %s", cursor->path);

        r = parse(cursor, text);
        if (r != -EINVAL)
                return r;
        error_format(err, 0, "%s is damaged, so it is not known what has been sent", cursor->path);
        return error_remedy(err, r,
                            "Remove it to start afresh, with --since to keep the repeats few.");
}

void push_cursor_close(struct push_cursor *cursor)
{
        fclosep(&cursor->lock);
        free(cursor->path);
        vector_free(&cursor->sent);
        *cursor = (struct push_cursor){ 0 };
}

int push_cursor_save(const struct push_cursor *cursor, struct error *err)
{
        _cleanup_(output_file_close) struct output_file output = { 0 };

        assert(cursor->lock);

        int r = output_file_open(&output, cursor->path, err);
        if (r < 0)
                return r;

        fprintf(output.stream, FIRST_LINE "reached %u %" PRIu64 "\n", cursor->newest_part,
                cursor->reached_ns);
        vector_foreach(rows, &cursor->sent)
                fprintf(output.stream, "sent %u %" PRIu64 " %" PRIu64 "\n", rows->part, rows->first,
                        rows->end);
        fputs(LAST_LINE, output.stream);
        return output_file_commit(&output, err);
}

static int compare_rows(const void *left, const void *right)
{
        const struct sent_rows *a = left, *b = right;
        return COMPARE(a->part, b->part) ?: COMPARE(a->first, b->first);
}

int push_cursor_add(struct push_cursor *cursor, struct sent_rows rows)
{
        size_t kept = 0;
        if (vector_push(&cursor->sent, rows) < 0)
                return -ENOMEM;

        vector_sort(&cursor->sent, compare_rows);
        vector_foreach(run, &cursor->sent) {
                struct sent_rows *last = kept ? &cursor->sent.items[kept - 1] : NULL;

                if (last && last->part == run->part && last->end >= run->first)
                        last->end = MAX(last->end, run->end);
                else
                        cursor->sent.items[kept++] = *run;
        }
        cursor->sent.count = kept;
        return 0;
}

void push_cursor_forget_before(struct push_cursor *cursor, uint32_t part)
{
        size_t kept = 0;

        vector_foreach(run, &cursor->sent)
                if (run->part >= part)
                        cursor->sent.items[kept++] = *run;
        cursor->sent.count = kept;
}

bool push_cursor_find_unsent(const struct push_cursor *cursor, uint32_t part, uint64_t *first,
                             uint64_t *end)
{
        vector_foreach(run, &cursor->sent) {
                if (run->part == part && run->first <= *first)
                        *first = MAX(*first, run->end);
                else if (run->part == part)
                        *end = MIN(*end, run->first);
        }
        return *first < *end;
}
