"""Runs hotline as a user would, with a store and a socket of its own."""

import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

from .programs import wait_for

CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV)


def steal_clock_s():
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


class Hotline:
    def __init__(self, build, folder):
        self.build = build
        self.store = folder / "store"
        self.socket = folder / "run/socket"
        self.daemon = None
        self.steal_clock_at_start_s = steal_clock_s()
        self.is_sanitized = "sanitized" in build.name

        # A recorder has no exit code that a test could see, so the sanitizers write to files.
        self.findings = folder / "sanitizers"
        self.findings.mkdir()
        self.findings.chmod(0o777)
        options = f"log_path={self.findings}/log:exitcode=99"
        self.env = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("SUDO_", "COLUMNS"))},
            "HOTLINE_DIR": str(self.store),
            "HOTLINE_SOCKET": str(self.socket),
            "ASAN_OPTIONS": options,
            "UBSAN_OPTIONS": f"{options}:halt_on_error=1:print_stacktrace=1",
        }

    def start_daemon(self, command=None):
        self.daemon = subprocess.Popen(command or [self.build / "hotlined"], env=self.env)
        wait_for(lambda: self.socket.exists() or self.daemon.poll() is not None)

    def close(self):
        if self.daemon:
            self.daemon.terminate()
            self.daemon.wait(60)
        findings = "".join(path.read_text() for path in self.findings.iterdir())
        if findings:
            raise RuntimeError(findings)
        if self.daemon and -self.daemon.returncode in CRASHES:
            raise RuntimeError(f"the daemon died of signal {-self.daemon.returncode}")

    def stolen_s(self):
        """The time that a hypervisor has taken from this machine's CPUs during the test.

        perf's clock, and so a session's seconds, run on while a thread's own CPU clock stands.
        """
        return steal_clock_s() - self.steal_clock_at_start_s

    def command(self, *arguments):
        return [str(word) for word in (self.build / "hotline", *arguments)]

    def run(self, *arguments, status=0, env=None, timeout=300, **options):
        """Returns the finished process. `status` is what it must exit with, or None for any."""
        result = subprocess.run(
            self.command(*arguments),
            env={**self.env, **(env or {})},
            timeout=timeout,
            **{"capture_output": True, "encoding": "utf-8", "stdin": subprocess.DEVNULL, **options},
        )
        assert status in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
        return result

    def start(self, processes, *arguments, **options):
        """Runs `hotline record` in the background, and returns it once sampling is live."""
        command = self.command("record", *arguments)
        process = processes.start(
            *command, env=self.env, stderr=subprocess.PIPE, text=True, **options
        )
        while (line := process.stderr.readline()).startswith("hotline: waiting"):
            pass
        assert line.startswith("hotline: recording"), line + process.stderr.read()
        return process

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--format", "json").stdout)

    def session(self, *arguments):
        return self.json("info", *arguments)["session"]

    def rows(self, *arguments):
        return self.json("report", *arguments)["rows"]

    def shares(self, *arguments, key="function"):
        """Self cost in percent, by one of the report's keys."""
        shares = Counter()
        for row in self.rows(*arguments):
            shares[row[key]] += row["self_pct"]
        return shares

    def stacks(self, *arguments):
        """Samples by folded stack: a tuple of the process and its frames from the root."""
        text = self.run("export", "--format", "folded", "-o", "-", *arguments).stdout
        lines = (line.rsplit(" ", 1) for line in text.split("\n") if line)
        return Counter({tuple(stack.split(";")): int(count) for stack, count in lines})
