#include "worker/names/names.h"

#include <assert.h>
#include <elfutils/libdwfl.h>

#include "lib/base/text.h"
#include "lib/naming/destructors.h"
#include "worker/elf/files.h"
#include "worker/elf/go_table.h"
#include "worker/elf/plt.h"
#include "worker/names/aliases.h"
#include "worker/names/build_flags.h"
#include "worker/names/die_name.h"
#include "worker/names/folding.h"
#include "worker/names/names_outline.h"
#include "worker/names/names_reply.h"

/* The machine-level function around an address. */
struct function {
        uint64_t address;
        uint64_t size;        /* 0 if it is unknown */
        uint64_t distinction; /* as in struct location_head */
        char symbol[DEMANGLED_SIZE * 8];
        char name[DEMANGLED_SIZE]; /* empty if it has none */
        const char *folded_name;   /* as folding_find() gives it */
};

static void set_name(const struct loaded_binary *binary, const char *symbol,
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

/* A function and its parts, such as f.cold, are one row of a report. Overloads, and the static
 * functions of different files, are not. So they are told apart by the address of the whole. */
static uint64_t distinction_of(const struct symbols *symbols, const struct symbol *symbol,
                               size_t base_length)
{
        if (symbol->name[base_length] != '.')
                return symbol->address;

        const struct symbol *whole =
                symbols_named(symbols, symbol->name, base_length, symbol->unit);
        return whole ? whole->address : symbol->address;
}

static void use_symbol(struct loaded_binary *binary, const struct symbol *symbol, uint64_t size,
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

        set_name(binary, symbol->name, function);
        size_t length = strlen(function->symbol);
        function->distinction = distinction_of(&binary->symbols, symbol, length);

        struct named_symbol fresh = {
                .name = arena_strdup(&cache->arena, function->name),
                .symbol_length = length,
                .distinction = function->distinction,
        };
        if (fresh.name)
                name_cache_remember(cache, &cache->symbols, symbol->address, &fresh, sizeof(fresh));
}

/* Assembly often leaves out a symbol's size. It then runs to whatever comes next, if we can be sure
 * that nothing in between has been stripped. */
static void use_sizeless_symbol(struct loaded_binary *binary, const struct symbol *symbol,
                                uint64_t address, struct function *function)
{
        const struct frame_range *last_range = frame_index_preceding(&binary->frame_index, address);
        if (symbol->size > 0 || !binary->symbols.has_locals || address >= symbol->section_end ||
            (last_range && last_range->start >= symbol->address))
                return;

        uint64_t end = symbol->section_end;
        if (symbol != vector_last(&binary->symbols.sorted))
                end = MIN(end, symbol[1].address);
        use_symbol(binary, symbol, end - symbol->address, function);
}

/* A stripped Go program still has the table of functions that its runtime needs. */
static bool find_go_function(struct loaded_binary *binary, uint64_t address,
                             struct function *function)
{
        const struct go_table *table = loaded_binary_go_table(binary);
        struct go_function found;

        if (!table || !go_table_function(table, go_table_search(table, address), &found) ||
            address < found.start || address >= found.end)
                return false;

        function->address = function->distinction = found.start;
        function->size = found.end - found.start;
        set_name(binary, found.name, function);
        return true;
}

static bool find_plt_stub(const struct loaded_binary *binary, uint64_t address,
                          struct function *function)
{
        struct plt_entry stub;
        if (!plt_find(binary->file, &binary->symbols, address, &stub))
                return false;

        function->address = stub.address;
        function->size = stub.size;
        set_name(binary, stub.target ?: "[resolver]", function);

        size_t length = MIN(strlen(function->name), sizeof(function->name) - sizeof("@plt"));
        text_copy(function->name + length, sizeof("@plt"), "@plt");
        return true;
}

/* Takes the bounds from call-frame information, and the name from a symbol at their start. */
static void use_frame_range(struct loaded_binary *binary, const struct frame_range *range,
                            struct function *function)
{
        /* The range of a signal's trampoline starts a byte early, as if a call led there. */
        uint64_t latest_start = range->size > 1 ? range->start + 1 : range->start;
        const struct symbol *symbol = symbols_preceding(&binary->symbols, latest_start);

        if (symbol && symbol->address >= range->start)
                use_symbol(binary, symbol, range->size, function);
        else
                function->distinction = range->start;

        function->address = range->start;
        function->size = range->size;
}

/* Leaves the size 0 if nothing bounds a function around the address. */
static int find_function(struct loaded_binary *binary, uint64_t address, struct function *function)
{
        function->size = function->distinction = 0;
        function->name[0] = function->symbol[0] = '\0';

        const struct symbol *symbol = symbols_covering(&binary->symbols, address);
        if (symbol) {
                use_symbol(binary, symbol, symbol->size, function);
                return 0;
        }

        if (find_go_function(binary, address, function) || find_plt_stub(binary, address, function))
                return 0;

        int r = loaded_binary_load_frame_index(binary);
        if (r < 0)
                return r;

        const struct frame_range *range = frame_index_find(&binary->frame_index, address);
        if (range) {
                use_frame_range(binary, range, function);
                return 0;
        }

        symbol = symbols_preceding(&binary->symbols, address);
        if (symbol)
                use_sizeless_symbol(binary, symbol, address, function);
        return 0;
}

/* What a Fortran compiler makes of a name: solve_, MAIN__, inner.0. */
static bool is_decorated_fortran(const char *symbol, const char *own)
{
        const char *rest = text_after(symbol, own);
        if (!rest)
                return text_equal(symbol, "MAIN__");

        return text_equal(rest, "_") ||
               (rest[0] == '.' && !rest[1 + strspn(rest + 1, "0123456789")]);
}

/* The symbol is the better name, as in malloc for __libc_malloc, in the languages whose symbols we
 * can read. */
static bool symbol_is_better(const struct loaded_binary *binary, const struct function *function,
                             Dwarf_Die *die)
{
        const char *own = dwarf_diename(die);
        if (!function->name[0] || binary->is_go)
                return false;
        if (!own)
                return true;

        switch (die_language(die)) {
        case FAMILY_C:
        case FAMILY_MANGLED:
                return true;
        case FAMILY_FORTRAN:
                return !is_decorated_fortran(function->symbol, own);
        default:
                return !text_equal(function->name, function->symbol); /* it was demangled */
        }
}

/* Fills in the function of a location. `die` is NULL for code that has none in DWARF. */
static int name_location(struct loaded_binary *binary, const struct function *function,
                         Dwarf_Die *die, bool is_inlined, struct source_location *location)
{
        static const struct declared_function undeclared = { 0 };
        const struct declared_function *declared =
                die ? name_cache_function(&binary->names, die) : &undeclared;
        if (!declared)
                return -ENOMEM;

        location->function_file = declared->file;
        location->function_line = declared->line;

        if (declared->name && (is_inlined || !symbol_is_better(binary, function, die))) {
                location->name = declared->name;
                if (declared->symbol && strlen(declared->symbol) < sizeof(function->symbol))
                        location->symbol = declared->symbol;
        } else if (is_inlined) {
                location->name = "[unnamed inlined function]";
        } else {
                location->name = function->name;
                location->symbol = function->symbol;
                if (!declared->file || !function->name[0])
                        location->distinction = function->distinction;
        }

        if (!location->distinction && location->symbol)
                location->distinction = symbol_is_deleting_destructor(location->symbol);
        return 0;
}

/* Adds the innermost location first. Each of the others is at the call site of the one before. */
static int add_locations(struct loaded_binary *binary, const struct function *function,
                         struct debug_scopes *scopes, byte_vector *reply)
{
        struct source_position position = scopes->position;
        uint32_t build_flags = build_flags_find(binary, scopes->count ? scopes->functions : NULL);

        for (size_t i = MAX(scopes->count, 1); i-- > 0;) {
                Dwarf_Die *die = scopes->count ? &scopes->functions[i] : NULL;
                bool is_inlined = i > 0;
                struct source_location location = {
                        .file = name_cache_path(&binary->names, position),
                        .line = position.line,
                        .build_flags = build_flags,
                };

                int r = name_location(binary, function, die, is_inlined, &location);
                if (r < 0)
                        return r;

                if (function->folded_name) {
                        location.name = function->folded_name;
                        location.is_folded = true;
                }
                if (!is_inlined && function->size > 0) {
                        r = aliases_find(binary, function->address,
                                         function->folded_name ?: function->name,
                                         &location.aliases);
                        if (r < 0)
                                return r;
                }

                r = names_reply_add_location(reply, &location);
                if (r < 0)
                        return r;

                if (is_inlined)
                        position = scopes->call_sites[i];
        }
        return 0;
}

/* Notes in `head` where the function is in the file, if its bounds are known. */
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

        if (loaded_binary_address_of(binary, file_offset, &address)) {
                int r = find_function(binary, address, &function);
                if (r < 0)
                        return r;
        }

        place_code(&function, address, file_offset, &head);
        return names_outline_add(binary, function.address, &head, reply);
}

