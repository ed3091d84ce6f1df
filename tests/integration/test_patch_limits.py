"""Counting by patches: what is refused, and what is said when the patcher cannot do its work."""

import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support.counts import calls, notes
from support.patching import PATCHING
from support.programs import PIPES, compile_program, wait_for
from support.service import ALICE, children, recorder_stopped, service_fixture  # noqa: F401

pytestmark = pytest.mark.counts

LINUX = tuple(int(number) for number in re.findall(r"\d+", os.uname().release)[:2])
PR_SET_MDWE = 65


@pytest.mark.parametrize(
    "options, words",
    [
        (["--count-all", "-p", 1], "only a command"),
        (["--count", "f", "--count-by", "patch", "-a"], "only a command"),
        (["--count-by", "patch", "true"], "needs --count"),
        (["--count", "f", "--count-by", "magic", "true"], "unknown way to count"),
        (["--count-all", "--count", "f", "true"], "either"),
        (["--count-all", "--count-by", "probe", "true"], "only by patch"),
        (["--count-all", "--count-lines", "f", "true"], "not lines"),
        (["--count-all", "--max-slowdown", 2, "true"], "takes probes off"),
    ],
)
def test_what_cannot_be_patched_is_refused(client, options, words):
    assert words in client.run("record", *options, status=2).stderr


def test_a_static_program_is_refused_with_what_else_works(client):
    fib = compile_program("counts/fib.c", "-static")
    said = client.run("record", "--count-all", fib, status=1).stderr
    assert "linked statically" in said and "--count RE with probes" in said


def partial(hotline):
    return {row["function"] for row in hotline.rows() if row["partial"]}


def test_a_child_without_the_patcher_makes_the_counts_partial(hotline):
    fib = compile_program("counts/fib.c", "-O0")
    hotline.run("record", "--count-all", "sh", "-c", f"{fib}; env -i {fib}")

    assert calls(hotline)["fib"] == 13529 and "fib" in partial(hotline)
    assert "calls in fib were missed: the patcher did not start" in notes(hotline)


@pytest.mark.skipif(LINUX < (6, 3), reason="the policy came with Linux 6.3")
def test_a_policy_against_changing_code_is_obeyed(hotline):
    fib = compile_program("counts/fib.c", "-O0")
    script = f"""
import ctypes, os
assert ctypes.CDLL(None).prctl({PR_SET_MDWE}, 1, 0, 0, 0) == 0
os.execv("{fib}", ["fib"])"""
    assert hotline.run("record", "--count-all", "/usr/bin/python3", "-c", script).stdout == "6765\n"

    assert calls(hotline) == {}
    assert "a policy forbids the process to change its code" in notes(hotline)


def start_on_demand(hotline, processes, *options):
    program = compile_program(PATCHING / "on_demand.c")
    recording = hotline.start(processes, *options, program, **PIPES)
    call(recording, 0)
    return recording


def call(recording, count):
    print(count, file=recording.stdin, flush=True)
    assert recording.stdout.readline() == "done\n"


def finish(recording):
    recording.stdin.close()
    assert recording.wait(60) == 0


def test_calls_during_a_pause_are_left_out(hotline, processes):
    recording = start_on_demand(hotline, processes, "--count-all", "--paused")
    for count, step in [(1, "resume"), (20, "pause"), (300, "resume"), (4000, None)]:
        call(recording, count)
        if step:
            hotline.run(step)

    wait_for(lambda: calls(hotline).get("counted") == 4020)
    finish(recording)
    assert calls(hotline)["counted"] == 4020


def test_the_target_goes_on_after_the_counting_has_stopped(hotline, processes):
    recording = start_on_demand(hotline, processes, "--count-all")
    call(recording, 10)
    hotline.run("stop")
    call(recording, 200)
    finish(recording)
    assert calls(hotline)["counted"] == 10


def test_count_for_makes_the_counts_partial(hotline, processes):
    recording = start_on_demand(hotline, processes, "--count-all", "--count-for", "3s")
    time.sleep(3)
    wait_for(lambda: "main" in partial(hotline))
    call(recording, 200)
    finish(recording)
    assert calls(hotline) == {"main": 1}


def test_a_patched_process_gets_no_probes(hotline, processes):
    recording = start_on_demand(hotline, processes, "--count-all")
    (target,) = children(recording.pid)
    said = hotline.run("record", "--count", "^counted$", "-p", target, status=1).stderr
    assert "another recording has patched it" in said

    call(recording, 5)
    finish(recording)


def test_a_process_that_is_no_target_gets_no_answer(hotline, processes):
    recording = start_on_demand(hotline, processes, "--count-all")
    (target,) = children(recording.pid)
    entries = Path(f"/proc/{target}/environ").read_text().split("\0")
    environment = dict(entry.split("=", 1) for entry in entries if entry)

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
        stranger.settimeout(60)
        stranger.connect("\0" + environment["HOTLINE_PATCH_CHANNEL"])
        assert stranger.recv(100) == b""

    outside = subprocess.run(["./on_demand"], input=b"7", env=environment, capture_output=True)
    assert outside.stdout == b"done\n"
    call(recording, 5)
    finish(recording)
    assert calls(hotline)["counted"] == 5


def test_bad_messages_and_damaged_counters_do_not_harm_the_recording(hotline):
    program = compile_program(PATCHING / "on_demand.c")
    script = f"""
import os, socket, struct
ask = struct.Struct("QIHH").pack
kept = []
for message in (b"x", bytes(999), ask(1, 0, 0, 1), ask(0, 9, 0, 0), ask(0, 2, 99, 0), None):
    kept.append(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    kept[-1].connect("\\0" + os.environ["HOTLINE_PATCH_CHANNEL"])
    if message:
        kept[-1].send(message)
assert os.system("echo 3 | {program} scribble") == 0"""
    hotline.run("record", "--count-all", "/usr/bin/python3", "-c", script)

    assert hotline.session()["state"] == "complete"
    assert "some calls were missed" in notes(hotline)


@pytest.mark.once
def test_a_program_runs_unpatched_if_the_recorder_does_not_answer(hotline, processes):
    fib = compile_program("counts/fib.c", "-O0")
    script = f"echo done; read line; {fib}; read line; exit 0"
    recording = hotline.start(processes, "--count-all", "sh", "-c", script, **PIPES)
    assert recording.stdout.readline() == "done\n"

    with recorder_stopped(hotline):
        print(file=recording.stdin, flush=True)
        assert recording.stdout.readline() == "6765\n"

    finish(recording)
    assert calls(hotline) == {}
    assert "calls in fib were missed: the patcher in fib got no answer" in notes(hotline)


def test_a_user_of_the_service_counts_their_own_command(service):
    shutil.copy(service.build / "hotline-patcher.so", ".")
    service.start_daemon()
    user = service.user(ALICE)
    user.run("record", "--count-all", compile_program("counts/fib.c", "-O0"))
    assert calls(user) == {"fib": 13529, "main": 1}


def test_slow_probes_lead_to_patches(hotline):
    program = compile_program(PATCHING / "tiny_calls.c")
    said = hotline.run("record", "--count", "^leaf$", program, 0.01).stderr
    assert "--count-by patch" in said.split("next:")[1]
