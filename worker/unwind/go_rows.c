#include "worker/unwind/go_rows.h"

#include "lib/base/text.h"
#include "worker/elf/go_table.h"

/* What a function has done so far about its frame pointer. */
enum frame_pointer {
        FP_IS_CALLERS,
        FP_IS_SAVED,
        FP_IS_ONLY_WAY_BACK, /* the stack pointer may be in another stack */
};

static bool is_one_of(const char *name, const char *const names[])
{
        while (*names && !text_equal(name, *names))
                names++;
        return *names;
}

/* Goroutines and threads begin in the first three. The others leave a goroutine for good. */
static const char *const roots[] = { "runtime.goexit", "runtime.mstart",
                                     "runtime.rt0_go", "runtime.clone",
                                     "runtime.mcall",  "runtime.morestack",
                                     "gogo",           NULL };

/* These visit the thread's own stack, and not every version leaves a way back on it. */
static const char *const visitors[] = { "runtime.systemstack", "runtime.asmcgocall", NULL };

#ifdef UNWIND_X86_64
static const bool visitors_keep_frame_pointer = true;

/* The length of the instruction at `code` if it is mov %rsp,%rbp or lea N(%rsp),%rbp, else 0. */
static size_t sets_frame_pointer(const uint8_t *code)
{
        return memcmp(code, "\x48\x89\xe5", 3) == 0       ? 3
               : memcmp(code, "\x48\x8d\x6c\x24", 4) == 0 ? 5
               : memcmp(code, "\x48\x8d\xac\x24", 4) == 0 ? 8
                                                          : 0;
}

static struct unwind_rule rule_of_frame(int32_t size, enum frame_pointer fp)
{
        struct unwind_rule rule = UNWIND_RULE_ENTRY;

        rule.cfa_offset += size;
        if (fp != FP_IS_CALLERS)
                rule.fp = (struct unwind_place){ .how = PLACE_AT_CFA, .offset = -16 };
        if (fp == FP_IS_ONLY_WAY_BACK) {
                rule.cfa_register = REGISTER_FP;
                rule.cfa_offset = 16;
        }
        return rule;
}
#else
static const bool visitors_keep_frame_pointer = false;

/* The length of the instruction at `code` if it is sub x29, sp, #8, else 0. */
static size_t sets_frame_pointer(const uint8_t *code)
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
        if (fp == FP_IS_ONLY_WAY_BACK) {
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
        for (size_t i = 0; code && i < longest_prologue; i += table->instruction_unit)
                if (sets_frame_pointer(code + i))
                        return run.start + i + sets_frame_pointer(code + i);
        return UINT64_MAX;
}

static void paint_function(struct canvas *canvas, const struct go_table *table,
                           struct go_function function, uint64_t end_of_prologue)
{
        /* The instruction that gives up the frame, when the frame pointer is the caller's again. */
        const uint64_t epilogue_size = 4;
        bool has_way_back = visitors_keep_frame_pointer && end_of_prologue != UINT64_MAX;

        if (is_one_of(function.name, roots) ||
            (!has_way_back && is_one_of(function.name, visitors))) {
                canvas_paint(canvas, function.start, function.end,
                             (struct unwind_rule){ .kind = UNWIND_ROOT });
                return;
        }

        for (struct go_frame_run run = { 0 }; go_function_next_run(table, &function, &run);) {
                int32_t size = (int32_t)run.size;
                uint64_t body = size > 0 ? MAX(run.start, end_of_prologue) : run.end;

                canvas_paint(canvas, run.start, run.end, rule_of_frame(size, FP_IS_CALLERS));
                canvas_paint(canvas, body, run.end, rule_of_frame(size, FP_IS_SAVED));
                if (function.writes_sp)
                        canvas_paint(canvas, body, run.end - epilogue_size,
                                     rule_of_frame(size, FP_IS_ONLY_WAY_BACK));
        }
}

bool go_rows_paint(struct canvas *canvas, const struct loaded_binary *binary,
                   const struct segment *segment)
{
        struct go_table table;
        struct go_function function;
        if (!binary->is_go || !go_table_open(binary->file, &table))
                return false;

        for (size_t i = go_table_search(&table, canvas->start);
             go_table_function(&table, i, &function) && function.start < canvas->end; i++)
                paint_function(canvas, &table, function,
                               find_end_of_prologue(&table, function, binary, segment));
        return true;
}
