"""Two threads that compete for the GIL, and then a sleep."""

import threading
import time


def compute():
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        sum(range(1000))


def doze():
    time.sleep(0.3)


threads = [threading.Thread(target=compute) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
doze()
