#include "lib/store/pages.h"

#include "lib/base/text.h"
#include "schema_sql.h"
#include <endian.h>

enum {
        /* A page's first byte. A table WITHOUT ROWID is stored as an index is. */
        INDEX_PAGE = 2,
        TABLE_PAGE = 5,
        LEAF_FLAG = 8,
        DEEPEST_TREE = 20,    /* as in SQLite */
        READ_AHEAD = 1 << 16, /* no page is larger */

        /* Every buffer has this much beyond its pages, so that a cell that begins in a page can be
         * decoded first, and checked afterwards. */
        SLACK = 4 + 2 * 9 + 1 + 9 * MOST_PAGE_COLUMNS + 8,

        /* The types of a record's values. Those in between are integers of several sizes. */
        TYPE_NULL = 0,
        TYPE_REAL = 7,
        TYPE_ZERO = 8,
        TYPE_ONE = 9,
};

struct walk {
        sqlite3_file *file;
        uint64_t file_size;
        size_t page_size;
        uint64_t pages_left; /* a tree with a loop would otherwise have no end */
        const struct table_schema *table;
        bool has_row_ids;
        page_row_visitor visit;
        void *context;

        /* A sealed file has a table's pages in order, so many are read at once. */
        uint8_t *window;
        uint64_t window_start, window_end;
};

static inline uint64_t load_big_endian(const uint8_t *bytes)
{
        uint64_t value;

        memcpy(&value, bytes, sizeof(value));
        return be64toh(value);
}

static inline uint64_t take_varint(const uint8_t **bytes)
{
        uint64_t value = 0;

        for (int i = 0; i < 8; i++) {
                uint8_t byte = *(*bytes)++;

                value = value << 7 | (byte & 0x7f);
                if (byte < 0x80)
                        return value;
        }
        return value << 8 | *(*bytes)++;
}

static bool open_file(sqlite3 *db, struct walk *walk)
{
        uint8_t header[20];
        sqlite3_int64 size;

        if (sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, &walk->file) != SQLITE_OK ||
            !walk->file || !walk->file->pMethods ||
            walk->file->pMethods->xFileSize(walk->file, &size) != SQLITE_OK ||
            walk->file->pMethods->xRead(walk->file, header, sizeof(header), 0) != SQLITE_OK)
                return false;

        /* 1 stands for 65,536. */
        walk->page_size = header[16] << 8 | header[17] << 16;
        walk->file_size = size;

        bool has_log = header[19] != 1;
        return !has_log && walk->page_size >= 512 && walk->page_size <= READ_AHEAD;
}

static bool is_our_definition(const char *sql)
{
        const char *ours = sql && text_after(sql, "CREATE TABLE ") ? strstr(tables_sql, sql) : NULL;
        return ours && ours[strlen(sql)] == ';';
}

uint32_t pages_find_table(sqlite3 *db, const struct table_schema *table)
{
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;

        for (size_t i = 0; i < table->column_count; i++)
                if (i >= MOST_PAGE_COLUMNS || table->columns[i].type == COLUMN_TEXT ||
                    table->columns[i].type == COLUMN_BLOB)
                        return 0;

        if (!open_file(db, &(struct walk){ 0 }) ||
            sqlite3_prepare_v2(
                    db, "SELECT sql, rootpage FROM sqlite_schema WHERE type = 'table' AND name = ?",
                    -1, &statement, NULL) != SQLITE_OK ||
            sqlite3_bind_text(statement, 1, table->name, -1, SQLITE_STATIC) != SQLITE_OK ||
            sqlite3_step(statement) != SQLITE_ROW ||
            !is_our_definition((const char *)sqlite3_column_text(statement, 0)))
                return 0;
        return sqlite3_column_int64(statement, 1);
}

