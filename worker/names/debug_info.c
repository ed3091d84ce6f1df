#include "worker/names/debug_info.h"

#include <dwarf.h>

#include "worker/elf/debug_files.h"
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

/* A function, or a block or an inlined function in one. What it holds is listed on the first visit.
 */
struct scope {
        Dwarf_Die die;
        struct source_position call_site;
        uint32_t first_range; /* of the scopes in it */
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
                if (vector_push(ranges, (struct range){ start, end, index }) < 0)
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

        while (dwarf_get_units(info->dwarf, cu, &cu, NULL, &type, &die, NULL) == 0) {
                int r = type == DW_UT_compile || type == DW_UT_skeleton
                                ? add_ranges(&info->unit_ranges, &die, info->units.count)
                                : 0;
                if (r < 0 || (r > 0 && vector_push(&info->units, (struct unit){ .die = die }) < 0))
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

int debug_info_open(const struct elf_file *file, const char *path, struct debug_info **out,
                    struct error *err)
{
        _cleanup_(debug_info_freep) struct debug_info *info = calloc(1, sizeof(*info));
        if (!info)
                return error_no_memory(err);

        info->inflated = inflated_dwarf_of(file);
        info->dwarf = dwarf_begin_elf((info->inflated ?: file)->elf, DWARF_C_READ, NULL);
        if (!info->dwarf)
                return explain_failure(file, err);

        /* Left to itself, libdw would take any file at the link's path, whatever its build id. */
        if (elf_file_has_section(file, ".gnu_debugaltlink")) {
                info->shared_file = debug_file_shared_by(info->dwarf, path);
                info->shared_dwarf = info->shared_file ? dwarf_begin_elf(info->shared_file->elf,
                                                                         DWARF_C_READ, NULL)
                                                       : NULL;
                if (!info->shared_dwarf)
                        return error_set(err, -ENOENT,
                                         "the dwz file of its debug information is missing");
                dwarf_setalt(info->dwarf, info->shared_dwarf);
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

                int r = tag == DW_TAG_subprogram
                                ? add_ranges(&unit->function_ranges, &die, unit->scopes.count)
                                : 0;
                if (r > 0)
                        r = vector_push(&unit->scopes, (struct scope){ die });
                if (r == 0)
                        r = index_functions(unit, &die, nesting + 1);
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
        if (dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) != 0)
                return 0;

        unit->lacks_split_file = type == DW_UT_skeleton && !split.addr;
        int r = index_functions(unit, type == DW_UT_skeleton && split.addr ? &split : &unit->die,
                                0);
        vector_sort(&unit->function_ranges, compare_ranges);
        return r;
}

/* A block without addresses is as good as not there. */
static int list_inner_scopes(struct unit *unit, Dwarf_Die *parent, int nesting)
{
        Dwarf_Die die;
        if (nesting > DEEPEST_NESTING || dwarf_child(parent, &die) != 0)
                return 0;

        do {
                int tag = dwarf_tag(&die), r = 0;
                if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block)
                        continue;

                if (dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges))
                        r = add_ranges(&unit->inner_ranges, &die, unit->scopes.count);
                else if (tag == DW_TAG_lexical_block)
                        r = list_inner_scopes(unit, &die, nesting + 1);
                if (r > 0)
                        r = vector_push(
                                &unit->scopes,
                                (struct scope){ die,
                                                .is_inlined = tag == DW_TAG_inlined_subroutine });
                if (r < 0)
                        return r;
        } while (dwarf_siblingof(&die, &die) == 0);
        return 0;
}

static struct source_position call_site_of(Dwarf_Die *inlined);

static int visit_scope(struct unit *unit, size_t index)
{
        struct scope scope = unit->scopes.items[index];
        if (scope.is_listed)
                return 0;

        scope.first_range = unit->inner_ranges.count;
        int r = list_inner_scopes(unit, &scope.die, 0);
        scope.range_count = unit->inner_ranges.count - scope.first_range;
        scope.call_site = scope.is_inlined ? call_site_of(&scope.die) : scope.call_site;
        scope.is_listed = true;
        unit->scopes.items[index] = scope;
        return r;
}

static const struct range *find_inner_range(const struct unit *unit, const struct scope *scope,
                                            uint64_t address)
{
        for (size_t i = 0; i < scope->range_count; i++) {
                const struct range *range = &unit->inner_ranges.items[scope->first_range + i];
                if (address >= range->start && address < range->end)
                        return range;
        }
        return NULL;
}

static const char *folder_of(Dwarf_Die *unit)
{
        Dwarf_Attribute attribute;
        return dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute));
}

int debug_info_find(struct debug_info *info, uint64_t address, struct debug_scopes *out)
{
        debug_scopes_clear(out);

        const struct range *range = find_range(&info->unit_ranges, address);
        if (!range)
                return 0;

        struct unit *unit = &info->units.items[range->index];
        int r = unit->is_indexed ? 0 : index_unit(unit);
        if (r < 0)
                return r;
        out->lacks_split_file = unit->lacks_split_file;

        Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
        int line;
        if (row && dwarf_lineno(row, &line) == 0 && line > 0)
                out->position = (struct source_position){ folder_of(&unit->die),
                                                          dwarf_linesrc(row, NULL, NULL), line };

        for (range = find_range(&unit->function_ranges, address); range;) {
                size_t index = range->index;
                r = visit_scope(unit, index);
                if (r < 0)
                        return r;

                /* The rest of the chain is left out, and the line belongs to its end. */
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

/* A file's number counts in the unit that holds the attribute, which may not be the DIE's own. */
static struct source_position position_from(Dwarf_Attribute *file, Dwarf_Attribute *line)
{
        Dwarf_Word file_number, line_number;
        Dwarf_Half version;
        Dwarf_Files *files;
        Dwarf_Die unit;

        if (dwarf_formudata(file, &file_number) != 0 || dwarf_formudata(line, &line_number) != 0 ||
            !dwarf_cu_die(file->cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
            (file_number == 0 && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL) != 0)
                return (struct source_position){ 0 };
        return (struct source_position){ folder_of(&unit),
                                         dwarf_filesrc(files, file_number, NULL, NULL),
                                         line_number };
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
