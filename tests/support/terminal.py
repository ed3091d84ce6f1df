"""Drives `hotline top` through tmux, as a person would."""

import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from .programs import wait_for
from .service import is_running, read_proc


class Terminal:
    """A tmux of its own, where a shell runs one command and notes the terminal's state."""

    def __init__(self, hotline, folder):
        self.hotline = hotline
        self.command = ["tmux", "-u", "-S", folder / "tmux", "-f", "/dev/null"]

    def tmux(self, *arguments, check=True):
        command = [str(word) for word in (*self.command, *arguments)]
        env = {**self.hotline.env, "SHELL": "/bin/sh"}
        return subprocess.run(
            command, env=env, check=check, capture_output=True, encoding="utf-8"
        ).stdout

    def start(self, *arguments, before=""):
        top = shlex.join(
            ["sh", "-c", 'echo $$ >pid; exec "$@"', "sh", *self.hotline.command("top", *arguments)]
        )
        script = (
            f"trap : INT; stty -g >before; {before} {top}; s=$?; stty -g >after; echo exit $s; cat"
        )
        self.tmux("new-session", "-d", "-x", 120, "-y", 30, "-c", Path.cwd(), script)

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def expect(self, pattern, absent=None):
        """Waits for a screen that has one pattern and not the other, and returns the match."""
        deadline = time.monotonic() + 60
        while True:
            screen = self.screen()
            match = re.search(pattern, screen, re.MULTILINE)
            if match and not (absent and re.search(absent, screen)):
                return match
            assert time.monotonic() < deadline, f"no {pattern} in:\n{screen}"
            time.sleep(0.05)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def choose(self, name):
        self.press("/", name, "Enter")
        self.expect(rf"^>.* {name}\b[\s\S]*/{name}  Esc")
        self.press("Enter")

    def signal(self, number):
        os.kill(int(Path("pid").read_text()), number)

    def expect_exit(self, status):
        self.expect(rf"exit {status}$")
        assert Path("before").read_text() == Path("after").read_text()
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"

    def close(self):
        # LeakSanitizer can spin for ever if the terminal hangs up during its check.
        pid = int(Path("pid").read_text()) if Path("pid").exists() else None
        if pid and "top" in read_proc(pid, "cmdline"):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            wait_for(lambda: not is_running(pid))
        self.tmux("kill-server", check=False)
