/* What `hotline doctor --verify` records: a small program that is built into the client, with its
 * debug information, and that reports what it did by its own clock. */
#pragma once

#include <stdint.h>

enum work_part {
        /* Three functions that take 10%, 30% and 60% of their time together. */
        PART_SMALL,
        PART_MEDIUM,
        PART_LARGE,
        /* Two lines of one function. */
        PART_FIRST_LINE,
        PART_SECOND_LINE,
        /* Two loops of a known number of instructions. */
        PART_ADDITIONS,
        PART_DIVISIONS,
        /* Page faults and system calls in turn, each from a function of its own. */
        PART_KERNEL,
        PART_COUNT
};

enum {
        WORK_DEPTH = 100,                /* frames of descend() between run_part() and each part */
        WORK_LOOP_INSTRUCTIONS = 600000, /* in a call of additions() or divisions() */
};

/* The program writes this to its standard output. */
struct known_answers {
        double seconds[PART_COUNT];
        uint64_t calls[PART_COUNT];
        uint32_t lines[2];
};
