#include "worker/unwind/known_code.h"

#include <assert.h>

enum {
        LONGEST_STUB = 128
};

/* A rule that holds from `first` up to `last` bytes after the start of an idiom, where -1 stands
 * for a return address that points at it. */
struct span {
        int first;
        int last;
        enum unwind_kind kind;
        const struct unwind_rule *rule; /* NULL for that of a function's entry */
};

/* Instructions that are recognised by their bytes. */
struct idiom {
        const char *bytes;
        size_t length;
        size_t rarest;        /* the index of a byte that other code seldom has */
        bool begins_function; /* the first span ends where a function begins, and never within one
                               */
        struct span spans[4];
};

#define BYTES(text) .bytes = (text), .length = sizeof(text) - 1

#ifdef UNWIND_X86_64
/* Boost.Context saves the registers on one stack, and takes them off another that is laid out
 * alike. Later versions leave room there for a stack guard too. */
#define LEAVING_FIBER(frame_size)                                                                  \
        {                                                                                          \
                .kind = UNWIND_REGISTER, .cfa_register = REGISTER_SP, .cfa_offset = (frame_size),  \
                .return_address = { .how = PLACE_AT_CFA, .offset = -8 },                           \
        }
#define ENTERING_FIBER(frame_size)                                                                 \
        {                                                                                          \
                .kind = UNWIND_REGISTER, .cfa_register = REGISTER_SP, .cfa_offset = (frame_size),  \
                .clobbered = REGISTERS_CALLEE_SAVED,                                               \
                .return_address = { .how = PLACE_AT_CFA, .offset = -8 },                           \
                .fp = { .how = PLACE_AT_CFA, .offset = -16 },                                      \
                .base = { .how = PLACE_AT_CFA, .offset = -24 },                                    \
        }

static const struct unwind_rule leaving_fiber = LEAVING_FIBER(64);
static const struct unwind_rule entering_fiber = ENTERING_FIBER(64);
static const struct unwind_rule leaving_guarded_fiber = LEAVING_FIBER(72);
static const struct unwind_rule entering_guarded_fiber = ENTERING_FIBER(72);
static const struct unwind_rule entered_fiber = {
        .kind = UNWIND_REGISTER,
        .cfa_register = REGISTER_SP,
        .return_address = { .how = PLACE_IN_REGISTER, .reg = 8 },
};