/* A record of integers is too short to spill out of its page. */
static int visit_cell(const struct walk *walk, const uint8_t *cell, const uint8_t *page_end)
{
        static const uint8_t sizes[TYPE_ONE + 1] = { 0, 1, 2, 3, 4, 6, 8 };
        uint64_t size = take_varint(&cell), id = walk->has_row_ids ? take_varint(&cell) : 0;
        size_t columns = walk->table->column_count;
        const uint8_t *value = cell + 1 + columns;
        struct page_row row;

        row.nulls = 0;
        for (size_t i = 0; i < columns; i++) {
                uint8_t type = cell[1 + i];
                if (type > TYPE_ONE || type == TYPE_REAL)
                        return -EUCLEAN;

                row.values[i] = sizes[type]
                                        ? (int64_t)load_big_endian(value) >> (64 - 8 * sizes[type])
                                        : type == TYPE_ONE;
                row.nulls |= (type == TYPE_NULL) << i;
                value += sizes[type];
        }
        if (cell[0] != 1 + columns || value > page_end || (uint64_t)(value - cell) != size)
                return -EUCLEAN;

        if (walk->table->columns[0].type == COLUMN_ID) {
                row.values[0] = (int64_t)id;
                row.nulls &= ~1U;
        }
        return walk->visit(walk->context, &row);
}

static int fetch(struct walk *walk, uint64_t number, const uint8_t **page)
{
        uint64_t start = (number - 1) * walk->page_size;

        /* The first page is the schema's. */
        if (number < 2 || start + walk->page_size > walk->file_size || walk->pages_left-- == 0)
                return -EUCLEAN;

        if (start < walk->window_start || start + walk->page_size > walk->window_end) {
                walk->window_start = start;
                walk->window_end = MIN(start + READ_AHEAD, walk->file_size);
                if (walk->file->pMethods->xRead(walk->file, walk->window,
                                                (int)(walk->window_end - start),
                                                (sqlite3_int64)start) != SQLITE_OK)
                        return -EIO;
        }
        *page = walk->window + (start - walk->window_start);
        return 0;
}

static int scan_page(struct walk *walk, uint64_t number, int depth)
{
        _cleanup_free_ uint8_t *copy = NULL;
        const uint8_t *page;

        int r = depth < DEEPEST_TREE ? fetch(walk, number, &page) : -EUCLEAN;
        if (r < 0)
                return r;

        bool is_leaf = page[0] & LEAF_FLAG;
        size_t header_size = is_leaf ? 8 : 12, count = load_big_endian(page + 3) >> 48;
        if ((page[0] & ~LEAF_FLAG) != (walk->has_row_ids ? TABLE_PAGE : INDEX_PAGE) ||
            header_size + 2 * count > walk->page_size)
                return -EUCLEAN;
        if (!is_leaf && !(copy = calloc(1, walk->page_size + SLACK)))
                return -ENOMEM;
        if (!is_leaf)
                page = memcpy(copy, page, walk->page_size);

        for (size_t i = 0; i < count && r >= 0; i++) {
                size_t offset = load_big_endian(page + header_size + 2 * i) >> 48;
                if (offset >= walk->page_size)
                        return -EUCLEAN;

                if (!is_leaf)
                        r = scan_page(walk, load_big_endian(page + offset) >> 32, depth + 1);
                if (r >= 0 && (is_leaf || !walk->has_row_ids))
                        r = visit_cell(walk, page + offset + (is_leaf ? 0 : 4),
                                       page + walk->page_size);
        }
        return r < 0 || is_leaf ? MIN(r, 0)
                                : scan_page(walk, load_big_endian(page + 8) >> 32, depth + 1);
}

int pages_scan(sqlite3 *db, const struct table_schema *table, uint32_t first_page,
               page_row_visitor visit, void *context)
{
        _cleanup_free_ uint8_t *window = calloc(1, READ_AHEAD + SLACK);
        struct walk walk = { .table = table, .visit = visit, .context = context, .window = window };
        if (!window)
                return -ENOMEM;
        if (!open_file(db, &walk))
                return -EIO;

        /* Such a table's key is its first columns, so its records too are in the order of the
         * columns. */
        walk.has_row_ids = !table->order || text_equal(table->order, "id");
        walk.pages_left = walk.file_size / walk.page_size;
        return scan_page(&walk, first_page, 0);
}
