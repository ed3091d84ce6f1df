#include "worker/elf/go_table.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

enum {
        FLAG_WRITES_SP = 1 << 1
};

struct table_header {
        uint32_t magic;
        uint16_t padding;
        uint8_t instruction_unit;
        uint8_t pointer_size;
        uint64_t function_count;
        uint64_t file_count;
        uint64_t text_start;
        /* Offsets from the header. */
        uint64_t names;
        uint64_t units;
        uint64_t files;
        uint64_t values;
        uint64_t functions;
};

/* One for each function, in order, and one more for the end of the last. */
struct index_entry {
        uint32_t text_offset;
        uint32_t record_offset;
};

struct function_record {
        uint32_t text_offset;
        uint32_t name;
        uint32_t argument_size;
        uint32_t defer_return;
        uint32_t frame_sizes;
        uint32_t files;
        uint32_t lines;
        uint32_t value_table_count;
        uint32_t unit;
};

/* The start of runtime.moduledata. */
struct module_data {
        uint64_t table_header;
        struct {
                uint64_t data;
                uint64_t length;
                uint64_t capacity;
        } parts_of_table[6];
        uint64_t function_buckets;
        uint64_t lowest_pc;
        uint64_t highest_pc;
        uint64_t text_start;
};

static struct cursor section_bytes(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
        const uint8_t *bytes = elf_file_section(file, name, header)
                                       ? elf_file_bytes(file, header->sh_offset, header->sh_size)
                                       : NULL;

        return cursor_over(bytes, bytes ? header->sh_size : 0);
}

/* Finds the module data by its two first fields, which point into the table. 0 if it is not found.
 */
static uint64_t text_start_from_data(const struct elf_file *file, uint64_t table, uint64_t names)
{
        static const char *const sections[] = { ".go.module", ".noptrdata" };

        for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
                GElf_Shdr header;

                for (struct cursor words = section_bytes(file, sections[i], &header);
                     words.remaining >= sizeof(struct module_data);) {
                        struct cursor here = words;
                        if (cursor_value(&words, uint64_t) != table)
                                continue;

                        struct module_data module = cursor_value(&here, struct module_data);
                        if (module.parts_of_table[0].data == names)
                                return module.text_start;
                }
        }
        return 0;
}

/* The pointer that a relative relocation puts at `address`, or 0. */
static uint64_t relocated_pointer(struct cursor relocations, uint64_t address)
{
        while (relocations.remaining >= sizeof(Elf64_Rela)) {
                Elf64_Rela relocation = cursor_value(&relocations, Elf64_Rela);
                if (relocation.r_offset == address && ELF64_R_SYM(relocation.r_info) == 0)
                        return relocation.r_addend;
        }
        return 0;
}

/* The same for a position-independent program, in which lld leaves pointers zero. */
static uint64_t text_start_from_relocations(const struct elf_file *file, uint64_t table,
                                            uint64_t names)
{
        const int most_tries = 8;
        GElf_Shdr header;
        const struct cursor all = section_bytes(file, ".rela.dyn", &header);
        struct cursor rest = all;

        for (int tries = 0; tries < most_tries && rest.remaining >= sizeof(Elf64_Rela);) {
                Elf64_Rela relocation = cursor_value(&rest, Elf64_Rela);
                if ((uint64_t)relocation.r_addend != table)
                        continue;

                uint64_t module = relocation.r_offset;
                if (relocated_pointer(all, module + offsetof(struct module_data, parts_of_table)) ==
                    names)
                        return relocated_pointer(all,
                                                 module + offsetof(struct module_data, text_start));
                tries++;
        }
        return 0;
}

/* From Go 1.26, and in some position-independent programs before, the table does not say where
 * Go's code starts. Returns 0 if nothing else does. */
static uint64_t find_text_start(const struct elf_file *file, uint64_t table, uint64_t names)
{
        GElf_Shdr text;

        /* C code, which may be in front of Go's, comes with .eh_frame. */
        if (!elf_file_has_section(file, ".eh_frame") && elf_file_section(file, ".text", &text))
                return text.sh_addr;

        uint64_t start = text_start_from_data(file, table, names);
        return start ? start : text_start_from_relocations(file, table, names);
}

static struct cursor from_offset(struct cursor cursor, uint64_t offset)
{
        cursor_take(&cursor, offset);
        return cursor;
}

