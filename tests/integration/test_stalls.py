"""A mount that does not answer costs the files on it, and nothing else."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from support import stalled_mount
from support.programs import PIPES, compile_program, wait_for
from support.sampled import assert_seconds
from support.service import ALICE, BOB, as_user, bpf_programs, children, is_loaded, is_running
from support.service import read_proc, service_fixture  # noqa: F401

pytestmark = [
    pytest.mark.service,
    pytest.mark.skipif(not Path("/dev/fuse").exists(), reason="this machine has no FUSE"),
    pytest.mark.usefixtures("stalled_machine"),
]


@pytest.fixture
def alice(service):
    service.start_daemon()
    return service.user(ALICE)


class Target:
    """Alice's process. It runs ./first and ./second, whose sources are on the mount, and ./busy."""

    def __init__(self, processes, kind, folders=("one", "one")):
        for name, folder in zip(("first", "second"), folders):
            source = Path(f"stalled/{folder}/{name}.c").resolve()
            source.parent.mkdir(parents=True, exist_ok=True)
            compile_program(shutil.copy("busy.c", source), output=name)
        words = "./first ready wait 200 exec ./second 200 exec ./busy 200 ready wait".split()
        mounting = ["unshare", "-m", sys.executable, stalled_mount.__file__, kind]
        self.server = processes.start(*mounting, *as_user(ALICE), *words, **PIPES)
        self.server.stdout.readline()
        (self.pid,) = children(self.server.pid)

    def work(self):
        self.server.stdin.write(b"\n")
        self.server.stdout.readline()

    def leave(self):
        assert self.server.poll() is None
        self.server.stdin.close()
        assert self.server.wait() == 0


def seconds(client, *arguments):
    rows = client.rows("--no-inline", "--limit", 0, *arguments)
    return sum(row["total_s"] for row in rows if row["function"] == "open_work")


def has_stall_note(client):
    return any("a file system did not answer" in note for note in client.session()["notes"])


def waiters(recorder):
    """Its children that stay asleep in the kernel, though SIGKILL is pending."""
    marks = ("State:\tD", f"ShdPnd:\t{1 << signal.SIGKILL - 1:016x}")
    statuses = {pid: read_proc(pid, "status") for pid in children(recorder)}
    return [pid for pid, status in statuses.items() if all(mark in status for mark in marks)]


@pytest.mark.parametrize("kind", ["unstarted", "hung"])
def test_every_recording_ends_with_its_samples_and_other_files(service, alice, processes, kind):
    target, bob = Target(processes, kind), service.user(BOB)
    service.run("start", "-a", "-d", "1h", "-F", 997, "--name", "machine")
    alice.run("start", "-p", target.pid, "--name", "hers")
    target.work()
    bob.run("record", "--", "./busy", 200)
    alice.run("stop")
    service.run("stop", "machine")
    target.leave()

    assert has_stall_note(alice) and not has_stall_note(bob)
    assert "the hot line" in alice.run("annotate", "busy.c").stdout

    # A recorder that waits leaves the period as it is, so the count of samples may be 20% off.
    assert_seconds(seconds(bob), 0.2, service.stolen_s())
    assert_seconds(seconds(alice), 0.6, service.stolen_s())
    assert_seconds(seconds(service, "--process", target.pid), 0.6, service.stolen_s())


def test_a_stalled_folder_is_waited_for_once(service, alice, processes):
    target = Target(processes, "hung")
    alice.run("start", "-p", target.pid)
    (recorder,) = service.recorders()
    target.work()
    wait_for(lambda: "the hot line" in alice.run("annotate", "busy.c", status=None).stdout)

    assert len(waiters(recorder)) == 1
    alice.run("stop")
    target.leave()


@pytest.mark.parametrize("ending", ["complete", "interrupted"])
def test_a_wait_that_cannot_be_killed_holds_nothing(service, alice, processes, ending):
    target = Target(processes, "hung", folders=("one", "two"))
    alice.run("start", "-p", target.pid)
    (recorder,) = service.recorders()
    programs = bpf_programs(recorder)
    target.work()
    wait_for(lambda: len(waiters(recorder)) == 2)
    stuck = waiters(recorder)
    assert "bpf-map" in read_proc(recorder, "maps")
    assert not any("bpf-map" in read_proc(pid, "maps") for pid in stuck)

    alice.run("stop") if ending == "complete" else os.kill(recorder, signal.SIGKILL)
    wait_for(lambda: not list(service.store.glob("live/*/*")))
    assert alice.session()["state"] == ending
    wait_for(lambda: not any(map(is_loaded, programs)))
    assert programs and all(map(is_running, stuck))

    target.leave()
    wait_for(lambda: not any(map(is_running, stuck)))


def test_files_are_still_opened_after_the_openers_are_killed(service, alice, processes):
    compile_program(Path(shutil.copy("busy.c", "later.c")).resolve())
    target = alice.start_busy(processes, "ready", "wait", 200, "wait", "exec", "./later", 200)
    recording = alice.start(processes, "-p", target.pid)
    (recorder,) = service.recorders()

    def openers():
        return [pid for pid in children(recorder) if "opener" in read_proc(pid, "comm")]

    target.stdin.write(b"\n")
    target.stdin.flush()
    wait_for(lambda: len(openers()) == 2)
    for pid in openers():
        os.kill(pid, signal.SIGKILL)
    target.stdin.close()

    assert recording.wait(60) == 0
    assert "the hot line" in alice.run("annotate", "later.c").stdout
