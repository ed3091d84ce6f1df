#include "worker/names/debug_info.h"

#include <assert.h>
#include <dwarf.h>

#include "worker/elf/debug_files.h"
#include "worker/elf/dwarf_units.h"
#include "worker/elf/inflated_dwarf.h"

enum {
        DEEPEST_NESTING = 256,
        COMPRESSED_WITH_ZSTD = 2
};

/* Addresses, and the index of the unit or function that they belong to. */
struct range {
        uint64_t start;
        uint64_t end;
        size_t index;
};

typedef VECTOR(struct range) range_vector;

/* A function, or a lexical block or an inlined function inside one. The scopes directly inside it
 * are listed when a search first enters it. */
struct scope {
        Dwarf_Die die;
        struct source_position call_site;
        uint32_t first_range; /* of the scopes directly inside it, in the unit's `inner_ranges` */
        uint32_t range_count;
        bool is_listed;
        bool is_inlined;
};

struct unit {
        Dwarf_Die die; /* under split DWARF, the skeleton */
        bool is_indexed;
        bool lacks_split_file;
        VECTOR(struct scope) scopes;
        range_vector function_ranges;
        range_vector inner_ranges;
};

struct debug_info {
        Dwarf *dwarf;
        struct elf_file *inflated;
        struct elf_file *shared_file;
        Dwarf *shared_dwarf;
        VECTOR(struct unit) units;
        range_vector unit_ranges; /* our own, because clang writes no .debug_aranges */
};

/* Returns the number of ranges added. */
static int add_ranges(range_vector *ranges, Dwarf_Die *die, size_t index)
{
        Dwarf_Addr base, start, end;
        int added = 0;

        for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
                /* Linkers move the code that they drop to address 0 or 1. */
                if (start <= 1 || start >= end)
                        continue;

                struct range range = { .start = start, .end = end, .index = index };
                if (vector_push(ranges, range) < 0)
                        return -ENOMEM;
                added++;
        }
        return added;
}

static int compare_ranges(const void *left, const void *right)
{
        const struct range *a = left, *b = right;
        /* Where copies of a function were merged, the search should find the first unit's. */
        return COMPARE(a->start, b->start) ?: COMPARE(b->index, a->index);
}

static const struct range *find_range(const range_vector *ranges, uint64_t address)
{
        const size_t most_overlaps = 16;
        size_t count = vector_count_up_to(ranges, start, address);

        for (size_t back = 1; back <= MIN(count, most_overlaps); back++)
                if (address < ranges->items[count - back].end)
                        return &ranges->items[count - back];
        return NULL;
}

static int index_units(struct debug_info *info)
{
        Dwarf_CU *cu = NULL;
        Dwarf_Die die;
        uint8_t type;

        while (dwarf_get_units(info->dwarf, cu, &cu, /* version= */ NULL, &type, &die,
                               /* subdie= */ NULL) == 0) {
                if (type != DW_UT_compile && type != DW_UT_skeleton)
                        continue;

                int r = add_ranges(&info->unit_ranges, &die, info->units.count);
                if (r < 0)
                        return r;
                if (r > 0 && vector_push(&info->units, (struct unit){ .die = die }) < 0)
                        return -ENOMEM;
        }

        vector_sort(&info->unit_ranges, compare_ranges);
        return 0;
}

static int explain_failure(const struct elf_file *file, struct error *err)
{
        GElf_Shdr header;
        GElf_Chdr compression;
        Elf_Scn *section = elf_file_section(file, ".debug_info", &header);

        if (section && gelf_getchdr(section, &compression) &&
            compression.ch_type == COMPRESSED_WITH_ZSTD)
                return error_set(err, -ENOTSUP,
                                 "its debug information is compressed with zstd, which this libelf "
                                 "cannot read");
        return error_set(err, -EBADMSG, "its debug information is damaged or empty");
}

/* Left to itself, libdw would take any file at the path of the link, whatever its build id. */
static int open_dwz_file(struct debug_info *info, const char *path, struct error *err)
{
        info->shared_file = debug_file_shared_by(info->dwarf, path);
        if (info->shared_file)
                info->shared_dwarf =
                        dwarf_begin_elf(info->shared_file->elf, DWARF_C_READ, /* scngrp= */ NULL);
        if (!info->shared_dwarf)
                return error_set(err, -ENOENT, "the dwz file of its debug information is missing");

        dwarf_setalt(info->dwarf, info->shared_dwarf);
        return 0;
}

/* This is a global because libdw passes realpath() no context. */
static const char *path_being_opened;

const char *debug_info_path_being_opened(void)
{
        return path_being_opened;
}

