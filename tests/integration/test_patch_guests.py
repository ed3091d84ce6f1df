"""Counting by patches on Linux 6.1 and on arm64."""

import json

import pytest

from support.patching import PATCHING, PLUGIN_ORDER, callers_of_tasks
from support.patching import check_first_bytes, check_plugins, counts_in
from support.programs import compile_program

pytestmark = [pytest.mark.counts, pytest.mark.guest]

PLUGIN = ["-O0", "-shared", "-fPIC"]
BUILDS = {
    "tasks": ("tasks.c", []),
    "first_bytes": ("first_bytes.c", ["-O0", str(PATCHING / "first_bytes.S")]),
    "tiny_calls": ("tiny_calls.c", []),
    "host": ("plugin_host.c", ["-O0", "-rdynamic", "-Wl,-rpath,$ORIGIN"]),
    "libone.so": ("plugin.c", [*PLUGIN, "-DNAME=one"]),
    "libtwo.so": ("plugin.c", [*PLUGIN, "-DNAME=two"]),
}
SCRIPT = f"""
    count() {{
        name=$1
        shift
        hotline record -e cpu-clock -F 100 --no-source --count-all "$@" >/out/$name.out || :
        hotline report --format json >/out/$name
    }}
    count tasks ./tasks kill 20000
    hotline graph counted --format json >/out/graph
    count first_bytes ./first_bytes
    count plugins ./host {" ".join(PLUGIN_ORDER)}
    count tiny_calls ./tiny_calls 2
"""


def check(files):
    def counts(name):
        return counts_in(json.loads(files[name])["rows"])

    (row,) = json.loads(files["graph"])["rows"]
    assert counts_in(row["callers"]) == callers_of_tasks(20000)
    check_first_bytes(files["first_bytes.out"].decode().split(), counts("first_bytes"))
    check_plugins(counts("plugins"))
    assert counts("tiny_calls")["leaf"] == int(files["tiny_calls.out"])

    report = json.loads(files["tiny_calls"])
    rows = {row["function"]: row for row in report["rows"]}
    assert rows["[call counting]"]["self_pct"] > 10
    assert rows["outer"]["total_pct"] > rows["[call counting]"]["self_pct"]
    assert report["session"]["complete_pct"] > 90


def test_on_linux_6_1(amd64_guest, folder):
    programs = {
        name: compile_program(PATCHING / source, *flags, output=name)
        for name, (source, flags) in BUILDS.items()
    }
    check(amd64_guest.run(SCRIPT, programs).files)


def test_on_arm64(arm64_guest, folder):
    for name, (source, flags) in BUILDS.items():
        common = ["-g", "-O2", "-pthread", "-mbranch-protection=standard"]
        arm64_guest.guest.compile([PATCHING / source], folder / name, [*common, *flags])
    programs = {name: folder / name for name in BUILDS}
    check(arm64_guest.run(SCRIPT, programs, icount_shift=None).files)
