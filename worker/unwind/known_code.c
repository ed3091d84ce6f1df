#include "worker/unwind/known_code.h"

#include <assert.h>

enum {
        LONGEST_STUB = 128
};

/* Instructions that are recognised by their bytes. The rule holds from `first` up to `last` bytes
 * after their start, where -1 stands for a return address that points at them. */
struct idiom {
        const char *bytes;
        size_t length;
        size_t rarest; /* the index of a byte that other code seldom has */
        int first;
        int last;
        enum unwind_kind kind;
};

#define BYTES(text) .bytes = (text), .length = sizeof(text) - 1

#ifdef UNWIND_X86_64
static const struct idiom idioms[] = {
        /* What a signal handler returns to: rt_sigreturn. */
        { BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), .rarest = 8, .first = -1, .last = 9,
          .kind = UNWIND_SIGNAL },
        /* What the function of makecontext() returns to. */
        { BYTES("\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"), .rarest = 2, .first = -1, .last = 0,
          .kind = UNWIND_ROOT },
        /* clone and clone3, and the test that parts the child from the parent. */
        { BYTES("\xb8\x38\0\0\0\x0f\x05\x48\x85\xc0\x7c"), .rarest = 1, .first = 5, .last = 15,
          .kind = UNWIND_CLONE },
        { BYTES("\xb8\xb3\x01\0\0\x0f\x05\x48\x85\xc0\x7c"), .rarest = 1, .first = 5, .last = 15,
          .kind = UNWIND_CLONE },
};

/* How _init and _fini begin and end: sub $8,%rsp, and add $8,%rsp before ret. */
static const uint8_t stub_prologue[] = { 0x48, 0x83, 0xec, 0x08 };
static const uint8_t stub_epilogue[] = { 0x48, 0x83, 0xc4, 0x08 };
static const struct unwind_rule stub_rule = {
        .kind = UNWIND_REGISTER,
        .cfa_register = REGISTER_SP,
        .cfa_offset = 16,
        .return_address = { .how = PLACE_AT_CFA, .offset = -8 },
};
#else
static const struct idiom idioms[] = {
        /* What a signal handler returns to: rt_sigreturn. */
        { BYTES("\x68\x11\x80\xd2\x01\0\0\xd4"), .rarest = 7, .first = -1, .last = 8,
          .kind = UNWIND_SIGNAL },
        /* What the function of makecontext() returns to, with its padding: nop or bti c. */
        { BYTES("\x1f\x20\x03\xd5\x1f\x20\x03\xd5\xe0\x03\x13\xaa"), .rarest = 3, .first = 3,
          .last = 4, .kind = UNWIND_ROOT },
        { BYTES("\x1f\x20\x03\xd5\x5f\x24\x03\xd5\xe0\x03\x13\xaa"), .rarest = 3, .first = 3,
          .last = 4, .kind = UNWIND_ROOT },
        /* clone, and the test that parts the child from the parent. */
        { BYTES("\x88\x1b\x80\xd2\x01\0\0\xd4\x1f\0\0\xf1"), .rarest = 7, .first = 8, .last = 16,
          .kind = UNWIND_CLONE },
};

/* How _init and _fini begin and end: they push x29 and x30, and pop them. */
static const uint8_t stub_prologue[] = { 0xfd, 0x7b, 0xbf, 0xa9 };
static const uint8_t stub_epilogue[] = { 0xfd, 0x7b, 0xc1, 0xa8 };
static const struct unwind_rule stub_rule = {
        .kind = UNWIND_REGISTER,
        .cfa_register = REGISTER_SP,
        .cfa_offset = 16,
        .return_address = { .how = PLACE_AT_CFA, .offset = -8 },
        .fp = { .how = PLACE_AT_CFA, .offset = -16 },
};
#endif

static const struct unwind_rule entry_rule = UNWIND_RULE_ENTRY;