static const struct idiom idioms[] = {
        /* What a signal handler returns to: rt_sigreturn. */
        { BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), .rarest = 8,
          .spans = { { .first = -1, .last = 9, .kind = UNWIND_SIGNAL } } },
        /* What the function of makecontext() returns to. */
        { BYTES("\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"), .rarest = 2, .begins_function = true,
          .spans = { { .first = -1, .last = 0, .kind = UNWIND_ROOT } } },
        /* clone and clone3, and the test that parts the child from the parent. */
        { BYTES("\xb8\x38\0\0\0\x0f\x05\x48\x85\xc0\x7c"), .rarest = 1,
          .spans = { { .first = 5, .last = 15, .kind = UNWIND_CLONE } } },
        { BYTES("\xb8\xb3\x01\0\0\x0f\x05\x48\x85\xc0\x7c"), .rarest = 1,
          .spans = { { .first = 5, .last = 15, .kind = UNWIND_CLONE } } },
        /* The child in musl's clone. */
        { BYTES("\x31\xed\x5f\x41\xff\xd1"), .rarest = 5,
          .spans = { { .first = 0, .last = 6, .kind = UNWIND_ROOT } } },
        /* Where a fiber of Boost.Context starts, and what it returns to, without and with endbr64.
         */
        { BYTES("\x55\xff\xe3\x48\x31\xff\xe8"), .rarest = 2,
          .spans = { { .first = 0, .last = 3, .kind = UNWIND_ROOT } } },
        { BYTES("\x55\xff\xe3\xf3\x0f\x1e\xfa\x48\x31\xff\xe8"), .rarest = 2,
          .spans = { { .first = 0, .last = 3, .kind = UNWIND_ROOT } } },
        /* jump_fcontext, with which it switches between fibers, as in Boost 1.74. */
        { BYTES("\x48\x8d\x64\x24\xc8\x0f\xae\x1c\x24\xd9\x7c\x24\x04\x4c\x89\x64\x24\x08"
                "\x4c\x89\x6c\x24\x10\x4c\x89\x74\x24\x18\x4c\x89\x7c\x24\x20\x48\x89\x5c\x24\x28"
                "\x48\x89\x6c\x24\x30\x48\x89\xe0\x48\x89\xfc\x4c\x8b\x44\x24\x38\x0f\xae\x14\x24"
                "\xd9\x6c\x24\x04\x4c\x8b\x64\x24\x08\x4c\x8b\x6c\x24\x10\x4c\x8b\x74\x24\x18"
                "\x4c\x8b\x7c\x24\x20\x48\x8b\x5c\x24\x28\x48\x8b\x6c\x24\x30\x48\x8d\x64\x24\x40"
                "\x48\x89\xf2\x48\x89\xc7\x41\xff\xe0"),
          .rarest = 6,
          .spans = { { .first = 0, .last = 5, .kind = UNWIND_REGISTER },
                     { .first = 5, .last = 49, .kind = UNWIND_REGISTER, .rule = &leaving_fiber },
                     { .first = 49, .last = 97, .kind = UNWIND_REGISTER, .rule = &entering_fiber },
                     { .first = 97,
                       .last = 106,
                       .kind = UNWIND_REGISTER,
                       .rule = &entered_fiber } } },
        /* The same, as in Boost 1.83 and 1.88. */
        { BYTES("\x48\x8d\x64\x24\xc0\x0f\xae\x1c\x24\xd9\x7c\x24\x04\x4c\x89\x64\x24\x10"
                "\x4c\x89\x6c\x24\x18\x4c\x89\x74\x24\x20\x4c\x89\x7c\x24\x28\x48\x89\x5c\x24\x30"
                "\x48\x89\x6c\x24\x38\x48\x89\xe0\x48\x89\xfc\x4c\x8b\x44\x24\x40\x0f\xae\x14\x24"
                "\xd9\x6c\x24\x04\x4c\x8b\x64\x24\x10\x4c\x8b\x6c\x24\x18\x4c\x8b\x74\x24\x20"
                "\x4c\x8b\x7c\x24\x28\x48\x8b\x5c\x24\x30\x48\x8b\x6c\x24\x38\x48\x8d\x64\x24\x48"
                "\x48\x89\xf2\x48\x89\xc7\x41\xff\xe0"),
          .rarest = 6,
          .spans = { { .first = 0, .last = 5, .kind = UNWIND_REGISTER },
                     { .first = 5,
                       .last = 49,
                       .kind = UNWIND_REGISTER,
                       .rule = &leaving_guarded_fiber },
                     { .first = 49,
                       .last = 97,
                       .kind = UNWIND_REGISTER,
                       .rule = &entering_guarded_fiber },
                     { .first = 97,
                       .last = 106,
                       .kind = UNWIND_REGISTER,
                       .rule = &entered_fiber } } },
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
        { BYTES("\x68\x11\x80\xd2\x01\0\0\xd4"), .rarest = 7,
          .spans = { { .first = -1, .last = 8, .kind = UNWIND_SIGNAL } } },
        /* What the function of makecontext() returns to, with its padding: nop or bti c. */
        { BYTES("\x1f\x20\x03\xd5\x1f\x20\x03\xd5\xe0\x03\x13\xaa"), .rarest = 3,
          .begins_function = true, .spans = { { .first = 3, .last = 4, .kind = UNWIND_ROOT } } },
        { BYTES("\x1f\x20\x03\xd5\x5f\x24\x03\xd5\xe0\x03\x13\xaa"), .rarest = 3,
          .begins_function = true, .spans = { { .first = 3, .last = 4, .kind = UNWIND_ROOT } } },
        /* clone, and the test that parts the child from the parent. */
        { BYTES("\x88\x1b\x80\xd2\x01\0\0\xd4\x1f\0\0\xf1"), .rarest = 7,
          .spans = { { .first = 8, .last = 16, .kind = UNWIND_CLONE } } },
        /* The child in musl's clone. */
        { BYTES("\xe1\x03\xc1\xa8\x20\0\x3f\xd6\xa8\x0b\x80\xd2"), .rarest = 7,
          .spans = { { .first = 0, .last = 8, .kind = UNWIND_ROOT } } },
        /* What a fiber of Boost.Context returns to, at the end of make_fcontext. */
        { BYTES("\x01\x4c\0\xf9\xc0\x03\x5f\xd6\0\0\x80\xd2"), .rarest = 1,
          .spans = { { .first = 7, .last = 8, .kind = UNWIND_ROOT } } },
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

static void add_spans(struct page_rules *page, const struct loaded_binary *binary,
                      const struct idiom *idiom, uint64_t address)
{
        uint64_t end = address + idiom->spans[0].last;
        const struct frame_range *function = frame_index_find(&binary->frame_index, end);
        if (idiom->begins_function && function && function->start != end)
                return;

        for (size_t i = 0; i < ARRAY_SIZE(idiom->spans); i++) {
                const struct span *span = &idiom->spans[i];
                struct unwind_rule rule = span->rule ? *span->rule : entry_rule;

                /* During the system call, the program counter is just past the idiom. */
                bool covers_next = span->kind == UNWIND_SIGNAL && !function;

                rule.kind = span->kind;
                page_rules_set(page, address + span->first, address + span->last + covers_next,
                               rule);
        }
}

static void add_idiom(struct page_rules *page, const struct loaded_binary *binary,
                      const struct segment *segment, const struct idiom *idiom)
{
        /* An idiom that begins on another page may reach into this one. */
        const uint64_t margin = idiom->length + 16;
        uint64_t from = page->start - MIN(page->start - segment->address, margin);
        uint64_t size = MIN(page->end + margin, segment->address + segment->size) - from;
        const uint8_t *code =
                elf_file_bytes(binary->file, from - segment->address + segment->file_offset, size);

        if (!code)
                return;

        for (const uint8_t *found = code; (found = find_idiom(idiom, found, code + size));
             found += idiom->length)
                add_spans(page, binary, idiom, from + (found - code));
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

/* The dynamic linker's entry point is a few instructions with no information, and several calls. */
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