/* DWARF describes folded code as one of its functions, whose inlined callees may be others than
 * those of the function that ran. So they count as the line that calls them. */
static int consider_folding(struct loaded_binary *binary, struct function *function,
                            struct debug_scopes *scopes)
{
        function->folded_name = NULL;
        if (function->size == 0)
                return 0;

        int r = folding_find(binary, function->address,
                             scopes->count ? &scopes->functions[0] : NULL, &function->folded_name);
        if (r < 0)
                return r;

        if (function->folded_name && scopes->count > 1) {
                scopes->position = scopes->call_sites[1];
                scopes->count = 1;
        }
        return 0;
}

/* libdw looks for a package of split DWARF beside the binary, from version 0.191. */
static void explain_missing_split_file(struct loaded_binary *binary)
{
        if (binary->problem.message[0])
                return;

        _cleanup_free_ char *package = text_format("%s.dwp", binary->path);
        _cleanup_close_ int fd = package ? files_request(package, /* rejected= */ 0) : -ENOMEM;
        const char *version = dwfl_version(/* dwfl= */ NULL);
        const char *effect = "so inlined functions are not shown";

        if (fd < 0)
                error_format(&binary->problem, /* code= */ 0,
                             "its .dwo files were not found, nor a .dwp file beside it, %s",
                             effect);
        else if (strverscmp(version, "0.191") < 0)
                error_format(&binary->problem, /* code= */ 0,
                             "its .dwp file needs libdw 0.191, and this is %s, %s", version,
                             effect);
        else
                error_format(&binary->problem, /* code= */ 0,
                             "its .dwp file lacks some units of this build, %s", effect);
}

