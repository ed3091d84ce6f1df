#include "lib/worker/reply.h"

#include <assert.h>

#include "lib/base/text.h"

enum {
        LONGEST_BUILD_ID = 128,
        LONGEST_PROBLEM = 512,
        LONGEST_NAME = 16384, /* of a function or a file */
};

/* SQLite's integers are signed, and the sum of an offset and a size must fit in one. */
static const uint64_t largest_offset = INT64_MAX / 2;

static const char *bounded_string(struct cursor *reply, size_t limit)
{
        const char *text = cursor_string(reply);
        if (strlen(text) > limit)
                reply->failed = true;
        return text;
}

bool reply_read_facts(struct cursor *reply, struct binary_facts *out)
{
        struct names_head head = cursor_value(reply, struct names_head);
        out->build_id = bounded_string(reply, LONGEST_BUILD_ID);
        out->problem = bounded_string(reply, LONGEST_PROBLEM);
        if (head.detail >= DETAIL_COUNT || head.segment_count > SEGMENT_LIMIT ||
            out->build_id[strspn(out->build_id, "0123456789abcdef")])
                return false;

        out->detail = head.detail;
        out->segment_count = head.segment_count;
        for (size_t i = 0; i < head.segment_count; i++) {
                struct segment *segment = &out->segments[i];
                cursor_read(reply, segment, sizeof(*segment));
                if ((segment->file_offset | segment->address | segment->size) > largest_offset)
                        return false;
        }
        return !reply->failed;
}

bool reply_read_names(struct cursor *reply, struct address_names *out)
{
        struct address_head head = cursor_value(reply, struct address_head);
        if (head.location_count > INLINE_DEPTH_LIMIT || head.code_offset > largest_offset)
                return false;

        out->code_offset = head.code_offset;
        out->code_size = head.code_size;
        out->location_count = head.location_count;
        for (size_t i = 0; i < head.location_count; i++) {
                struct location_head numbers = cursor_value(reply, struct location_head);
                struct source_location *location = &out->locations[i];

                location->distinction = numbers.distinction;
                location->function_line = numbers.function_line;
                location->line = numbers.line;
                location->is_folded = numbers.is_folded;
                location->build_flags = numbers.build_flags;
                location->file_binary_id = 0;
                location->name = bounded_string(reply, LONGEST_NAME);
                location->symbol = bounded_string(reply, LONGEST_NAME);
                location->aliases = bounded_string(reply, LONGEST_NAME);
                location->function_file = bounded_string(reply, LONGEST_NAME);
                location->file = bounded_string(reply, LONGEST_NAME);
        }
        return !reply->failed;
}

bool reply_read_outline(struct cursor *reply, u64_vector *offsets, size_t *line_count)
{
        assert(offsets->count == 0);

        struct outline_head head = cursor_value(reply, struct outline_head);
        size_t count = (size_t)head.line_count + head.target_count;
        if (count > (size_t)2 * LARGEST_OUTLINE)
                return false;

        *line_count = head.line_count;
        while (offsets->count < count) {
                uint64_t offset = cursor_value(reply, uint64_t);
                if (reply->failed || offset > largest_offset || vector_push(offsets, offset) < 0)
                        return false;
        }
        return !reply->failed;
}

static bool place_is_valid(const struct unwind_place *place)
{
        return place->how <= PLACE_IN_REGISTER && place->reg < REGISTER_COUNT;
}

static bool rule_is_valid(const struct unwind_rule *rule)
{
        return rule->kind < UNWIND_KIND_COUNT && rule->cfa_register < REGISTER_COUNT &&
               rule->cfa_index_register < REGISTER_COUNT && place_is_valid(&rule->return_address) &&
               place_is_valid(&rule->fp) && place_is_valid(&rule->base);
}

static bool rows_are_valid(const struct reply_rows *table)
{
        if (table->rows.items[0].start != 0)
                return false;

        for (size_t i = 0; i < table->rows.count; i++) {
                const struct unwind_row *row = &table->rows.items[i];

                if (row->rule >= table->rules.count || (i > 0 && row->start <= row[-1].start))
                        return false;
        }
        return true;
}

bool reply_read_rows(struct cursor *reply, struct reply_rows *out)
{
        size_t rule_count = cursor_value(reply, uint32_t);
        const void *rules = cursor_take(reply, rule_count * sizeof(struct unwind_rule));
        size_t row_count = reply->remaining / sizeof(struct unwind_row);
        const void *rows = cursor_take(reply, row_count * sizeof(struct unwind_row));

        out->rules.count = out->rows.count = 0;
        if (reply->failed || row_count == 0 || vector_append(&out->rules, rules, rule_count) < 0 ||
            vector_append(&out->rows, rows, row_count) < 0)
                return false;

        vector_foreach(rule, &out->rules)
                if (!rule_is_valid(rule))
                        return false;
        return rows_are_valid(out);
}

void reply_rows_free(struct reply_rows *page)
{
        vector_free(&page->rules);
        vector_free(&page->rows);
}
