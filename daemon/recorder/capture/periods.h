/* Varies the period of a sampling event. At a fixed period, work that repeats with it (a timer, a
 * frame, a loop) is sampled at the same point every time, and a true 10% can read as 0% or 100%. */
#pragma once

#include "lib/base/cleanup.h"

/* The periods of one event on one CPU. */
struct period_sequence {
        uint64_t mean;      /* the period that gives the frequency */
        uint64_t shortest;  /* that the kernel keeps to, or 0 */
        uint32_t frequency; /* in samples a second on a busy CPU */
        double position;    /* from 0 to 1. Any start will do, and each should have its own */
};

/* Returns a period within about a fifth of the mean. A few in a row give about the frequency. */
uint64_t period_next(struct period_sequence *sequence);

/* How long to keep the periods before the next change. `chance` is a random number from 0 to 1. */
uint64_t period_hold_ns(uint32_t frequency, double chance);

/* Whether to change the period of an event that last overflowed `idle_ns` ago. */
bool period_may_change(uint32_t frequency, uint64_t idle_ns);
