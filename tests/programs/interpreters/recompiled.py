"""Compiles and frees functions in a loop. Each calls only the witness that has its own number."""

import time


def witness_0():
    sum(range(50000))


def witness_1():
    sum(range(50000))


def witness_2():
    sum(range(50000))


number = 0
while time.process_time() < 0.6:
    number = (number + 1) % 3
    names = {"witness": globals()[f"witness_{number}"]}
    exec("\n" * number + f"def made_{number}(): witness()", names)
    names[f"made_{number}"]()
    names.clear()
