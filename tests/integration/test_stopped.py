"""With a recorder, a worker or the daemon stopped, nothing hangs in silence or is lost."""

import contextlib
import ctypes
import os
import signal
import subprocess
import time

import pytest

from support.counts import calls, notes
from support.programs import PIPES, compile_program, wait_for
from support.service import children, read_proc, service_fixture  # noqa: F401

pytestmark = pytest.mark.service

PTRACE_ATTACH = 16


@pytest.fixture
def root(service):
    service.start_daemon()
    yield service
    service.daemon.send_signal(signal.SIGCONT)


@pytest.fixture
def target(processes):
    """It sleeps until its input ends."""
    program = compile_program("service/busy.c", "-no-pie", output="sleeper")
    process = processes.start(program, "ready", "wait", 100, "ready", "wait", **PIPES)
    process.stdout.readline()
    return process


def work(target):
    target.stdin.write(b"\n")
    target.stdout.readline()


def code_of(target, function="open_work"):
    """As the process has it in memory, where a probe changes it."""
    symbols = subprocess.check_output(["nm", "-S", "sleeper"], text=True).splitlines()
    address, size = next(line.split()[:2] for line in symbols if line.endswith(f" {function}"))
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), int(size, 16), int(address, 16))


def background(root, processes, *arguments):
    pipes = dict(stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    return processes.start(*root.command(*arguments), env=root.env, **pipes)


def hold_as_a_debugger(pid):
    """SIGCONT does not undo this. The hold lasts until the process dies."""
    assert ctypes.CDLL(None).ptrace(PTRACE_ATTACH, pid, None, None) == 0
    os.waitpid(pid, 0)


def test_with_the_daemon_stopped_commands_say_so_and_end_on_a_signal(root, processes, target):
    recordings = [root.start(processes, "-p", target.pid) for _ in range(2)]
    root.daemon.send_signal(signal.SIGSTOP)
    commands = [("stop",), ("pause",), ("doctor",), ("record", "true"), ("start", "-p", target.pid)]
    waiting = recordings + [background(root, processes, *words) for words in commands * 2]

    for process in waiting:
        assert process.stderr.readline() == (
            f"hotline: waiting for hotlined (process {root.daemon.pid}), which is stopped\n"
        )
    for number, process in enumerate(waiting):
        process.send_signal([signal.SIGINT, signal.SIGTERM][number % 2])
    assert all(process.wait(15) != 0 for process in waiting)
    assert "`hotline report -s 1`" in recordings[0].stderr.read()

    root.daemon.send_signal(signal.SIGCONT)
    wait_for(lambda: [row["state"] for row in root.json("list")["rows"]] == ["complete"] * 2)


def test_with_the_daemon_stopped_the_recorder_keeps_its_own_deadline(root, processes, target):
    original = code_of(target)
    recording = root.start(processes, "-p", target.pid, "--count", "^open_work$", "-d", 2)
    root.daemon.send_signal(signal.SIGSTOP)

    wait_for(lambda: code_of(target) == original and root.session()["state"] == "complete")
    root.daemon.send_signal(signal.SIGCONT)
    assert recording.wait(60) == 0


@pytest.mark.parametrize("method", ["stop", "pause"])
def test_a_stopped_recorder_is_named_and_made_to_answer(root, target, method):
    root.run("start", "-p", target.pid)
    (recorder,) = root.recorders()
    os.kill(recorder, signal.SIGSTOP)
    work(target)

    said = root.run(method, timeout=60).stderr
    assert f"waiting for the recorder (process {recorder}), which is stopped" in said
    assert root.session()["state"] == {"stop": "complete", "pause": "paused"}[method]
    assert root.session()["samples"] > 0


def test_a_stopped_worker_is_named_and_costs_no_names(root, processes, target):
    recording = root.start(processes, "-p", target.pid, "--unwind", "none")
    (recorder,) = root.recorders()
    (worker,) = [pid for pid in children(recorder) if "worker" in read_proc(pid, "comm")]
    os.kill(worker, signal.SIGSTOP)
    work(target)
    target.stdin.close()

    assert recording.wait(30) == 0
    assert f"hotline-worker (process {worker}), which is stopped" in recording.stderr.read()
    assert root.rows("--no-inline")[0]["function"] == "open_work"


@pytest.mark.parametrize("deadline", ["--duration", "--count-for"])
def test_the_probes_of_a_stopped_recorder_go_soon_after_their_deadline(root, target, deadline):
    original = code_of(target)
    root.run("start", "-p", target.pid, "--count", "^open_work$", deadline, 2)
    os.kill(*root.recorders(), signal.SIGSTOP)
    assert code_of(target) != original

    # Without a deadline, the recorder would be left alone for ten seconds.
    wait_for(lambda: code_of(target) == original, timeout=2 + 5)


def test_a_recorder_that_is_late_counts_no_longer_and_says_what_it_lacks(root, target):
    root.run("start", "-p", target.pid, "--count", "^open_work$", "-d", 2)
    (recorder,) = root.recorders()
    os.kill(recorder, signal.SIGSTOP)
    time.sleep(2.1)
    work(target)
    with contextlib.suppress(ProcessLookupError):  # the daemon may have continued it
        os.kill(recorder, signal.SIGCONT)
    wait_for(lambda: root.session()["state"] == "complete")

    assert calls(root) == {"open_work": 0}
    assert root.session()["cpu_s"] is None and "the recorder was held up" in notes(root)


def test_a_recorder_that_cannot_be_continued_is_killed_and_its_session_kept(
    root, processes, target
):
    original = code_of(target)
    recording = root.start(processes, "-p", target.pid, "--count", "^open_work$")
    (recorder,) = root.recorders()
    work(target)
    wait_for(lambda: root.session()["samples"])
    hold_as_a_debugger(recorder)
    recording.terminate()

    status = recording.wait(30)
    os.waitpid(recorder, 0)
    assert status == 1 and code_of(target) == original
    assert "the recorder did not answer, and was killed" in recording.stderr.read()
    session = root.session()
    assert session["state"] == "interrupted" and session["samples"] > 0
    assert (root.store / "0/1.hotline").exists()


def test_a_second_signal_ends_the_wait_for_a_recorder(root, processes, target):
    recording = root.start(processes, "-p", target.pid)
    os.kill(*root.recorders(), signal.SIGSTOP)
    assert "which is stopped" in recording.stderr.readline()
    recording.send_signal(signal.SIGINT)
    recording.send_signal(signal.SIGTERM)

    assert recording.wait(60) == 1 and "interrupted while waiting" in recording.stderr.read()
    wait_for(lambda: root.session()["state"] == "complete")


def test_a_stopped_recorder_does_not_keep_the_daemon_from_ending(root, target):
    root.run("start", "-p", target.pid)
    os.kill(*root.recorders(), signal.SIGSTOP)
    root.daemon.terminate()

    assert root.daemon.wait(60) == 0 and root.session()["state"] == "complete"
