#include "worker/unwind/known_code.h"

enum {
        LONGEST_STUB = 128
};

/* Instructions that are recognised by their bytes. The rule holds from `first` up to `last` bytes
 * after their start, where -1 stands for a return address that points at them. */
struct idiom {
        const char *bytes;
        size_t length;
        size_t rarest; /* the place of a byte that other code seldom has */
        int first;
        int last;
        enum unwind_kind kind;
};

#define BYTES(text) text, sizeof(text) - 1

#ifdef UNWIND_X86_64
static const struct idiom idioms[] = {
        /* What a signal handler returns to: rt_sigreturn. */
        { BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), 8, -1, 9, UNWIND_SIGNAL },
        /* What the function of makecontext() returns to. */
        { BYTES("\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"), 2, -1, 0, UNWIND_ROOT },
        /* clone and clone3, and the test that parts the child from the parent. */
        { BYTES("\xb8\x38\0\0\0\x0f\x05\x48\x85\xc0\x7c"), 1, 5, 15, UNWIND_CLONE },
        { BYTES("\xb8\xb3\x01\0\0\x0f\x05\x48\x85\xc0\x7c"), 1, 5, 15, UNWIND_CLONE },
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
        { BYTES("\x68\x11\x80\xd2\x01\0\0\xd4"), 7, -1, 8, UNWIND_SIGNAL },
        /* What the function of makecontext() returns to, with its padding: nop or bti c. */
        { BYTES("\x1f\x20\x03\xd5\x1f\x20\x03\xd5\xe0\x03\x13\xaa"), 3, 3, 4, UNWIND_ROOT },
        { BYTES("\x1f\x20\x03\xd5\x5f\x24\x03\xd5\xe0\x03\x13\xaa"), 3, 3, 4, UNWIND_ROOT },
        /* clone, and the test that parts the child from the parent. */
        { BYTES("\x88\x1b\x80\xd2\x01\0\0\xd4\x1f\0\0\xf1"), 7, 8, 16, UNWIND_CLONE },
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

static void paint_idiom(struct canvas *canvas, const struct loaded_binary *binary,
                        const struct segment *segment, const struct idiom *idiom)
{
        /* One that begins on another page may reach into this one. */
        const uint64_t margin = 16;
        uint64_t from = canvas->start - MIN(canvas->start - segment->address, margin);
        uint64_t size = MIN(canvas->end + margin, segment->address + segment->size) - from;
        const uint8_t *code =
                elf_file_bytes(binary->file, from - segment->address + segment->file_offset, size);

        struct unwind_rule rule = entry_rule;
        rule.kind = idiom->kind;

        for (const uint8_t *found = code; found && (found = find_idiom(idiom, found, code + size));
             found += idiom->length) {
                uint64_t address = from + (found - code);

                /* A stack starts at the first byte of a function, and never within one. */
                const struct frame_range *around =
                        frame_index_find(&binary->frame_index, address + idiom->last);
                /* During the system call, the program counter is just past it. */
                if (idiom->kind == UNWIND_SIGNAL && !around)
                        canvas_paint(canvas, address + idiom->last, address + idiom->last + 1,
                                     rule);
                if (idiom->kind != UNWIND_ROOT || !around || around->start == address + idiom->last)
                        canvas_paint(canvas, address + idiom->first, address + idiom->last, rule);
        }
}

/* The first touch of a library's code is a page fault in _init, so these are sampled often. */
static void paint_stub(struct canvas *canvas, const struct loaded_binary *binary,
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

        canvas_paint(canvas, header.sh_addr, header.sh_addr + header.sh_size, entry_rule);
        canvas_paint(canvas, header.sh_addr + (prologue - code) + sizeof(stub_prologue),
                     header.sh_addr + (epilogue - code) + sizeof(stub_epilogue), stub_rule);
}

/* The dynamic linker's entry point, and musl's, are a few instructions with no information. */
static void paint_entry_point(struct canvas *canvas, const struct loaded_binary *binary)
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
                canvas_paint(canvas, entry, end, (struct unwind_rule){ .kind = UNWIND_ROOT });
}

void known_code_paint(struct canvas *canvas, const struct loaded_binary *binary,
                      const struct segment *segment)
{
        paint_entry_point(canvas, binary);
        paint_stub(canvas, binary, ".init");
        paint_stub(canvas, binary, ".fini");
        for (size_t i = 0; i < ARRAY_SIZE(idioms); i++)
                paint_idiom(canvas, binary, segment, &idioms[i]);
}
