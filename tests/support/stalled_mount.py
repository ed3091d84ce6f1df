"""stalled_mount.py KIND COMMAND...: runs a command beside ./stalled, a FUSE mount that hangs.

An `unstarted` server reads nothing, and SIGKILL ends a wait for it. A `hung` one takes each request
and never answers, so that not even SIGKILL does. Run it in a mount namespace of its own.
"""

import os
import struct
import subprocess
import sys
import threading

REQUEST_SIZE = 1 << 20


def hang(fd):
    (unique,) = struct.unpack_from("=8xQ", os.read(fd, REQUEST_SIZE))
    init = struct.pack("=IIIIHHI", 7, 22, 0, 0, 0, 0, 4096)  # the version, up to max_write
    os.write(fd, struct.pack("=IiQ", 16 + len(init), 0, unique) + init)
    while True:
        os.read(fd, REQUEST_SIZE)


def main(kind, *command):
    fd = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={fd},rootmode=40000,user_id=0,group_id=0,allow_other"
    mount = ["mount", "-i", "-t", "fuse", "-o", options, "stalled", "stalled"]
    subprocess.run(mount, pass_fds=[fd], check=True)
    if kind == "hung":
        threading.Thread(target=hang, args=[fd], daemon=True).start()
    subprocess.run(command, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
