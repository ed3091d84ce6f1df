#include "daemon/recorder/capture/periods.h"

#include <math.h>

#include "lib/base/clock.h"

/* Each period may happen to be in step with the work, so it should last for few samples. But each
 * change wakes the recorder and interrupts the CPU. */
static double mean_hold_s(uint32_t frequency)
{
        const double fewest_samples = 12, shortest_s = 0.03;

        return fmax(fewest_samples / frequency, shortest_s);
}

uint64_t period_next(struct period_sequence *sequence)
{
        /* Steps of the golden ratio cover the range evenly, however few are taken. */
        const double step = 0.6180339887498949, spread = 0.2;

        sequence->position = fmod(sequence->position + step, 1);
        double speed = 1 + spread * (2 * sequence->position - 1);

        /* A change cuts a period short, which costs half a sample on average. */
        speed *= 1 + 0.5 / (mean_hold_s(sequence->frequency) * sequence->frequency);

        uint64_t period = llround((double)sequence->mean / speed);
        return MAX(period, sequence->shortest ?: 1);
}

uint64_t period_hold_ns(uint32_t frequency, double chance)
{
        return (uint64_t)(mean_hold_s(frequency) * (0.75 + chance / 2) * NS_PER_S);
}

/* After a change, a whole period passes without a sample. A counter stands still while its CPU is
 * idle, so a change at such a time would hide the start of every burst of work. */
bool period_may_change(uint32_t frequency, uint64_t idle_ns)
{
        return idle_ns < NS_PER_S * 3 / 2 / frequency;
}
