#include "worker/unwind/go_rows.h"

#include "lib/base/text.h"
#include "worker/elf/go_table.h"

/* What a function has done so far about its frame pointer. */
enum frame_pointer {
        FP_IS_CALLERS,
        FP_IS_SAVED,
        FP_GIVES_CFA, /* it is saved, and the stack pointer may be in another stack */
};

static bool is_one_of(const char *name, const char *const names[])
{
        while (*names && !text_equal(name, *names))
                names++;
        return *names;
}

/* Where stacks end. Goroutines and threads begin in some of these, and the others switch away from
 * a goroutine and never return to it. */
static const char *const roots[] = { "runtime.goexit", "runtime.mstart",
                                     "runtime.rt0_go", "runtime.clone",
                                     "runtime.mcall",  "runtime.morestack",
                                     "gogo",           NULL };

/* These run a function on the thread's system stack. Only a frame pointer leads from there back to
 * the goroutine's stack, and not every version of Go keeps one. */
static const char *const stack_switchers[] = { "runtime.systemstack", "runtime.asmcgocall", NULL };

#ifdef UNWIND_X86_64
static const bool switchers_keep_frame_pointer = true;

/* The length of the instruction at `code` if it is mov %rsp,%rbp or lea N(%rsp),%rbp, else 0. */
static size_t frame_pointer_setup_length(const uint8_t *code)
{
        if (memcmp(code, "\x48\x89\xe5", 3) == 0)
                return 3;
        if (memcmp(code, "\x48\x8d\x6c\x24", 4) == 0)
                return 5;
        if (memcmp(code, "\x48\x8d\xac\x24", 4) == 0)
                return 8;
        return 0;
}

static struct unwind_rule rule_of_frame(int32_t size, enum frame_pointer fp)
{
        struct unwind_rule rule = UNWIND_RULE_ENTRY;

        rule.cfa_offset += size;
        if (fp != FP_IS_CALLERS)
                rule.fp = (struct unwind_place){ .how = PLACE_AT_CFA, .offset = -16 };
        if (fp == FP_GIVES_CFA) {
                rule.cfa_register = REGISTER_FP;
                rule.cfa_offset = 16;
        }
        return rule;
}
#else
static const bool switchers_keep_frame_pointer = false;

/* The length of the instruction at `code` if it is sub x29, sp, #8, else 0. */
static size_t frame_pointer_setup_length(const uint8_t *code)
{
        return memcmp(code, "\xfd\x23\x00\xd1", 4) == 0 ? 4 : 0;
}

/* The return address is at the bottom of the frame, and the frame pointer just below it. */
static struct unwind_rule rule_of_frame(int32_t size, enum frame_pointer fp)
{
        struct unwind_rule rule = UNWIND_RULE_ENTRY;

        rule.cfa_offset = size;
        if (size > 0)
                rule.return_address = (struct unwind_place){ .how = PLACE_AT_CFA, .offset = -size };
        if (fp != FP_IS_CALLERS)
                rule.fp = (struct unwind_place){ .how = PLACE_AT_CFA, .offset = -size - 8 };
        if (fp == FP_GIVES_CFA) {
                rule.cfa_register = REGISTER_FP;
                rule.cfa_offset = size + 8;
        }
        return rule;
}
#endif

/* The address from which the function has a frame pointer of its own, or UINT64_MAX. */
static uint64_t find_end_of_prologue(const struct go_table *table, struct go_function function,
                                     const struct loaded_binary *binary,
                                     const struct segment *segment)
{
        const size_t longest_prologue = 16, compared = 4;
        struct go_frame_run run = { 0 };

        do {
                if (!go_function_next_run(table, &function, &run))
                        return UINT64_MAX;
        } while (run.size == 0);

        const uint8_t *code =
                elf_file_bytes(binary->file, run.start - segment->address + segment->file_offset,
                               longest_prologue + compared);
        if (!code)
                return UINT64_MAX;

        for (size_t i = 0; i < longest_prologue; i += table->instruction_unit) {
                size_t length = frame_pointer_setup_length(code + i);
                if (length > 0)
                        return run.start + i + length;
        }
        return UINT64_MAX;
}

static void add_function(struct page_rules *page, const struct go_table *table,
                         struct go_function function, uint64_t end_of_prologue)
{
        /* At the last instruction of a run, which releases the frame, the frame pointer is already
         * the caller's again. */
        const uint64_t epilogue_size = 4;
        bool can_leave_system_stack = switchers_keep_frame_pointer && end_of_prologue != UINT64_MAX;

        if (is_one_of(function.name, roots) ||
            (!can_leave_system_stack && is_one_of(function.name, stack_switchers))) {
                page_rules_set(page, function.start, function.end,
                               (struct unwind_rule){ .kind = UNWIND_ROOT });
                return;
        }

        for (struct go_frame_run run = { 0 }; go_function_next_run(table, &function, &run);) {
                int32_t size = (int32_t)run.size;
                uint64_t body = size > 0 ? MAX(run.start, end_of_prologue) : run.end;

                page_rules_set(page, run.start, run.end, rule_of_frame(size, FP_IS_CALLERS));
                page_rules_set(page, body, run.end, rule_of_frame(size, FP_IS_SAVED));
                if (function.writes_sp)
                        page_rules_set(page, body, run.end - epilogue_size,
                                       rule_of_frame(size, FP_GIVES_CFA));
        }
}

bool go_rows_add_rules(struct page_rules *page, const struct loaded_binary *binary,
                       const struct segment *segment)
{
        struct go_table table;
        struct go_function function;
        if (!binary->is_go || !go_table_open(binary->file, &table))
                return false;

        for (size_t i = go_table_search(&table, page->start);
             go_table_function(&table, i, &function) && function.start < page->end; i++)
                add_function(page, &table, function,
                             find_end_of_prologue(&table, function, binary, segment));
        return true;
}
