#include "worker/patches/jump_targets.h"

#include "lib/base/text.h"
#include "worker/patches/stub_code.h"
#include "worker/probes/probe_flow.h"

#ifndef SHT_RELR
#define SHT_RELR 19
#endif

enum {
        WIDEST_GAPS = 64 << 20, /* between the segments of code */
        MOST_TABLE_ENTRIES = 1 << 16,
        MOST_BASES = 4,
};

/* An address that code takes, and that may be of a table of 32-bit distances. */
struct possible_table {
        uint64_t address;
        uint64_t base;    /* from which they count */
        uint64_t stretch; /* the start of the one that takes it */
};

/* An address of code that is stored among the data. */
struct stored_address {
        uint64_t place;
        uint64_t target;
};

struct search {
        struct jump_targets *targets;
        struct loaded_binary *binary;
        struct disassembler *disassembler;
        bool has_fixed_address;
        VECTOR(GElf_Phdr) segments; /* those that are loaded */
        VECTOR(struct possible_table) tables;
        VECTOR(struct stored_address) stored;
        u64_vector taken; /* the addresses that the current stretch takes */
};

static void search_free(struct search *search)
{
        vector_free(&search->segments);
        vector_free(&search->tables);
        vector_free(&search->stored);
        vector_free(&search->taken);
}

void jump_targets_free(struct jump_targets *targets)
{
        vector_free(&targets->marks);
}

uint64_t jump_targets_stretch_end(const struct jump_targets *targets, uint64_t address)
{
        while ((jump_targets_at(targets, ++address) & (MARK_CODE | MARK_STRETCH)) == MARK_CODE)
                continue;
        return address;
}

bool jump_targets_lead_into(const struct jump_targets *targets, uint64_t entry, uint64_t end)
{
        for (uint64_t address = entry + 1; address < end; address++)
                if (jump_targets_at(targets, address) & MARK_ENTERED)
                        return true;
        return jump_targets_at(targets, entry) & MARK_REENTERED;
}

static void mark(struct search *search, uint64_t address, unsigned marks)
{
        struct jump_targets *targets = search->targets;

        if (address - targets->start < targets->marks.count)
                targets->marks.items[address - targets->start] |= marks;
}

/* For a number that may only happen to look like an address. Returns whether it could be one. */
static bool mark_guess(struct search *search, uint64_t address)
{
        if (!(jump_targets_at(search->targets, address) & MARK_INSTRUCTION))
                return false;

        mark(search, address, MARK_ENTERED);
        return true;
}

/* The bytes of the file from an address to the end of its segment. */
static struct cursor bytes_from(const struct search *search, uint64_t address)
{
        vector_foreach(segment, &search->segments) {
                uint64_t distance = address - segment->p_vaddr;
                if (distance >= segment->p_filesz)
                        continue;

                const uint8_t *bytes =
                        elf_file_bytes(search->binary->file, segment->p_offset, segment->p_filesz);
                if (bytes)
                        return cursor_over(bytes + distance, segment->p_filesz - distance);
        }
        return (struct cursor){ 0 };
}

static void mark_code(struct search *search, uint64_t start, uint64_t size)
{
        uint64_t offset;

        if (!code_file_offset(search->binary, (struct code_range){ start, size }, &offset))
                return;

        for (uint64_t i = 0; i < size; i++)
                mark(search, start + i, MARK_CODE);
        mark(search, start, MARK_STRETCH);
}

static int cut_into_stretches(struct search *search)
{
        const struct loaded_binary *binary = search->binary;
        uint64_t start = UINT64_MAX, end = 0, size = 0;
        GElf_Shdr header;

        vector_foreach(segment, &binary->segments) {
                if (!elf_file_bytes(binary->file, segment->file_offset, segment->size))
                        return -EFBIG;

                size += segment->size;
                start = MIN(start, segment->address);
                end = MAX(end, segment->address + segment->size);
        }
        if (end - start > size + WIDEST_GAPS)
                return -EFBIG;

        search->targets->start = start;
        if (vector_extend_to(&search->targets->marks, end - start) < 0)
                return -ENOMEM;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->file->elf, section));)
                if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
                        mark_code(search, header.sh_addr, header.sh_size);

        vector_foreach(symbol, &binary->symbols.sorted)
                mark(search, symbol->address, MARK_STRETCH | MARK_ENTERED);
        vector_foreach(range, &binary->frame_index.sorted)
                mark(search, range->start, MARK_STRETCH | MARK_ENTERED);
        return 0;
}

/* Whether the stretch is the part that the compiler moved out of the function at `target`. */
static bool is_cold_part_of(const struct search *search, uint64_t stretch, uint64_t target)
{
        const struct symbol *part = symbols_preceding(&search->binary->symbols, stretch);
        if (!part || !strstr(part->name, ".cold"))
                return false;

        const struct symbol *whole = symbols_preceding(&search->binary->symbols, target);
        return whole && whole->address == target &&
               text_after(text_after(part->name, whole->name) ?: "", ".cold");
}

