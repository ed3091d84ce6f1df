#include "query/profile/spin.h"

#include <assert.h>
#include <zlib.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/disassembly/disassembler.h"

enum {
        LONGEST_LOOP = 96,
        LARGEST_FUNCTION = 1 << 20
};

static const char known_spinners[] =
        "^(_*(GI___)?sched_yield|_*pthread_spin_lock|do_spin|__kmp_(wait|yield|x86_pause).*|"
        "runtime\\.(procyield|osyield))(\\.abi0)?$";

struct loop {
        uint32_t binary_id;
        uint64_t start;
        uint64_t end;
};

struct search {
        struct disassembler *disassembler;
        VECTOR(struct loop) loops;
        byte_vector code;
};

static void search_free(struct search *search)
{
        disassembler_free(search->disassembler);
        vector_free(&search->loops);
        vector_free(&search->code);
}

/* The instructions that tell the processor of a spin-wait loop: pause on x86; yield, wfe and isb on
 * arm64. */
static const struct blob spin_hints[] = { { "\xf3\x90", 2 },
                                          { "\x3f\x20\x03\xd5", 4 },
                                          { "\x5f\x20\x03\xd5", 4 },
                                          { "\xdf\x3f\x03\xd5", 4 } };

static bool is_spin_hint(const uint8_t *bytes, size_t length)
{
        for (size_t i = 0; i < ARRAY_SIZE(spin_hints); i++)
                if (length == spin_hints[i].size && memcmp(bytes, spin_hints[i].data, length) == 0)
                        return true;
        return false;
}

static bool may_have_spin_hint(const byte_vector *code)
{
        for (size_t i = 0; i < ARRAY_SIZE(spin_hints); i++)
                if (memmem(code->items, code->count, spin_hints[i].data, spin_hints[i].size))
                        return true;
        return false;
}

/* Adds the short loops in `search->code` that have a spin hint and make no call. */
static int find_loops(struct search *search, const struct code_row *row)
{
        const uint8_t *code = search->code.items;
        size_t size = search->code.count;
        uint64_t last_hint_end = 0, last_call_end = 0;

        for (size_t at = 0; at < size;) {
                struct instruction instruction =
                        search->disassembler->decode(search->disassembler, code + at, size - at,
                                                     row->file_offset + at, /* text= */ NULL);
                uint64_t end = instruction.address + instruction.length;

                if (is_spin_hint(code + at, instruction.length))
                        last_hint_end = end;
                if (instruction.kind == INSTRUCTION_CALL)
                        last_call_end = end;

                bool closes_loop =
                        instruction.has_target && end - instruction.target <= LONGEST_LOOP &&
                        last_hint_end > instruction.target && last_call_end <= instruction.target;
                if (closes_loop) {
                        struct loop loop = {
                                .binary_id = row->binary_id,
                                .start = instruction.target,
                                .end = end,
                        };

                        if (vector_push(&search->loops, loop) < 0)
                                return -ENOMEM;
                }
                at += instruction.length;
        }
        return 0;
}

static int take_code(void *context, const void *scanned)
{
        struct search *search = context;
        const struct code_row *row = scanned;
        uLongf size = row->size;

        search->code.count = 0;
        if (size == 0 || size > LARGEST_FUNCTION)
                return 0;
        if (vector_reserve(&search->code, size) < 0)
                return -ENOMEM;
        if (uncompress(search->code.items, &size, row->deflated.data, row->deflated.size) != Z_OK) {
                log_ignored(-EBADMSG, /* err= */ NULL, "inflating row %u of code", row->id);
                return 0;
        }

        search->code.count = size;
        if (!may_have_spin_hint(&search->code))
                return 0;

        return find_loops(search, row);
}

/* Code that cannot be decoded leaves only the functions' names to go by. */
static int search_code(struct search *search, const struct session *session, struct error *err)
{
        struct error ignored = { 0 };

        int r = disassembler_new(session->row.architecture, &search->disassembler, &ignored);
        if (r < 0) {
                log_ignored(r, &ignored, "looking for spin-wait loops");
                return 0;
        }

        return session_reader_scan(session->reader, TABLE_CODE, take_code, search, err);
}

static bool is_in_loop(const struct search *search, const struct frame_row *frame)
{
        vector_foreach(loop, &search->loops)
                if (loop->binary_id == frame->binary_id && frame->file_offset >= loop->start &&
                    frame->file_offset < loop->end)
                        return true;
        return false;
}

int spin_find(const struct session *session, const regex_t *more, byte_vector *is_spinning,
              struct error *err)
{
        _cleanup_(search_free) struct search search = { 0 };
        _cleanup_(pattern_freep) regex_t *known = NULL;
        _cleanup_vector_ byte_vector spinners = { 0 };

        assert(is_spinning->count == 0);

        int r = pattern_compile(known_spinners, &known, err);
        if (r < 0)
                return r;

        r = search_code(&search, session, err);
        if (r < 0)
                return r;

        if (vector_extend_to(&spinners, session->functions.count) < 0 ||
            vector_extend_to(is_spinning, session->locations.count) < 0)
                return -ENOMEM;

        for (size_t id = 1; id < spinners.count; id++) {
                const char *name = session->functions.items[id].name;
                spinners.items[id] =
                        !session_module(session, id)->traits->is_kernel &&
                        (pattern_matches(known, name) || (more && pattern_matches(more, name)));
        }

        for (size_t i = 0; i < session->locations.count; i++) {
                const struct location_row *location = &session->locations.items[i];

                is_spinning->items[i] =
                        spinners.items[location->function_id] ||
                        is_in_loop(&search, &session->frames.items[location->frame_id]);
        }
        return 0;
}
