#include "worker/names/names.h"

#include "lib/base/text.h"
#include "lib/naming/destructors.h"
#include "worker/elf/go_table.h"
#include "worker/elf/plt.h"
#include "worker/names/die_name.h"
#include "worker/names/names_outline.h"
#include "worker/names/names_reply.h"

/* The machine-level function around an address. */
struct function {
        uint64_t address;
        uint64_t size; /* 0 if it is unknown */
        uint64_t distinction;
        char symbol[DEMANGLED_SIZE * 8];
        char name[DEMANGLED_SIZE]; /* empty if it has none */
};

static void name_after(const struct loaded_binary *binary, const char *symbol,
                       struct function *function)
{
        /* In Go a dot is just part of the name. */
        size_t length = binary->is_go ? strlen(symbol) : symbol_base_length(symbol);

        text_copy(function->symbol, MIN(length + 1, sizeof(function->symbol)), symbol);
        demangle(function->symbol, function->name);
}

/* The part of `struct function` that is slow to work out. */
struct named_symbol {
        const char *name;
        size_t symbol_length;
        uint64_t distinction;
};

static void take_symbol(struct loaded_binary *binary, const struct symbol *symbol, uint64_t size,
                        struct function *function)
{
        struct name_cache *cache = &binary->names;
        struct named_symbol *known = hashmap_get_pointer(&cache->symbols, symbol->address);

        function->address = symbol->address;
        function->size = size;
        if (known) {
                text_copy(function->symbol, known->symbol_length + 1, symbol->name);
                text_copy(function->name, sizeof(function->name), known->name);
                function->distinction = known->distinction;
                return;
        }
        name_after(binary, symbol->name, function);

        /* A function and its parts are one row; overloads, and statics of different files, are not.
         */
        size_t length = strlen(function->symbol);
        const struct symbol *whole =
                symbol->name[length] == '.'
                        ? symbols_named(&binary->symbols, symbol->name, length, symbol->unit)
                        : NULL;
        function->distinction = (whole ?: symbol)->address;

        struct named_symbol fresh = { arena_strdup(&cache->arena, function->name), length,
                                      function->distinction };
        known = fresh.name ? arena_copy(&cache->arena, &fresh, sizeof(fresh)) : NULL;
        if (known)
                hashmap_put_pointer(&cache->symbols, symbol->address, known);
}

/* Assembly often leaves out a symbol's size. It then runs to whatever comes next, if we can be sure
 * that nothing in between has been stripped. */
static void take_sizeless_symbol(struct loaded_binary *binary, const struct symbol *symbol,
                                 uint64_t address, struct function *function)
{
        const struct frame_range *last_range = frame_index_preceding(&binary->frame_index, address);
        if (symbol->size > 0 || !binary->symbols.has_locals || address >= symbol->section_end ||
            (last_range && last_range->start >= symbol->address))
                return;

        uint64_t end = symbol->section_end;
        if (symbol != vector_last(&binary->symbols.sorted))
                end = MIN(end, symbol[1].address);
        take_symbol(binary, symbol, end - symbol->address, function);
}

/* Stripping leaves Go the table that its runtime needs. */
static bool take_go_function(const struct loaded_binary *binary, uint64_t address,
                             struct function *function)
{
        struct go_table table;
        struct go_function found;

        if (!binary->is_go || !go_table_open(binary->file, &table) ||
            !go_table_function(&table, go_table_search(&table, address), &found) ||
            address < found.start || address >= found.end)
                return false;

        function->address = function->distinction = found.start;
        function->size = found.end - found.start;
        name_after(binary, found.name, function);
        return true;
}

static int find_function(struct loaded_binary *binary, uint64_t address, struct function *function)
{
        function->size = function->distinction = 0;
        function->name[0] = function->symbol[0] = '\0';

        const struct symbol *symbol = symbols_covering(&binary->symbols, address);
        if (symbol) {
                take_symbol(binary, symbol, symbol->size, function);
                return 0;
        }

        if (take_go_function(binary, address, function))
                return 0;

        struct plt_entry stub;
        if (plt_find(binary->file, &binary->symbols, address, &stub)) {
                function->address = stub.address;
                function->size = stub.size;
                name_after(binary, stub.target ?: "[resolver]", function);

                size_t length =
                        MIN(strlen(function->name), sizeof(function->name) - sizeof("@plt"));
                text_copy(function->name + length, sizeof("@plt"), "@plt");
                return 0;
        }

        int r = loaded_binary_load_frame_index(binary);
        const struct frame_range *range = frame_index_find(&binary->frame_index, address);
        /* The range of a signal's trampoline starts a byte early, as if a call led there. */
        symbol = symbols_preceding(&binary->symbols,
                                   range ? range->start + (range->size > 1) : address);

        if (range && symbol && symbol->address >= range->start) {
                take_symbol(binary, symbol, range->size, function);
                function->address = range->start;
        } else if (range) {
                function->address = function->distinction = range->start;
                function->size = range->size;
        } else if (symbol) {
                take_sizeless_symbol(binary, symbol, address, function);
        }
        return r;
}

/* The symbol is the better name, as in malloc for __libc_malloc, except where it is only what a
 * Fortran compiler made of the real one: solve_, MAIN__, inner.0. */
