"""Comparisons of figures that come from random samples. Only these get a second try.

The truth that a figure is compared with comes from the workload's own CPU clock, which load does
not change. The tolerance comes from the number of samples. Use a plain `assert` for all that chance
cannot change: an exit code, a count, a name, or a claim about every sample.
"""

from math import sqrt

DEFAULT_HZ = 997

# A timer spaces its samples more evenly than the independent draws that are assumed here, so a
# sound figure is outside this far less often than the 0.3% of a normal distribution.
STANDARD_ERRORS = 3


class SamplingNoise(AssertionError):
    """A sampled figure is off, which chance alone can cause."""


def assert_sampled(holds, seen):
    """For a claim that has no number, such as which row is the hottest. `seen` is shown."""
    __tracebackhide__ = True
    if not holds:
        raise SamplingNoise(seen)


def assert_above(figure, bound):
    """For a bound that is far from the usual figure, and so has its own tolerance."""
    __tracebackhide__ = True
    assert_sampled(figure > bound, f"{figure} is not above {bound}")


def assert_below(figure, bound):
    __tracebackhide__ = True
    assert_sampled(figure < bound, f"{figure} is not below {bound}")


def assert_within(figure, truth, tolerance):
    __tracebackhide__ = True
    is_near = abs(figure - truth) <= tolerance
    assert_sampled(is_near, f"{figure:.6g} is not {truth:.6g} ± {tolerance:.3g}")


def assert_samples(samples, true_s, hz=DEFAULT_HZ):
    """There are as many samples as that much CPU time gives."""
    __tracebackhide__ = True
    assert_within(samples, true_s * hz, STANDARD_ERRORS * sqrt(true_s * hz))


def seconds_tolerance(true_s, hz=DEFAULT_HZ):
    return STANDARD_ERRORS * sqrt(true_s / hz)


def assert_seconds(seconds, true_s, stolen_s=0, hz=DEFAULT_HZ):
    """A session's seconds may have up to `stolen_s` more: see Hotline.stolen_s()."""
    __tracebackhide__ = True
    assert_within(seconds, true_s + stolen_s / 2, seconds_tolerance(true_s, hz) + stolen_s / 2)


def assert_percent(percent, true_percent, samples):
    """`samples` is the number that makes 100%."""
    __tracebackhide__ = True
    error = sqrt(true_percent * (100 - true_percent) / max(samples, 1))
    assert_within(percent, true_percent, STANDARD_ERRORS * error)
