"""Spends equal time in stacks of each shape. With a file, faulthandler writes its stacks there."""

import asyncio
import faulthandler
import signal
import sys
import time

SECONDS = float(sys.argv[1])


def burn(*_):
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        sum(range(2000))
    return 0


class Grid:
    def __init__(self):
        burn()

    def refine(self):
        return sorted([1], key=burn)


def numbers():
    yield burn()


async def task():
    await nested()


async def nested():
    burn()


def größe_π():
    burn()


def work():
    Grid().refine()
    list(numbers())
    größe_π()
    try:
        coroutine.send(None)
    except StopIteration:
        pass


coroutine = task()
assert asyncio.iscoroutine(coroutine)
if sys.argv[2:]:
    oracle = open(sys.argv[2], "w")
    faulthandler.register(signal.SIGPROF, oracle, all_threads=False)
    signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
work()
signal.setitimer(signal.ITIMER_PROF, 0)