static bool symbol_is_better(const struct loaded_binary *binary, const struct function *function,
                             Dwarf_Die *die)
{
        const char *own = dwarf_diename(die);
        if (!function->name[0] || binary->is_go)
                return false;
        if (!own || !die_is_fortran(die))
                return true;

        const char *rest = text_after(function->symbol, own);
        bool is_decorated = rest && (text_equal(rest, "_") ||
                                     (rest[0] == '.' && !rest[1 + strspn(rest + 1, "0123456789")]));
        return !is_decorated && !text_equal(function->symbol, "MAIN__");
}

static int add_locations(struct loaded_binary *binary, const struct function *function,
                         struct debug_scopes *scopes, byte_vector *reply)
{
        struct source_position position = scopes->position;

        for (size_t i = MAX(scopes->count, 1); i-- > 0;) {
                Dwarf_Die *die = scopes->count ? &scopes->functions[i] : NULL;
                const struct declared_function *declared =
                        die ? name_cache_function(&binary->names, die)
                            : &(struct declared_function){ 0 };
                if (!declared)
                        return -ENOMEM;

                struct source_location location = {
                        .function_file = declared->file,
                        .function_line = declared->line,
                        .file = name_cache_path(&binary->names, position),
                        .line = position.line,
                };

                if (declared->name && (i > 0 || !symbol_is_better(binary, function, die))) {
                        location.name = declared->name;
                        location.symbol = declared->symbol && strlen(declared->symbol) <
                                                                      sizeof(function->symbol)
                                                  ? declared->symbol
                                                  : NULL;
                } else if (i > 0) {
                        location.name = "[unnamed inlined function]";
                } else {
                        location.name = function->name;
                        location.symbol = function->symbol;
                        location.distinction =
                                declared->file && function->name[0] ? 0 : function->distinction;
                }

                if (!location.distinction && location.symbol)
                        location.distinction = symbol_is_deleting_destructor(location.symbol);

                int r = names_reply_add_location(reply, &location);
                if (r < 0)
                        return r;
                if (i > 0)
                        position = scopes->call_sites[i];
        }
        return 0;
}

/* Where a function is in the file, if that is known. */
static void place_code(const struct function *function, uint64_t address, uint64_t file_offset,
                       struct address_head *head)
{
        if (function->size > 0 && function->size <= UINT32_MAX &&
            address - function->address <= file_offset) {
                head->code_offset = file_offset - (address - function->address);
                head->code_size = function->size;
        }
}

static int add_outline(struct loaded_binary *binary, uint64_t file_offset, byte_vector *reply)
{
        struct function function = { 0 };
        struct address_head head = { 0 };
        uint64_t address = 0;

        int r = segments_translate(binary->segments.items, binary->segments.count, file_offset,
                                   &address)
                        ? find_function(binary, address, &function)
                        : 0;
        if (r < 0)
                return r;

        place_code(&function, address, file_offset, &head);
        return names_outline_add(binary, function.address, &head, reply);
}

static int add_offset(struct loaded_binary *binary, uint64_t file_offset, byte_vector *reply)
{
        struct function function;
        struct debug_scopes scopes;
        uint64_t address;

        debug_scopes_clear(&scopes);

        if (!segments_translate(binary->segments.items, binary->segments.count, file_offset,
                                &address))
                return names_reply_add_address(reply, (struct address_head){ 0 });

        int r = find_function(binary, address, &function);
        if (r == 0 && binary->debug_info)
                r = debug_info_find(binary->debug_info, address, &scopes);
        if (r < 0)
                return r;
        if (scopes.lacks_split_file)
                error_format(&binary->problem, 0,
                             "its .dwo files were not found, so inlined functions are not shown");

        struct address_head head = { .location_count = MAX(scopes.count, function.size > 0) };
        place_code(&function, address, file_offset, &head);

        r = names_reply_add_address(reply, head);
        return r < 0 || head.location_count == 0 ? r
                                                 : add_locations(binary, &function, &scopes, reply);
}

static enum binary_detail detail_of(const struct loaded_binary *binary)
{
        if (binary->debug_info)
                return DETAIL_LINES;
        if (binary->symbols.has_locals)
                return DETAIL_SYMBOLS;
        return binary->symbols.sorted.count ? DETAIL_EXPORTS : DETAIL_NOTHING;
}

int names_of_offsets(struct loaded_binary *binary, struct cursor *offsets, byte_vector *reply)
{
        _cleanup_vector_ byte_vector addresses = { 0 };

        int r = loaded_binary_load_debug_info(binary);
        while (r == 0 && cursor_has_more(offsets)) {
                uint64_t offset = cursor_value(offsets, uint64_t);
                r = offset & ASKS_FOR_OUTLINE
                            ? add_outline(binary, offset & ~ASKS_FOR_OUTLINE, &addresses)
                            : add_offset(binary, offset, &addresses);
        }
        if (r < 0)
                return r;

        struct binary_facts facts = { .detail = detail_of(binary),
                                      .build_id = binary->file->build_id,
                                      .problem = binary->problem.message };
        vector_foreach(segment, &binary->segments)
                facts.segments[facts.segment_count++] = *segment;

        r = names_reply_add_facts(reply, &facts);
        return r < 0 ? r : vector_append(reply, addresses.items, addresses.count);
}
