"""Prints its PID, which names its perf map."""

import os
import time


def leaf():
    return sum(range(100))


def outer():
    while time.thread_time() < 0.5:
        for _ in range(1000):
            leaf()


outer()
print(os.getpid())
