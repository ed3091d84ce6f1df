"""Nothing is lost, and nothing is left, whichever process dies and whenever."""

import contextlib
import os
import random
import re
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.programs import compile_program, wait_for
from support.sampled import assert_above
from support.service import ALICE, FOREVER, bpf_programs, children, is_loaded, is_running
from support.service import read_proc, service_fixture  # noqa: F401

pytestmark = pytest.mark.service


@pytest.fixture
def alice(service):
    service.start_daemon()
    return service.user(ALICE)


def live_files(service):
    return sorted(path.name for path in service.store.glob("live/*/*"))


def is_sound(path):
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        checks = [
            db.execute(f"PRAGMA {name}").fetchall() for name in ("integrity_check", "journal_mode")
        ]
    return checks == [[("ok",)], [("delete",)]]


def kill_daemon(service):
    service.daemon.kill()
    service.daemon.wait()


@pytest.mark.parametrize(
    "victims", [["daemon"], ["recorder"], ["recorder", "daemon"]], ids="+".join
)
def test_after_sigkill_the_session_is_interrupted_and_nearly_whole(
    service, alice, processes, victims
):
    target = alice.start_busy(processes, "ready", FOREVER)
    client = alice.start(processes, "-p", target.pid)
    started = time.monotonic()
    wait_for(lambda: alice.session()["duration_s"] > 2.5 and alice.shares()["spin"] > 50)
    (recorder,) = service.recorders()
    workers, programs = children(recorder), bpf_programs(recorder)
    assert workers and programs

    # Stopped first, so that it cannot react to the first death.
    if len(victims) == 2:
        service.daemon.send_signal(signal.SIGSTOP)
    lived_s = time.monotonic() - started
    for victim in victims:
        os.kill(recorder, signal.SIGKILL) if victim == "recorder" else kill_daemon(service)

    assert client.wait(60) == 1
    assert ("went away" if "daemon" in victims else "the recorder died") in client.stderr.read()
    wait_for(lambda: not any(map(is_running, [recorder, *workers])))
    wait_for(lambda: not any(map(is_loaded, programs)))
    assert target.poll() is None

    def check_session():
        assert alice.session()["state"] == "interrupted"
        assert alice.session()["duration_s"] > lived_s - 2
        assert alice.rows("--no-inline")[0]["function"] == "open_work"

    check_session()
    if "daemon" in victims:
        service.start_daemon()
    wait_for(lambda: live_files(service) == [])
    check_session()
    assert is_sound(service.store / f"{ALICE}/1.hotline")
    assert_above(alice.shares("--no-inline")["open_work"], 70)


def test_sigterm_finishes_every_recording(service, alice, processes):
    target = alice.start_busy(processes, "ready", FOREVER)
    alice.run("start", "-p", target.pid)
    client = alice.start(processes, "-p", target.pid)
    wait_for(lambda: alice.session()["samples"] > 50)

    service.daemon.terminate()
    assert (service.daemon.wait(60), client.wait(60)) == (0, 0)
    assert [row["state"] for row in alice.json("list")["rows"]] == ["complete"] * 2
    assert live_files(service) == [] and not service.socket.exists()


def test_the_recording_of_a_client_that_dies_is_finished_and_kept(service, alice, processes):
    client = alice.start(processes, "-p", alice.start_busy(processes, "ready", FOREVER).pid)
    wait_for(lambda: alice.session()["samples"] > 50)

    client.kill()
    wait_for(lambda: live_files(service) == [])
    assert alice.session()["state"] == "complete"
    assert_above(alice.shares("--no-inline")["open_work"], 70)


def test_a_new_daemon_clears_what_an_old_one_left(service, alice):
    alice.run("record", "--", "true")
    kill_daemon(service)
    for name in ("1.hotline", "1.hotline-wal", "2.hotline", "3.hotline-shm", "3.hotline-sealed"):
        (service.store / f"live/{ALICE}/{name}").touch()

    service.start_daemon()
    wait_for(lambda: live_files(service) == [])
    assert [row["state"] for row in alice.json("list")["rows"]] == ["complete"]


def test_a_second_daemon_leaves_the_first_alone(service, alice):
    second = subprocess.run([service.build / "hotlined"], env=service.env, capture_output=True)
    assert second.returncode == 1 and b"another hotlined is serving" in second.stderr
    alice.run("record", "--", "true")


def test_recovery_that_hangs_holds_no_client_up(service, alice, processes):
    alice.run("record", "--", "true")
    kill_daemon(service)

    # Recovery has to wait for whoever holds this database.
    path = service.store / f"live/{ALICE}/9.hotline"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        service.start_daemon()
        (recovery,) = wait_for(lambda: children(service.daemon.pid))
        wait_for(lambda: "sleep" in read_proc(recovery, "wchan"))
        os.kill(recovery, signal.SIGSTOP)
        alice.run("record", "--", "true")
    os.kill(recovery, signal.SIGCONT)
    wait_for(lambda: live_files(service) == [])


