/* How to get from one frame to its caller: a row of call-frame information, cut down to the
 * registers that a walk needs. The worker makes rules, and unwind_step.h applies them. */
#pragma once

#include <linux/types.h>

/* Registers go by their DWARF numbers. The base register is the one callee-saved register, other
 * than the frame pointer, that frames are addressed by in practice. */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define UNWIND_X86_64 1
enum {
        REGISTER_RESULT = 0,
        REGISTER_BASE = 3,
        REGISTER_FP = 6,
        REGISTER_SP = 7,
        REGISTER_COUNT = 16,
        REGISTERS_CALLEE_SAVED = 1 << 3 | 1 << 6 | 0xf << 12,
};
#define REGISTERS_LOST_BY_FRAME_POINTER REGISTERS_CALLEE_SAVED
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define UNWIND_ARM64 1
enum {
        REGISTER_RESULT = 0,
        REGISTER_BASE = 19,
        REGISTER_FP = 29,
        REGISTER_LINK = 30,
        REGISTER_SP = 31,
        REGISTER_COUNT = 32,
        REGISTERS_CALLEE_SAVED = 0x7ff << 19,
};
#define UNWIND_ADDRESS_MASK ((1ULL << 48) - 1) /* pointer authentication signs the bits above */
/* The frame record may lie anywhere in the frame, so it gives only a lower bound for SP. */
#define REGISTERS_LOST_BY_FRAME_POINTER (REGISTERS_CALLEE_SAVED | 1U << REGISTER_SP)
#else
#error "hotline supports x86-64 and arm64"
#endif

/* Rows are made and loaded for one such page of a file at a time. */
enum {
        UNWIND_PAGE_SHIFT = 16,
        UNWIND_PAGE_SIZE = 1 << UNWIND_PAGE_SHIFT
};

/* The CFA is the canonical frame address: the caller's stack pointer. */
enum unwind_kind {
        UNWIND_NO_INFORMATION,
        UNWIND_UNSUPPORTED,  /* an expression that none of the kinds below can stand for */
        UNWIND_ROOT,         /* the function has no caller */
        UNWIND_SIGNAL,       /* the caller's registers are in the kernel's signal frame */
        UNWIND_REGISTER,     /* CFA = register + offset */
        UNWIND_LOAD,         /* CFA = *(register + offset) + addend */
        UNWIND_INDEXED_LOAD, /* CFA = *(register + offset + 8 * index register) + addend */
        UNWIND_PLT,          /* CFA = register + offset, and 8 more where pc % 16 >= addend */
        UNWIND_CLONE,        /* as UNWIND_REGISTER in the parent; the child has no caller */
        UNWIND_KIND_COUNT,
};

/* Where the caller's value of a register is. */
struct unwind_place {
        __s32 offset;
        __u16 how;
        __u16 reg;
};

enum unwind_how {
        PLACE_UNCHANGED,
        PLACE_UNKNOWN,
        PLACE_AT_CFA,      /* in memory at CFA + offset */
        PLACE_AT_REGISTER, /* in memory at reg + offset */
        PLACE_IN_REGISTER,
};

struct unwind_rule {
        __u8 kind;
        __u8 cfa_register;
        __u16 cfa_index_register;
        __s32 cfa_offset;
        __s32 cfa_addend;
        __u32 clobbered; /* a bit for each other register that no longer holds the caller's value */
        struct unwind_place return_address;
        struct unwind_place fp;
        struct unwind_place base;
};

/* The rule at the first instruction of any function. */
#ifdef UNWIND_X86_64
#define UNWIND_RULE_ENTRY                                                                          \
        {                                                                                          \
                .kind = UNWIND_REGISTER, .cfa_register = REGISTER_SP, .cfa_offset = 8,             \
                .return_address = { .how = PLACE_AT_CFA, .offset = -8 },                           \
        }
#else
#define UNWIND_RULE_ENTRY                                                                          \
        {                                                                                          \
                .kind = UNWIND_REGISTER, .cfa_register = REGISTER_SP,                              \
                .return_address = { .how = PLACE_IN_REGISTER, .reg = REGISTER_LINK },              \
        }
#endif

/* The rule of a function that keeps a frame pointer, after its prologue. */
#define UNWIND_RULE_FRAME_POINTER                                                                  \
        {                                                                                          \
                .kind = UNWIND_REGISTER, .cfa_register = REGISTER_FP, .cfa_offset = 16,            \
                .clobbered = REGISTERS_LOST_BY_FRAME_POINTER,                                      \
                .return_address = { .how = PLACE_AT_CFA, .offset = -8 },                           \
                .fp = { .how = PLACE_AT_CFA, .offset = -16 }, .base = { .how = PLACE_UNKNOWN },    \
        }

/* The rule at the call in a trampoline that only aligns the stack. */
#define UNWIND_RULE_TRAMPOLINE                                                                     \
        {                                                                                          \
                .kind = UNWIND_REGISTER, .cfa_register = REGISTER_SP, .cfa_offset = 16,            \
                .return_address = { .how = PLACE_AT_CFA, .offset = -8 },                           \
        }