int debug_info_open(const struct elf_file *file, const char *path, struct debug_info **out,
                    struct error *err)
{
        _cleanup_(debug_info_freep) struct debug_info *info = calloc(1, sizeof(*info));
        if (!info)
                return error_no_memory(err);

        info->inflated = inflated_dwarf_of(file);
        path_being_opened = path;
        info->dwarf =
                dwarf_begin_elf((info->inflated ?: file)->elf, DWARF_C_READ, /* scngrp= */ NULL);
        path_being_opened = NULL;
        if (!info->dwarf)
                return explain_failure(file, err);

        if (elf_file_has_section(file, ".gnu_debugaltlink")) {
                int r = open_dwz_file(info, path, err);
                if (r < 0)
                        return r;
        }

        if (index_units(info) < 0)
                return error_no_memory(err);
        if (info->units.count == 0)
                return explain_failure(file, err);

        *out = take_pointer(info);
        return 0;
}

void debug_info_free(struct debug_info *info)
{
        if (!info)
                return;

        vector_foreach(unit, &info->units) {
                vector_free(&unit->scopes);
                vector_free(&unit->inner_ranges);
                vector_free(&unit->function_ranges);
        }
        vector_free(&info->units);
        vector_free(&info->unit_ranges);
        dwarf_end(info->dwarf);
        dwarf_end(info->shared_dwarf);
        elf_file_free(info->shared_file);
        elf_file_free(info->inflated);
        free(info);
}

Dwarf *debug_info_dwarf(const struct debug_info *info)
{
        return info->dwarf;
}

static bool may_hold_functions(int tag)
{
        switch (tag) {
        case DW_TAG_class_type:
        case DW_TAG_enumeration_type:
        case DW_TAG_lexical_block:
        case DW_TAG_module:
        case DW_TAG_namespace:
        case DW_TAG_structure_type:
        case DW_TAG_subprogram:
        case DW_TAG_union_type:
                return true;
        default:
                return false;
        }
}

/* Adds a scope to the unit, and its addresses to `ranges`, unless it has no addresses. */
static int add_scope(struct unit *unit, range_vector *ranges, Dwarf_Die *die, bool is_inlined)
{
        int r = add_ranges(ranges, die, unit->scopes.count);
        if (r <= 0)
                return r;

        return vector_push(&unit->scopes, (struct scope){ .die = *die, .is_inlined = is_inlined });
}

static int index_functions(struct unit *unit, Dwarf_Die *parent, int nesting)
{
        Dwarf_Die die;
        if (nesting > DEEPEST_NESTING || dwarf_child(parent, &die) != 0)
                return 0;

        do {
                int tag = dwarf_tag(&die);
                if (!may_hold_functions(tag) ||
                    (tag == DW_TAG_subprogram && dwarf_hasattr(&die, DW_AT_declaration)))
                        continue;

                if (tag == DW_TAG_subprogram &&
                    add_scope(unit, &unit->function_ranges, &die, /* is_inlined= */ false) < 0)
                        return -ENOMEM;

                int r = index_functions(unit, &die, nesting + 1);
                if (r < 0)
                        return r;
        } while (dwarf_siblingof(&die, &die) == 0);
        return 0;
}

static int index_unit(struct unit *unit)
{
        Dwarf_Die split;
        uint8_t type;

        unit->is_indexed = true;
        if (!unit_type(unit->die.cu, &type, &split))
                return 0;

        unit->lacks_split_file = type == DW_UT_skeleton && !split.addr;
        Dwarf_Die *root = type == DW_UT_skeleton && split.addr ? &split : &unit->die;
        int r = index_functions(unit, root, /* nesting= */ 0);

        /* Sorted even after a failure, because they will still be searched. */
        vector_sort(&unit->function_ranges, compare_ranges);
        return r;
}

/* The children of a lexical block without addresses count as children of its parent. */
static int list_inner_scopes(struct unit *unit, Dwarf_Die *parent, int nesting)
{
        Dwarf_Die die;
        if (nesting > DEEPEST_NESTING || dwarf_child(parent, &die) != 0)
                return 0;

        do {
                int tag = dwarf_tag(&die);
                bool is_inlined = tag == DW_TAG_inlined_subroutine;
                if (!is_inlined && tag != DW_TAG_lexical_block)
                        continue;

                int r = 0;
                if (dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges))
                        r = add_scope(unit, &unit->inner_ranges, &die, is_inlined);
                else if (!is_inlined)
                        r = list_inner_scopes(unit, &die, nesting + 1);
                if (r < 0)
                        return r;
        } while (dwarf_siblingof(&die, &die) == 0);
        return 0;
}

