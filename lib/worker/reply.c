#include "lib/worker/reply.h"

#include "lib/base/text.h"

/* Larger numbers would be negative in a session. */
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
        out->build_id = bounded_string(reply, 128);
        out->problem = bounded_string(reply, 512);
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
        const size_t longest_string = 16384;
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
                location->name = bounded_string(reply, longest_string);
                location->symbol = bounded_string(reply, longest_string);
                location->function_file = bounded_string(reply, longest_string);
                location->file = bounded_string(reply, longest_string);
        }
        return !reply->failed;
}

bool reply_read_outline(struct cursor *reply, u64_vector *offsets, size_t *line_count)
{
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

bool reply_read_rows(struct cursor *reply, struct page_rows *out)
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
        vector_foreach(row, &out->rows)
                if (row->rule >= rule_count ||
                    (row == out->rows.items ? row->start != 0 : row->start <= row[-1].start))
                        return false;
        return true;
}

void page_rows_free(struct page_rows *page)
{
        vector_free(&page->rules);
        vector_free(&page->rows);
}