def test_a_full_disk_ends_the_recording_with_what_it_has(service, processes):
    service.store.mkdir()
    script = "mount -t tmpfs -o size=12M,mode=755 small store && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    holder = processes.start("unshare", "-m", "sh", "-c", script, **pipes)
    assert holder.stdout.readline()
    service.prefix = ["nsenter", "-t", str(holder.pid), "-m", "-w"]
    store = f"/proc/{holder.pid}/root{service.store}"
    service.start_daemon()
    alice = service.user(ALICE)

    client = alice.start(processes, "-p", alice.start_busy(processes, "ready", FOREVER).pid)
    wait_for(lambda: alice.shares()["spin"] > 50)
    before = alice.session()["samples"]
    subprocess.run(["dd", "if=/dev/zero", f"of={store}/filler", "bs=4k"], capture_output=True)

    assert client.wait(60) == 1
    assert "ended early: cannot write the session: No space left" in client.stderr.read()
    session = alice.session()
    assert session["state"] == "interrupted" and session["samples"] >= before
    assert "No space left on device" in "".join(session["notes"])
    assert os.listdir(f"{store}/live/{ALICE}") == []

    subprocess.run(["dd", "if=/dev/zero", f"of={store}/more", "bs=4k"], capture_output=True)
    assert "No space left on device" in alice.refusal("record", "--", "true")
    assert os.listdir(f"{store}/live/{ALICE}") == []
    os.unlink(f"{store}/filler")
    alice.run("record", "--", "true")


@pytest.mark.once
@pytest.mark.parametrize("victim", ["client", "daemon", "recorder", "worker"])
@pytest.mark.slow
def test_every_session_opens_after_a_kill_at_100_moments(service, alice, processes, victim):
    command = alice.command("record", "--", "./busy", 10)

    def record():
        return processes.start(*command, env=alice.env, stderr=subprocess.DEVNULL)

    def time_one():
        started = time.monotonic()
        assert record().wait(120) == 0
        return time.monotonic() - started

    generator, seen = random.Random(victim), set()
    for turn in range(100):
        # The moments cover a whole recording, however fast the machine is just now.
        if turn % 20 == 0:
            life_s = time_one()
        client = record()
        time.sleep(generator.uniform(0, life_s))

        recorders = service.recorders()
        workers = [pid for recorder in recorders for pid in children(recorder)]
        seen.update(recorders, workers)
        if victim == "client":
            client.kill()
        elif victim == "daemon":
            kill_daemon(service)
            service.start_daemon()
        for pid in {"recorder": recorders, "worker": workers}.get(victim, []):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        status = client.wait(120)
        assert victim != "worker" or status == 0

    wait_for(lambda: live_files(service) == [] and not any(map(is_running, seen)))
    rows = alice.json("list")["rows"]
    assert len(rows) > 10
    assert {row["state"] for row in rows} <= {"complete", "interrupted"}
    for row in rows:
        assert is_sound(row["path"])
        alice.run("report", "-s", row["id"])


def resident_kib(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", read_proc(pid, "status"))[1])


@pytest.mark.once
@pytest.mark.slow
def test_a_thousand_recordings_leave_the_daemon_flat(service):
    # glibc's cache of freed blocks takes thousands of recordings to fill, and would hide a leak.
    service.env["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"
    service.start_daemon()
    alice = service.user(ALICE)

    def record(count):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: alice.run("record", "--", "true"), range(count)))
        wait_for(lambda: children(service.daemon.pid) == [])
        return resident_kib(service.daemon.pid)

    memory_kib = record(100)
    descriptors = service.descriptors()

    # This much would be 70 bytes a recording.
    assert record(900) - memory_kib <= 64
    wait_for(lambda: service.descriptors() <= descriptors)
    assert len(alice.ids()) == 1000


def test_a_target_with_5000_threads_and_500_libraries(service, alice, processes, folder):
    library = compile_program("service/library.c", "-shared", "-fPIC").read_bytes()
    for number in range(500):
        (folder / f"lib{number}.so").write_bytes(library)
    compile_program("service/crowd.c")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    target = processes.start(*alice.prefix, "./crowd", 500, 5000, **pipes)
    assert target.stdout.readline()

    client = alice.start(processes, "-p", target.pid, "-F", 2000)
    target.stdin.close()
    assert (target.wait(300), client.wait(300)) == (0, 0)

    rows = alice.rows("--limit", 0, "--no-inline")
    named = [row for row in rows if row["function"] == "library_work"]
    assert len({row["module"] for row in named}) == 500
    assert_above(sum(row["total_samples"] for row in named), 0.8 * 10000)
    assert_above(len(alice.rows("--by", "thread", "--limit", 0)), 4800)

    # A thread in exit has no user stack, and how long 5,000 exits take is up to the host.
    working = {stack: count for stack, count in alice.stacks().items() if "library_work" in stack}
    whole = sum(count for stack, count in working.items() if "[truncated]" not in stack)
    assert_above(whole / sum(working.values()), 0.95)