/* Every page of code is searched, and memchr() is many times faster than memmem(). */
static const uint8_t *find_idiom(const struct idiom *idiom, const uint8_t *from, const uint8_t *end)
{
        for (; (size_t)(end - from) >= idiom->length; from++) {
                const uint8_t *byte = memchr(from + idiom->rarest, idiom->bytes[idiom->rarest],
                                             end - from - idiom->length + 1);
                if (!byte)
                        break;

                from = byte - idiom->rarest;
                if (from[0] == (uint8_t)idiom->bytes[0] &&
                    memcmp(from, idiom->bytes, idiom->length) == 0)
                        return from;
        }
        return NULL;
}

static void add_idiom(struct page_rules *page, const struct loaded_binary *binary,
                      const struct segment *segment, const struct idiom *idiom)
{
        /* An idiom that begins on another page may reach into this one. */
        const uint64_t margin = 16;
        uint64_t from = page->start - MIN(page->start - segment->address, margin);
        uint64_t size = MIN(page->end + margin, segment->address + segment->size) - from;
        const uint8_t *code =
                elf_file_bytes(binary->file, from - segment->address + segment->file_offset, size);

        if (!code)
                return;

        struct unwind_rule rule = entry_rule;
        rule.kind = idiom->kind;

        for (const uint8_t *found = code; (found = find_idiom(idiom, found, code + size));
             found += idiom->length) {
                uint64_t address = from + (found - code);
                uint64_t end = address + idiom->last;
                const struct frame_range *function = frame_index_find(&binary->frame_index, end);

                /* A stack starts at the first byte of a function, and never within one. */
                if (idiom->kind == UNWIND_ROOT && function && function->start != end)
                        continue;

                /* During the system call, the program counter is just past the idiom. */
                if (idiom->kind == UNWIND_SIGNAL && !function)
                        page_rules_set(page, end, end + 1, rule);
                page_rules_set(page, address + idiom->first, end, rule);
        }
}

/* Adds the rules of _init or _fini. They are sampled often, because the first touch of a library's
 * code is a page fault in _init. */
static void add_stub(struct page_rules *page, const struct loaded_binary *binary,
                     const char *section)
{
        GElf_Shdr header;
        if (!elf_file_section(binary->file, section, &header) || header.sh_size > LONGEST_STUB ||
            frame_index_find(&binary->frame_index, header.sh_addr))
                return;

        const uint8_t *code = elf_file_bytes(binary->file, header.sh_offset, header.sh_size);
        if (!code)
                return;

        const uint8_t *prologue =
                memmem(code, header.sh_size, stub_prologue, sizeof(stub_prologue));
        const uint8_t *epilogue =
                memmem(code, header.sh_size, stub_epilogue, sizeof(stub_epilogue));
        if (!prologue || !epilogue)
                return;

        page_rules_set(page, header.sh_addr, header.sh_addr + header.sh_size, entry_rule);
        page_rules_set(page, header.sh_addr + (prologue - code) + sizeof(stub_prologue),
                       header.sh_addr + (epilogue - code) + sizeof(stub_epilogue), stub_rule);
}

/* The dynamic linker's entry point, and musl's, are a few instructions with no information. */
static void add_entry_point(struct page_rules *page, const struct loaded_binary *binary)
{
        const struct frame_index *index = &binary->frame_index;
        uint64_t entry = binary->file->header.e_entry;
        size_t before = vector_count_up_to(&index->sorted, start, entry);

        /* The entry point of a plain library means nothing. */
        if (entry == 0 || binary->is_go || frame_index_find(index, entry) ||
            before == index->sorted.count)
                return;

        uint64_t end = index->sorted.items[before].start;
        if (end - entry <= LONGEST_STUB)
                page_rules_set(page, entry, end, (struct unwind_rule){ .kind = UNWIND_ROOT });
}

void known_code_add_rules(struct page_rules *page, const struct loaded_binary *binary,
                          const struct segment *segment)
{
        assert(binary->has_frame_index);

        add_entry_point(page, binary);
        add_stub(page, binary, ".init");
        add_stub(page, binary, ".fini");
        for (size_t i = 0; i < ARRAY_SIZE(idioms); i++)
                add_idiom(page, binary, segment, &idioms[i]);
}
