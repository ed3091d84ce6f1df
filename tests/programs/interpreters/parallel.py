"""Threads inside an extension, a call back from C, and a forked and a spawned process."""

import ctypes
import multiprocessing
import sys
import threading

extension = ctypes.CDLL(sys.argv[1])


def native():
    extension.native_work(ctypes.c_double(0.15))


def first():
    native()


def second():
    extension.call_back(ctypes.CFUNCTYPE(None)(native))


def forked():
    native()


def spawned():
    native()


if __name__ == "__main__":
    workers = [
        multiprocessing.get_context("fork").Process(target=forked),
        multiprocessing.get_context("spawn").Process(target=spawned),
        threading.Thread(target=first),
        threading.Thread(target=second),
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
