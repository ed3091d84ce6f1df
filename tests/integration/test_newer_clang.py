"""The verifier judges compiled code, so BPF that one clang makes acceptable another may not."""

import json
import os
import shutil
import subprocess

import pytest

from support import guests
from support.hotline import Hotline
from support.programs import ROOT, compile_program
from support.sampled import assert_sampled

CLANG = shutil.which("clang-19")
OPTIONS = ["--unwind auto", "--unwind copy", "--threads", "--count middle", "--memory --heap"]

pytestmark = [
    pytest.mark.recording,
    pytest.mark.root,
    pytest.mark.guest,
    pytest.mark.once,
    pytest.mark.skipif(not CLANG, reason="this distribution has no clang-19"),
]


def build_with_newer_clang(build, folder):
    """Only the daemon holds BPF."""
    (folder / "bin").mkdir()
    (folder / "bin/clang").symlink_to(CLANG)
    newer = folder / "newer"
    env = {**os.environ, "PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}

    subprocess.run(["meson", "setup", "-Dwerror=true", newer, ROOT], env=env, check=True)
    subprocess.run(["ninja", "-C", newer, "hotlined"], check=True)
    assert str(folder / "bin/clang") in (newer / "build.ninja").read_text()
    for name in set(guests.NAMES) - {"hotlined"}:
        shutil.copy(build / name, newer)
    return newer


def test_the_programs_run_on_this_kernel_and_on_linux_6_1(build, folder):
    newer = build_with_newer_clang(build, folder)
    chain = compile_program("stacks/chain.c")

    hotline = Hotline(newer, folder)
    try:
        hotline.start_daemon()
        for options in OPTIONS:
            hotline.run("record", *options.split(), chain, 12, 0.5)
            whole = hotline.session()["complete_pct"]
            assert_sampled(whole > 90, f"{whole}% whole with {options}")
    finally:
        hotline.close()

    script = "".join(
        f"hotline record {options} ./chain 12 1; hotline report --format json >/out/{number}\n"
        for number, options in enumerate(OPTIONS)
    )
    files = guests.amd64(newer).run(script, {"chain": chain}).files
    for number, options in enumerate(OPTIONS):
        session = json.loads(files[str(number)])["session"]
        assert session["id"] == number + 1, options
        assert_sampled(session["complete_pct"] > 80, f"{session} with {options}")