static bool read_header(const struct elf_file *file, struct cursor bytes, uint64_t address,
                        struct go_table *out)
{
        struct cursor reader = bytes;
        struct table_header header = cursor_value(&reader, struct table_header);
        if ((header.magic != MAGIC_GO_1_18 && header.magic != MAGIC_GO_1_20) || header.padding ||
            header.pointer_size != 8 ||
            (header.instruction_unit != 1 && header.instruction_unit != 4) ||
            header.function_count >= bytes.remaining / sizeof(struct index_entry) ||
            header.names < sizeof(header) || header.names > 2 * sizeof(header))
                return false;

        if (header.text_start == 0)
                header.text_start = find_text_start(file, address, address + header.names);
        if (header.text_start == 0)
                return false;

        *out = (struct go_table){
                .text_start = header.text_start,
                .function_count = header.function_count,
                .instruction_unit = header.instruction_unit,
                .has_start_lines = header.magic == MAGIC_GO_1_20,
                .names = from_offset(bytes, header.names),
                .values = from_offset(bytes, header.values),
                .functions = from_offset(bytes, header.functions),
        };
        return !out->names.failed && !out->values.failed && !out->functions.failed;
}

bool go_table_open(const struct elf_file *file, struct go_table *out)
{
        /* A C linker merges the table of a position-independent program into the last of these. */
        static const char *const sections[] = { ".gopclntab", ".data.rel.ro.gopclntab",
                                                ".data.rel.ro" };

        for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
                GElf_Shdr header;
                const struct cursor bytes = section_bytes(file, sections[i], &header);

                for (uint64_t offset = 0; offset < bytes.remaining; offset += sizeof(uint64_t))
                        if (read_header(file, from_offset(bytes, offset), header.sh_addr + offset,
                                        out))
                                return true;
        }
        return false;
}

static struct cursor at_index(const struct go_table *table, size_t index)
{
        return from_offset(table->functions, index * sizeof(struct index_entry));
}

size_t go_table_search(const struct go_table *table, uint64_t address)
{
        size_t first = 0;

        for (size_t count = table->function_count; count > 1; count -= count / 2) {
                struct cursor entry = at_index(table, first + count / 2);
                if (table->text_start + cursor_value(&entry, uint32_t) <= address)
                        first += count / 2;
        }
        return first;
}

bool go_table_function(const struct go_table *table, size_t index, struct go_function *out)
{
        struct cursor entries = at_index(table, index);
        struct index_entry entry = cursor_value(&entries, struct index_entry);
        uint32_t end_offset = cursor_value(&entries, uint32_t);

        struct cursor fields = from_offset(table->functions, entry.record_offset);
        struct function_record record = cursor_value(&fields, struct function_record);
        if (table->has_start_lines)
                cursor_take(&fields, sizeof(uint32_t));
        cursor_take(&fields, sizeof(uint8_t)); /* the id of a special function */
        uint8_t flags = cursor_value(&fields, uint8_t);

        struct cursor name = from_offset(table->names, record.name);
        *out = (struct go_function){
                .start = table->text_start + entry.text_offset,
                .end = table->text_start + end_offset,
                .name = cursor_string(&name),
                .writes_sp = flags & FLAG_WRITES_SP,
        };
        if (record.frame_sizes)
                out->frame_sizes = from_offset(table->values, record.frame_sizes);

        return index < table->function_count && !entries.failed && !fields.failed && !name.failed &&
               record.text_offset == entry.text_offset;
}

static uint32_t read_varint(struct cursor *cursor)
{
        uint32_t value = 0;

        for (int shift = 0; shift < 32; shift += 7) {
                uint8_t byte = cursor_value(cursor, uint8_t);
                value |= (uint32_t)(byte & 0x7f) << shift;
                if (!(byte & 0x80))
                        return value;
        }
        cursor->failed = true;
        return 0;
}

bool go_function_next_run(const struct go_table *table, struct go_function *function,
                          struct go_frame_run *run)
{
        if (run->end == 0)
                *run = (struct go_frame_run){ .end = function->start, .size = -1 };

        /* Pairs of a change in size, with its sign in the lowest bit, and a length. */
        uint32_t change = read_varint(&function->frame_sizes);
        uint64_t length = (uint64_t)read_varint(&function->frame_sizes) * table->instruction_unit;

        run->size += change & 1 ? ~(int64_t)(change >> 1) : change >> 1;
        run->start = run->end;
        run->end += length;
        return change != 0 && length != 0 && !function->frame_sizes.failed &&
               run->end <= function->end && run->size >= 0 && run->size < INT32_MAX / 2;
}
