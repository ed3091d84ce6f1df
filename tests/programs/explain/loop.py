"""Sums numbers in a loop, or with an argument by a builtin."""

import sys
import time


def by_hand(numbers):
    total = 0
    for number in numbers:
        total = (total + number * number * 3 - number // 7) % 1000003  # interpreter
    return total


numbers = list(range(50000))
while time.process_time() < 0.3:
    (sum if sys.argv[1:] else by_hand)(numbers)
