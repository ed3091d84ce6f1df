#include "daemon/recorder/runtimes/python_lines.h"

/* Each returns how far the line is from the function's first, or NO_LINE. */
#define NO_LINE INT64_MIN

/* 3.9: pairs that say how far on the next line begins, and how far on it is. */
static int64_t search_steps(struct cursor *table, int64_t offset, bool is_cut)
{
        int64_t start = 0, line = 0;

        while (cursor_has_more(table)) {
                start += cursor_value(table, uint8_t);
                if (start > offset)
                        return line;
                line += cursor_value(table, int8_t);
        }
        return is_cut ? NO_LINE : line;
}

/* 3.10: pairs of a length and a change of line. */
static int64_t search_ranges(struct cursor *table, int64_t offset)
{
        int64_t end = 0, line = 0;

        while (cursor_has_more(table)) {
                end += cursor_value(table, uint8_t);

                int64_t change = (int64_t)cursor_value(table, int8_t);
                line += change == INT8_MIN ? 0 : change;
                if (offset < end)
                        return change == INT8_MIN ? NO_LINE : line;
        }
        return NO_LINE;
}

/* Six bits a byte, lowest first, with the sign in the lowest of all. */
static int64_t read_signed(struct cursor *table)
{
        const unsigned most_bits = 36;
        int64_t value = 0;
        uint8_t byte = 0x40;

        for (unsigned shift = 0; byte & 0x40 && shift < most_bits; shift += 6) {
                byte = cursor_value(table, uint8_t);
                value |= (int64_t)(byte & 0x3f) << shift;
        }
        return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: entries whose first byte alone has its top bit set. It holds the entry's form, and its
 * length in units of two bytes. Columns follow, which are of no use here. */
static int64_t search_locations(struct cursor *table, int64_t offset)
{
        enum {
                SAME_LINE = 10, /* and all forms below; the next two go one and two lines on */
                NO_COLUMNS = 13,
                LONG = 14,
                NONE = 15
        };
        int64_t end = 0, line = 0;

        while (cursor_has_more(table)) {
                uint8_t byte = cursor_value(table, uint8_t), form = byte >> 3 & 0xf;
                if (!(byte & 0x80))
                        continue;

                if (form == NO_COLUMNS || form == LONG)
                        line += read_signed(table);
                else if (form > SAME_LINE && form != NONE)
                        line += form - SAME_LINE;

                end += 2 * (int64_t)((byte & 7) + 1);
                if (offset < end)
                        return form == NONE || table->failed ? NO_LINE : line;
        }
        return NO_LINE;
}

static int64_t search(struct python_line_table table, int32_t offset)
{
        /* The frame has not begun. */
        if (offset < 0)
                return 0;
        if (table.minor_version <= 9)
                return search_steps(&table.bytes, offset, table.is_cut);
        return table.minor_version == 10 ? search_ranges(&table.bytes, offset)
                                         : search_locations(&table.bytes, offset);
}

uint32_t python_lines_find(struct python_line_table table, int32_t offset)
{
        int64_t distance = search(table, offset);
        int64_t line = distance == NO_LINE ? 0 : table.first_line + distance;

        return line > 0 && line <= INT32_MAX ? line : 0;
}
