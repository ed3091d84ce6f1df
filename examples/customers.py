"""Sends one order after another to shop.c, for as long as that runs."""

import random
import socket
import time

with socket.socket(socket.AF_UNIX) as shop:
    for attempt in range(100):
        if shop.connect_ex("shop.sock") == 0:
            break
        time.sleep(0.1)
    try:
        while shop.send(b"item-%d\n" % random.randrange(50000)) and shop.recv(16):
            pass
    except ConnectionError:
        pass