static void notice_branch(struct search *search, const struct instruction *branch,
                          struct code_range stretch)
{
        if (branch->kind == INSTRUCTION_CALL) {
                mark(search, branch->target, MARK_ENTERED);
        } else if (branch->target - stretch.address >= stretch.size) {
                bool is_own = is_cold_part_of(search, stretch.address, branch->target);
                mark(search, branch->target, MARK_ENTERED | (is_own ? MARK_REENTERED : 0));
        }
}

static int add_tables(struct search *search, uint64_t base, uint64_t stretch)
{
        vector_foreach(address, &search->taken) {
                struct possible_table table = { *address, base ?: *address, stretch };

                if (vector_push(&search->tables, table) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* The distances of a switch count from its table. Those of a computed goto count from a label. */
static int notice_addresses(struct search *search, struct code_range stretch, bool jumps_indirectly)
{
        size_t bases = 0;

        vector_foreach(address, &search->taken) {
                mark(search, *address, MARK_ENTERED);
                if (!jumps_indirectly || *address - stretch.address >= stretch.size)
                        continue;

                if (*address == stretch.address)
                        mark(search, *address, MARK_REENTERED);
                if (bases++ < MOST_BASES && add_tables(search, *address, stretch.address) < 0)
                        return -ENOMEM;
        }
        return add_tables(search, /* base= */ 0, stretch.address);
}

static int read_stretch(struct search *search, struct code_range stretch)
{
        struct cursor code = bytes_from(search, stretch.address);
        struct address_loads loads = { 0 };
        bool jumps_indirectly = false;

        search->taken.count = 0;
        for (uint64_t at = 0, size = MIN(stretch.size, code.remaining); at < size;) {
                const uint8_t *bytes = code.position + at;
                struct instruction instruction = search->disassembler->decode(
                        search->disassembler, bytes, size - at, stretch.address + at, NULL);

                mark(search, instruction.address, MARK_INSTRUCTION);
                if (instruction.has_target)
                        notice_branch(search, &instruction, stretch);
                else if (instruction.kind == INSTRUCTION_JUMP)
                        jumps_indirectly = true;

                uint64_t taken = stub_code_address_taken(&loads, &instruction, bytes,
                                                         search->has_fixed_address);
                if (taken && vector_push(&search->taken, taken) < 0)
                        return -ENOMEM;
                at += instruction.length;
        }
        return notice_addresses(search, stretch, jumps_indirectly);
}

static int read_code(struct search *search)
{
        const struct jump_targets *targets = search->targets;

        for (uint64_t at = targets->start; at - targets->start < targets->marks.count;) {
                if (!(jump_targets_at(targets, at) & MARK_CODE)) {
                        at++;
                        continue;
                }

                uint64_t end = jump_targets_stretch_end(targets, at);
                int r = read_stretch(search, (struct code_range){ at, end - at });
                if (r < 0)
                        return r;
                at = end;
        }
        return 0;
}

/* On x86-64, data among the code can put a decoder out of step, and hide the instructions after it.
 * So any other bytes that would be a far jump or a call are taken for one. */
static void find_hidden_branches(_unused_ struct search *search)
{
#ifdef __x86_64__
        vector_foreach(segment, &search->binary->segments) {
                struct cursor code = bytes_from(search, segment->address);

                for (size_t at = 1; at + PATCH_SIZE <= code.remaining; at++) {
                        const uint8_t *opcode = code.position + at;
                        bool is_conditional = opcode[-1] == 0x0f && (opcode[0] & 0xf0) == 0x80;
                        if (!is_conditional && (opcode[0] & 0xfe) != 0xe8)
                                continue;

                        uint64_t address = segment->address + at;
                        int32_t distance;
                        memcpy(&distance, opcode + 1, sizeof(distance));
                        if ((jump_targets_at(search->targets, address - is_conditional) &
                             (MARK_CODE | MARK_INSTRUCTION)) == MARK_CODE)
                                mark_guess(search, address + PATCH_SIZE + distance);
                }
        }
#endif
}

/* A table does not say how long it is. It is read for as long as it leads to instructions. With a
 * `step` of 4, each distance counts from its own entry. */
static void read_table(struct search *search, const struct possible_table *table, uint64_t step)
{
        struct cursor entries = bytes_from(search, table->address);

        for (uint64_t i = 0; i < MOST_TABLE_ENTRIES; i++) {
                uint64_t target = table->base + i * step + cursor_value(&entries, int32_t);
                if (entries.failed || !mark_guess(search, target))
                        return;

                if (target == table->stretch && !step)
                        mark(search, target, MARK_REENTERED);
        }
}

static int notice_stored(struct search *search, struct stored_address stored)
{
        if (!mark_guess(search, stored.target) || stored.place % sizeof(uint64_t) != 0)
                return 0;
        return vector_push(&search->stored, stored);
}

static int read_relocations(struct search *search, Elf_Scn *section, const GElf_Shdr *header)
{
        Elf_Data *symbols =
                elf_section_data(elf_getscn(search->binary->file->elf, header->sh_link));
        Elf_Data *table = elf_section_data(section);
        GElf_Rela relocation;

        for (int i = 0; gelf_getrela(table, i, &relocation); i++) {
                GElf_Sym symbol = { 0 };
                uint32_t number = GELF_R_SYM(relocation.r_info);

                for (size_t byte = 0; byte < sizeof(uint64_t); byte++)
                        mark(search, relocation.r_offset + byte, MARK_ENTERED);
                if (number && (!gelf_getsym(symbols, (int)number, &symbol) || !symbol.st_value))
                        continue;

                struct stored_address stored = { relocation.r_offset,
                                                 symbol.st_value + relocation.r_addend };
                if (notice_stored(search, stored) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int read_stored_words(struct search *search, const GElf_Phdr *segment)
{
        struct cursor data = bytes_from(search, segment->p_vaddr);

        for (size_t at = 0; at + sizeof(uint64_t) <= data.remaining; at++) {
                struct stored_address stored = { .place = segment->p_vaddr + at };

                memcpy(&stored.target, data.position + at, sizeof(stored.target));
                if (notice_stored(search, stored) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int compare_places(const void *left, const void *right)
{
        const struct stored_address *a = left, *b = right;
        return COMPARE(a->place, b->place);
}

static int compare_targets(const void *left, const void *right)
{
        const struct stored_address *a = left, *b = right;
        return COMPARE(a->target, b->target);
}

/* A table that leads into the middle of a function holds its labels. If it has the function's start
 * too, then that is a label as well, and not a pointer for callers. */
static void find_starts_among_labels(struct search *search, struct stored_address *table,
                                     size_t count)
{
        qsort(table, count, sizeof(*table), compare_targets);

        for (size_t i = 1; i < count; i++) {
                uint64_t start = table[i - 1].target, next = table[i].target;

                if (jump_targets_at(search->targets, start) & MARK_STRETCH && next > start &&
                    next < jump_targets_stretch_end(search->targets, start))
                        mark(search, start, MARK_REENTERED);
        }
}

/* Stored addresses that follow one another are taken for one table. */
static void read_address_tables(struct search *search)
{
        struct stored_address *stored = search->stored.items;

        vector_sort(&search->stored, compare_places);
        for (size_t first = 0, end = 1; first < search->stored.count; first = end++) {
                while (end < search->stored.count &&
                       stored[end].place - stored[end - 1].place <= sizeof(uint64_t))
                        end++;
                find_starts_among_labels(search, stored + first, end - first);
        }
}

/* Where the file has a fixed address, or packed relocations, addresses are stored as they are. */
static int read_data(struct search *search)
{
        bool has_packed_relocations = false;
        GElf_Shdr header;

        for (Elf_Scn *section = NULL;
             (section = elf_nextscn(search->binary->file->elf, section));) {
                if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC))
                        continue;

                has_packed_relocations |= header.sh_type == SHT_RELR;
                if (header.sh_type == SHT_RELA && read_relocations(search, section, &header) < 0)
                        return -ENOMEM;
        }

        vector_foreach(segment, &search->segments) {
                bool has_addresses = search->has_fixed_address ||
                                     (has_packed_relocations && segment->p_flags & PF_W);

                if (has_addresses && read_stored_words(search, segment) < 0)
                        return -ENOMEM;
        }
        read_address_tables(search);

        vector_foreach(table, &search->tables) {
                read_table(search, table, /* step= */ 0);
                if (table->base == table->address)
                        read_table(search, table, /* step= */ sizeof(int32_t));
        }
        return 0;
}

int jump_targets_find(struct jump_targets *targets, struct loaded_binary *binary,
                      struct disassembler *disassembler)
{
        _cleanup_(search_free) struct search search = {
                .targets = targets,
                .binary = binary,
                .disassembler = disassembler,
                .has_fixed_address = binary->file->header.e_type == ET_EXEC,
        };
        GElf_Phdr segment;

        if (targets->has_searched)
                return 0;
        targets->has_searched = true;

        for (int i = 0; i < SEGMENT_LIMIT && gelf_getphdr(binary->file->elf, i, &segment); i++)
                if (segment.p_type == PT_LOAD && vector_push(&search.segments, segment) < 0)
                        return -ENOMEM;

        if (loaded_binary_load_symbols(binary) < 0 || loaded_binary_load_frame_index(binary) < 0)
                return -ENOMEM;

        int r = cut_into_stretches(&search);
        if (r < 0)
                return r;

        r = read_code(&search);
        if (r < 0)
                return r;

        find_hidden_branches(&search);
        return read_data(&search);
}
