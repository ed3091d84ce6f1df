#include "worker/names/perf_map.h"

#include <ctype.h>

#include "lib/base/text.h"
#include "worker/names/demangle.h"
#include "worker/names/names_reply.h"

/* An address that was asked for, and the name of the last entry so far that covers it. */
struct query {
        uint64_t address;
        size_t position; /* in the request */
        struct cursor name;
};

typedef VECTOR(struct query) query_vector;

static int compare_addresses(const void *a, const void *b)
{
        return COMPARE(((const struct query *)a)->address, ((const struct query *)b)->address);
}

static int compare_positions(const void *a, const void *b)
{
        return COMPARE(((const struct query *)a)->position, ((const struct query *)b)->position);
}

static void skip_blanks(struct cursor *line)
{
        while (cursor_has_more(line) && isblank(*line->position))
                cursor_take(line, 1);
}

/* Takes a number and the blanks after it, which must be there. */
static uint64_t take_hexadecimal(struct cursor *line)
{
        uint64_t value = 0;
        size_t digits = 0;

        if (line->remaining >= 2 && line->position[0] == '0' && tolower(line->position[1]) == 'x')
                cursor_take(line, 2);
        for (; cursor_has_more(line) && isxdigit(*line->position); digits++) {
                int digit = tolower(cursor_value(line, uint8_t));
                value = value << 4 | (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
        }

        if (digits == 0 || digits > 16 || !isblank(cursor_value(line, uint8_t)))
                line->failed = true;
        skip_blanks(line);
        return value;
}

static void apply_line(struct cursor line, query_vector *queries)
{
        skip_blanks(&line);
        uint64_t start = take_hexadecimal(&line);
        uint64_t size = take_hexadecimal(&line);

        while (cursor_has_more(&line) && isspace(line.position[line.remaining - 1]))
                line.remaining--;
        if (!cursor_has_more(&line) || start == 0)
                return;

        for (size_t i = vector_count_up_to(queries, address, start - 1);
             i < queries->count && queries->items[i].address - start < size; i++)
                queries->items[i].name = line;
}

static int add_answer(const struct query *query, byte_vector *reply)
{
        char name[DEMANGLED_SIZE] = "";
        if (query->name.remaining)
                memcpy(name, query->name.position, MIN(query->name.remaining, sizeof(name) - 1));

        int r = names_reply_add_address(reply,
                                        (struct address_head){ .location_count = name[0] != '\0' });
        if (r < 0)
                return r;
        if (!name[0])
                return 0;

        return names_reply_add_location(reply, &(struct source_location){ .name = name });
}

/* The queries must be sorted by address. */
static void apply_map(const char *map, size_t size, query_vector *queries)
{
        static const char byte_order_mark[] = { '\xef', '\xbb', '\xbf' };
        struct cursor text = cursor_over(map, size);

        if (size >= sizeof(byte_order_mark) &&
            memcmp(map, byte_order_mark, sizeof(byte_order_mark)) == 0)
                cursor_take(&text, sizeof(byte_order_mark));

        while (cursor_has_more(&text)) {
                const uint8_t *end = memchr(text.position, '\n', text.remaining);
                size_t length = end ? (size_t)(end - text.position) + 1 : text.remaining;
                apply_line(cursor_over(cursor_take(&text, length), length), queries);
        }
}

int perf_map_names(const char *map, size_t size, struct cursor *addresses, byte_vector *reply)
{
        _cleanup_vector_ query_vector queries = { 0 };

        while (cursor_has_more(addresses)) {
                struct query query = { .address = cursor_value(addresses, uint64_t),
                                       .position = queries.count };
                if (vector_push(&queries, query) < 0)
                        return -ENOMEM;
        }

        vector_sort(&queries, compare_addresses);
        apply_map(map, size, &queries);
        vector_sort(&queries, compare_positions);

        int r = names_reply_add_facts(reply, &(struct binary_facts){ .detail = DETAIL_SYMBOLS });
        if (r < 0)
                return r;

        vector_foreach(query, &queries) {
                r = add_answer(query, reply);
                if (r < 0)
                        return r;
        }
        return 0;
}
