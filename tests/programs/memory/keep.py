"""Holds 100 MB in an array and as much in strings, and prints its RssAnon in kB."""

import os
import re
import time

import numpy


def keep():
    array = numpy.ones(12_500_000)
    strings = [f"{number:350}" for number in range(250_000)]
    return array, strings


kept = keep()
time.sleep(0.5)
with open("/proc/self/status") as status:
    print(re.search(r"RssAnon:\s*(\d+)", status.read())[1], flush=True)
os._exit(0)