static int add_names(struct loaded_binary *binary, uint64_t file_offset, byte_vector *reply)
{
        uint64_t address;
        if (!loaded_binary_address_of(binary, file_offset, &address))
                return names_reply_add_address(reply, (struct address_head){ 0 });

        struct function function;
        int r = find_function(binary, address, &function);
        if (r < 0)
                return r;

        struct debug_scopes scopes;
        r = loaded_binary_find_scopes(binary, address, &scopes);
        if (r < 0)
                return r;
        if (scopes.lacks_split_file)
                explain_missing_split_file(binary);

        r = consider_folding(binary, &function, &scopes);
        if (r < 0)
                return r;

        struct address_head head = { .location_count = MAX(scopes.count, function.size > 0) };
        place_code(&function, address, file_offset, &head);

        r = names_reply_add_address(reply, head);
        if (r < 0)
                return r;
        if (head.location_count == 0)
                return 0;

        return add_locations(binary, &function, &scopes, reply);
}

static enum binary_detail detail_of(const struct loaded_binary *binary)
{
        if (binary->debug_info)
                return DETAIL_LINES;
        if (binary->symbols.has_locals)
                return DETAIL_SYMBOLS;
        return binary->symbols.sorted.count ? DETAIL_EXPORTS : DETAIL_NOTHING;
}

static int add_facts(const struct loaded_binary *binary, byte_vector *reply)
{
        assert(binary->segments.count <= SEGMENT_LIMIT);

        struct binary_facts facts = { .detail = detail_of(binary),
                                      .build_id = binary->file->build_id,
                                      .problem = binary->problem.message };
        vector_foreach(segment, &binary->segments)
                facts.segments[facts.segment_count++] = *segment;
        return names_reply_add_facts(reply, &facts);
}

int names_answer_from_symbols(struct loaded_binary *binary, struct cursor *offsets,
                              byte_vector *reply)
{
        int r = loaded_binary_load_symbols(binary);
        if (r < 0)
                return r;

        /* The facts come first in the reply, but naming an address can reveal their problem. */
        _cleanup_vector_ byte_vector addresses = { 0 };
        while (cursor_has_more(offsets)) {
                uint64_t offset = cursor_value(offsets, uint64_t);

                if (offset & ASKS_FOR_OUTLINE)
                        r = add_outline(binary, offset & ~ASKS_FOR_OUTLINE, &addresses);
                else
                        r = add_names(binary, offset, &addresses);
                if (r < 0)
                        return r;
        }

        r = add_facts(binary, reply);
        if (r < 0)
                return r;

        return vector_append(reply, addresses.items, addresses.count);
}

int names_answer(struct loaded_binary *binary, struct cursor *offsets, byte_vector *reply)
{
        int r = loaded_binary_load_debug_info(binary);
        if (r < 0)
                return r;

        return names_answer_from_symbols(binary, offsets, reply);
}
