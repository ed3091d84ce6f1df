"""How long after a command's end the closing summary is on screen."""

import subprocess
import time
from typing import Iterator

from measure import Bench, Figure, running_hotline
from support.hotline import Hotline
from support.programs import compile_program

NUMPY = "import numpy as np; [np.append(np.ones(999), i) for i in range(50_000)]"


def delay_s(hotline: Hotline, command: list[str]) -> float:
    """Up to the summary's last part. The command's shell tells when the command ended."""
    script = '"$@" >/dev/null; echo "$EPOCHREALTIME" >&2'
    record = hotline.command("record", "--", "bash", "-c", script, "bash", *command)
    env = {**hotline.env, "LC_NUMERIC": "C"}

    with subprocess.Popen(record, env=env, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        arrivals = [(line, time.time()) for line in process.stderr]
    (ended_s,) = (float(line) for line, _ in arrivals if line.strip().replace(".", "").isdigit())
    (shown_s,) = (when for line, when in arrivals if line.startswith("next:"))
    return shown_s - ended_s


def run(bench: Bench) -> Iterator[Figure]:
    commands = {
        "C++, with the user's lines and long names": [str(compile_program("own/copies.cc"))],
        "Python with NumPy, with the user's lines": ["/usr/bin/python3", "-c", NUMPY],
        # No package is named after it, so many of dpkg's lists are read.
        "sha256sum, with its debug package": ["sh", "-c", "head -c 200M /dev/zero | sha256sum"],
    }
    with running_hotline(bench) as hotline:
        for name, command in commands.items():
            yield Figure(name, [delay_s(hotline, command) for _ in range(bench.repeats)], "s", 0.2)
