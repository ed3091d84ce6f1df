"""A daemon that several users share. They exist only as numbers."""

import copy
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from .hotline import Hotline
from .programs import PROGRAMS, compile_program, wait_for

ALICE, BOB, GROUP = 61001, 61002, 61100
FOREVER = 10**6  # milliseconds, for busy.c


def as_user(uid, *groups):
    """The words before a command that make it run as a user."""
    others = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", others]


def children(pid):
    try:
        files = Path(f"/proc/{pid}/task").glob("*/children")
        return [int(word) for file in files for word in file.read_text().split()]
    except OSError:
        return []


def read_proc(pid, name):
    """Empty if the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def is_running(pid):
    return read_proc(pid, "stat").rpartition(") ")[2][:1] not in ("", "Z", "X")


def recorders_of(daemon):
    return [pid for pid in children(daemon.pid) if "--recorder" in read_proc(pid, "cmdline")]


@contextmanager
def recorder_stopped(hotline):
    """The daemon is stopped too, since it continues a recorder that is a few seconds late."""
    (recorder,) = recorders_of(hotline.daemon)
    for pid in (hotline.daemon.pid, recorder):
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in (recorder, hotline.daemon.pid):
            os.kill(pid, signal.SIGCONT)


def bpf_programs(pid):
    infos = "".join(read_proc(pid, f"fdinfo/{fd}") for fd in os.listdir(f"/proc/{pid}/fd"))
    return set(re.findall(r"prog_id:\t(\d+)", infos))


def is_loaded(program):
    return (
        subprocess.run(["bpftool", "prog", "show", "id", program], capture_output=True).returncode
        == 0
    )


class Service(Hotline):
    """Root's client, and the daemon with a configuration and a log."""

    def __init__(self, build, folder):
        super().__init__(build, folder)
        self.prefix = []
        self.log = folder / "daemon.log"
        self.settings = folder / "hotlined.conf"
        self.settings.write_text(f"[access]\ngroup = {GROUP}\n")
        self.env["HOTLINE_CONFIG"] = str(self.settings)

        # The build folder may be closed to other users.
        self.client = shutil.copy(build / "hotline", folder)
        (folder / "hotline-agent.so").symlink_to(build / "hotline-agent.so")

    def command(self, *arguments):
        return [str(word) for word in (*self.prefix, self.client, *arguments)]

    def user(self, uid, *groups):
        """The same client, run by someone else."""
        other = copy.copy(self)
        other.prefix = self.prefix + as_user(uid, *groups)
        return other

    def start_daemon(self, settings=None):
        if settings is not None:
            self.settings.write_text(settings)
        with self.log.open("a") as log:
            command = [*self.prefix, self.build / "hotlined"]
            self.daemon = subprocess.Popen(command, env=self.env, stderr=log, umask=0o077)
        wait_for(self._is_listening)

    def _is_listening(self):
        assert self.daemon.poll() is None, self.log.read_text()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def recorders(self):
        return recorders_of(self.daemon)

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.daemon.pid}/fd"))

    def ids(self):
        return [row["id"] for row in self.json("list")["rows"]]

    def start_busy(self, processes, *words):
        """Starts busy.c as this user, and returns it once it has come to the word `ready`."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = processes.start(*self.prefix, "./busy", *words, **pipes)
        assert process.stdout.readline() == b"ready\n"
        return process

    def refusal(self, *arguments):
        return self.run(*arguments, status=1).stderr


@pytest.fixture(name="service")
def service_fixture(build, folder):
    """With ./busy and its source in the working folder. The test starts the daemon."""
    shutil.copy(PROGRAMS / "service/busy.c", folder)
    compile_program(folder / "busy.c")
    shared = Service(build, folder)
    yield shared
    shared.close()