static const char *folder_of(Dwarf_Die *unit)
{
        Dwarf_Attribute attribute;
        return dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute));
}

/* A file's number refers to the table of the unit that holds the attribute, which may not be the
 * DIE's own unit. */
static struct source_position position_from(Dwarf_Attribute *file, Dwarf_Attribute *line)
{
        const struct source_position unknown = { 0 };
        Dwarf_Word file_number, line_number;
        Dwarf_Half version;
        Dwarf_Files *files;
        Dwarf_Die unit;

        if (dwarf_formudata(file, &file_number) != 0 || dwarf_formudata(line, &line_number) != 0 ||
            !unit_version(file->cu, &unit, &version))
                return unknown;

        /* Before DWARF 5, the number 0 stands for no file. */
        if ((file_number == 0 && version < 5) ||
            dwarf_getsrcfiles(&unit, &files, /* nfiles= */ NULL) != 0)
                return unknown;

        return (struct source_position){
                .folder = folder_of(&unit),
                .path = dwarf_filesrc(files, file_number, /* mtime= */ NULL, /* length= */ NULL),
                .line = line_number,
        };
}

struct source_position debug_info_declaration(Dwarf_Die *function)
{
        Dwarf_Attribute file, line;
        return position_from(dwarf_attr_integrate(function, DW_AT_decl_file, &file),
                             dwarf_attr_integrate(function, DW_AT_decl_line, &line));
}

static struct source_position call_site_of(Dwarf_Die *inlined)
{
        Dwarf_Attribute file, line;
        return position_from(dwarf_attr(inlined, DW_AT_call_file, &file),
                             dwarf_attr(inlined, DW_AT_call_line, &line));
}

static struct source_position position_at(Dwarf_Die *unit, uint64_t address)
{
        Dwarf_Line *row = dwarf_getsrc_die(unit, address);
        int line;
        if (!row || dwarf_lineno(row, &line) != 0 || line <= 0)
                return (struct source_position){ 0 };

        return (struct source_position){
                .folder = folder_of(unit),
                .path = dwarf_linesrc(row, /* mtime= */ NULL, /* length= */ NULL),
                .line = line,
        };
}

static int visit_scope(struct unit *unit, size_t index)
{
        /* A copy, because listing the inner scopes moves the vector. */
        struct scope scope = unit->scopes.items[index];
        if (scope.is_listed)
                return 0;

        scope.first_range = unit->inner_ranges.count;
        int r = list_inner_scopes(unit, &scope.die, /* nesting= */ 0);
        scope.range_count = unit->inner_ranges.count - scope.first_range;
        if (scope.is_inlined)
                scope.call_site = call_site_of(&scope.die);
        scope.is_listed = true;
        unit->scopes.items[index] = scope;
        return r;
}

static const struct range *find_inner_range(const struct unit *unit, const struct scope *scope,
                                            uint64_t address)
{
        assert(scope->is_listed);

        for (size_t i = 0; i < scope->range_count; i++) {
                const struct range *range = &unit->inner_ranges.items[scope->first_range + i];
                if (address >= range->start && address < range->end)
                        return range;
        }
        return NULL;
}

/* Descends from the function at `address` through the scopes that hold the address. */
static int find_functions(struct unit *unit, uint64_t address, struct debug_scopes *out)
{
        const struct range *range = find_range(&unit->function_ranges, address);

        while (range) {
                size_t index = range->index;
                int r = visit_scope(unit, index);
                if (r < 0)
                        return r;

                /* Deeper functions are left out, and count as the line that calls them. */
                const struct scope *scope = &unit->scopes.items[index];
                if (scope->is_inlined && out->count == INLINE_DEPTH_LIMIT) {
                        out->position = scope->call_site;
                        break;
                }
                if (scope->is_inlined || out->count == 0) {
                        out->call_sites[out->count] = scope->call_site;
                        out->functions[out->count++] = scope->die;
                }
                range = find_inner_range(unit, scope, address);
        }
        return 0;
}

int debug_info_find(struct debug_info *info, uint64_t address, struct debug_scopes *out)
{
        debug_scopes_clear(out);

        const struct range *range = find_range(&info->unit_ranges, address);
        if (!range)
                return 0;

        struct unit *unit = &info->units.items[range->index];
        if (!unit->is_indexed) {
                int r = index_unit(unit);
                if (r < 0)
                        return r;
        }

        out->lacks_split_file = unit->lacks_split_file;
        out->position = position_at(&unit->die, address);
        return find_functions(unit, address, out);
}
