"""How recordings begin and end."""

import os
import pty
import re
import select
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from pytest import approx

from support.programs import PIPES, ROOT, compile_program, wait_for
from support.raw_client import RawClient
from support.sampled import assert_below, assert_samples, assert_seconds
from support.service import children, is_running, recorder_stopped, service_fixture  # noqa: F401

pytestmark = pytest.mark.recording


@pytest.fixture
def spin(folder):
    return compile_program("recording/spin.c")


def sessions(hotline):
    return hotline.json("list")["rows"]


def test_a_command_keeps_its_streams_and_its_exit_code(hotline):
    script = "read line; echo $line; echo said >&2; ls /proc/$$/fd; exit 7"
    result = hotline.run("record", "--", "sh", "-c", script, status=7, stdin=None, input="heard\n")

    assert result.stdout.split() == ["heard", "0", "1", "2"]
    assert result.stderr.startswith("hotline: recording") and "said\n" in result.stderr
    hotline.run("record", "sh", "-c", "kill -SEGV $$", status=128 + signal.SIGSEGV)
    assert [row["state"] for row in sessions(hotline)] == ["complete"] * 2


def test_the_end_shows_hot_functions_and_a_command_that_works(hotline, spin):
    lines = hotline.run("record", "-o", "a file.hotline", spin, 0.3).stderr.splitlines()

    assert any(" spin " in line and "spin.c:" in line for line in lines)
    suggestion = next(line for line in lines if line.startswith("next: ")).removeprefix("next: ")
    subprocess.run(f"{hotline.build}/{suggestion}", shell=True, check=True, env=hotline.env)


def test_with_a_duration_the_command_runs_on_to_its_end(hotline, spin):
    result = hotline.run(
        "record", "-d", "300ms", "sh", "-c", f"{spin} 1.5; echo ended; exit 3", status=3
    )

    assert result.stdout == "ended\n"
    assert hotline.session()["duration_s"] == approx(0.3, abs=0.1)


def test_a_duration_holds_even_if_the_recorder_is_late(hotline, processes, spin):
    target = processes.start(spin)
    recording = hotline.start(processes, "-p", target.pid, "-d", "1s", "-e", "cpu-clock")
    with recorder_stopped(hotline):
        time.sleep(2.5)

    assert recording.wait() == 0
    session = hotline.session()
    assert session["duration_s"] == approx(1) and session["lost"] == 0
    assert_below(session["samples"], 1100)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_finishes_an_attach_and_leaves_the_target(hotline, processes, spin, ending):
    target = processes.start(spin)
    recording = hotline.start(processes, "-p", target.pid)
    wait_for(lambda: hotline.session()["samples"])
    recording.send_signal(ending)

    assert recording.wait() == 0 and target.poll() is None
    assert hotline.session()["state"] == "complete" and hotline.rows()[0]["function"] == "spin"


def test_a_signal_to_a_launch_ends_the_job_with_a_finished_session(hotline, processes, spin):
    recording = hotline.start(processes, spin)
    wait_for(lambda: hotline.session()["samples"])
    recording.terminate()

    assert recording.wait() == 128 + signal.SIGTERM
    assert hotline.session()["state"] == "complete"


def test_a_terminal_shows_progress_and_ctrl_c_finishes(hotline, spin):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(
            hotline.build / "hotline",
            hotline.command("record", spin),
            {**hotline.env, "TERM": "xterm"},
        )

    seen = b""
    while b" samples\x1b8" not in seen:
        assert select.select([terminal], [], [], 60)[0]
        seen += os.read(terminal, 4096)
    os.write(terminal, b"\x03")

    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 128 + signal.SIGINT
    os.close(terminal)
    assert hotline.session()["state"] == "complete"


def test_pause_leaves_out_exactly_what_ran_meanwhile(hotline, processes):
    target = processes.start(compile_program("recording/phases.c"), **PIPES)
    target.stdout.readline()

    def run_phase():
        target.stdin.write(b"\n")
        target.stdout.readline()

    number = int(hotline.run("start", "-p", target.pid, "--name", "phases").stdout)
    run_phase()
    hotline.run("pause")
    assert hotline.session()["state"] == "paused"
    run_phase()
    hotline.run("resume", "phases")
    assert hotline.session()["state"] == "recording"
    run_phase()
    assert "still being recorded" in hotline.run("rm", number, status=1).stderr
    hotline.run("stop", number)

    rows = {row["function"]: row for row in hotline.rows("-s", "phases")}
    assert "second_phase" not in rows
    assert hotline.session()["state"] == "complete"
    [gap] = hotline.json("sql", "SELECT (end_ns - start_ns) / 1e9 AS s FROM gaps")["rows"]
    assert gap["s"] > 0.45
    assert f"sampling was paused for {gap['s']:.1f} s" in hotline.session()["notes"]
    assert "is not being recorded" in hotline.run("stop", number, status=1).stderr
    assert "nothing of yours" in hotline.run("pause", status=1).stderr

    for phase in rows["first_phase"], rows["third_phase"]:
        assert_samples(phase["total_samples"], 0.5)
        assert_seconds(phase["total_s"], 0.5, hotline.stolen_s())


def test_attaching_by_name_takes_every_process_that_has_it(hotline, processes):
    name = f"spin-{os.getpid()}-with-a-long-name"
    program = compile_program("recording/spin.c", output=name)
    targets = [processes.start(program), processes.start(program)]
    hotline.run("record", "-p", f"{name},{targets[0].pid}", "-d", 1)

    assert {row["pid"] for row in hotline.rows("--by", "process")} == {t.pid for t in targets}


def test_an_attach_follows_later_children_and_ends_with_its_target(hotline, processes, spin):
    target = processes.start("sh", "-c", f"read go; {spin} 0.4; exec {spin} 0.2", **PIPES)
    recording = hotline.start(processes, "-p", target.pid)
    target.stdin.close()
    assert recording.wait() == 0

    rows = {row["arguments"]: row for row in hotline.rows("--by", "process")}
    for true_s in 0.4, 0.2:
        assert_samples(rows[f"{spin} {true_s}"]["self_samples"], true_s)
        assert_seconds(rows[f"{spin} {true_s}"]["self_s"], true_s, hotline.stolen_s())


def test_an_output_file_is_the_only_copy_and_stands_alone(hotline, processes, spin, folder):
    hotline.run("record", "-o", "launched.hotline", spin, 0.3)
    target = processes.start(spin)
    hotline.run("start", "-p", target.pid, "-o", "started.hotline")
    wait_for(lambda: hotline.session()["samples"])
    assert str(folder / "started.hotline") in hotline.run("stop").stderr

    assert sessions(hotline) == []
    for name in ("launched.hotline", "started.hotline"):
        with closing(sqlite3.connect(f"file:{name}?mode=ro", uri=True)) as db:
            assert db.execute("PRAGMA journal_mode").fetchone() == ("delete",)
            assert db.execute("SELECT function FROM hot_functions").fetchone() == ("spin",)


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams_do_not_reach_the_session(hotline, closing):
    command = hotline.command("record", "-o", "file.hotline", "true")
    subprocess.run(
        ["sh", "-c", f'exec "$@" {closing}', "sh", *command], env=hotline.env, check=True
    )
    assert hotline.session("file.hotline")["state"] == "complete"


def test_processes_that_a_command_leaves_running_are_noted(hotline, folder):
    os.mkfifo("fifo")
    assert (
        "left 1 process running"
        in hotline.run("record", "sh", "-c", "{ read line <fifo; } >&- 2>&- &").stderr
    )
    Path("fifo").write_text("\n")
    assert "left" not in hotline.run("record", "sh", "-c", "true & wait").stderr


@pytest.mark.parametrize("options", [(), ("--threads",)])
def test_the_command_is_the_first_process_though_only_its_child_is_sampled(hotline, spin, options):
    hotline.run("record", "-F", 19, *options, "--", "sh", "-c", f"{spin} 0.3; true")

    assert re.search(r"^command +sh -c ", hotline.run("info").stdout, re.MULTILINE)


def test_under_sudo_everything_belongs_to_the_invoking_user(hotline, spin):
    sudo = {"SUDO_UID": "4321", "SUDO_GID": "4322"}
    assert hotline.run("record", "sh", "-c", f"id -u; {spin} 0.1", env=sudo).stdout == "0\n"
    hotline.run("export", "-o", "stacks.folded", env=sudo)
    hotline.run("record", "-o", "file.hotline", "true", env=sudo)

    for path in (hotline.store / "4321/1.hotline", Path("stacks.folded"), Path("file.hotline")):
        assert (path.stat().st_uid, path.stat().st_gid) == (4321, 4322)


@pytest.mark.root
def test_root_needs_no_daemon_and_racing_clients_share_one(client, processes, spin):
    command = client.command("record", spin, 0.1)
    racers = [processes.start(*command, env=client.env, stderr=subprocess.PIPE) for _ in range(4)]

    # communicate() would hang if the daemon held on to a client's pipe.
    for racer in racers:
        racer.communicate(timeout=120)
    assert [racer.returncode for racer in racers] == [0] * 4
    assert [row["id"] for row in sessions(client)] == [1, 2, 3, 4]

    (socket,) = [path for path in client.socket.parent.iterdir() if path.is_socket()]
    assert socket != client.socket and socket.stat().st_mode & 0o777 == 0o600
    wait_for(lambda: not socket.exists())


def test_a_cgroup_and_a_unit_take_their_own_processes_only(amd64_guest, spin):
    script = """
        mount -t cgroup2 none /sys/fs/cgroup || true
        mkdir -p /sys/fs/cgroup/system.slice/web.service/child
        cp spin outsider
        ./outsider &
        sh -c 'echo $$ >/sys/fs/cgroup/system.slice/web.service/child/cgroup.procs; exec ./spin' &
        for target in '-u web' '--cgroup /system.slice' '--cgroup /sys/fs/cgroup/system.slice'; do
            hotline record $target -d 1
            hotline sql --format csv 'SELECT DISTINCT process FROM stacks' >>/out/processes
        done
    """
    assert (
        amd64_guest.run(script, {"spin": spin}).files["processes"].split()
        == [b"process", b"spin"] * 3
    )


def test_doctor_says_that_this_machine_can_record(hotline):
    assert "hotline can record here" in hotline.run("doctor").stdout
    assert {row["check"]: row["status"] for row in hotline.json("doctor")["rows"]}["BPF"] == "ok"
    assert sessions(hotline) == []


@pytest.mark.root
@pytest.mark.once
def test_the_try_script_profiles_the_example_and_a_command(client):
    script = ROOT / "scripts/try"
    report = subprocess.run(
        [script], env=client.env, capture_output=True, text=True, check=True
    ).stdout
    assert "vdot (inlined)" in report and "vec.h:11" in report

    command = [script, "-F", "500", "-o", "own.hotline", "--", "sh", "-c", "exit 5"]
    result = subprocess.run(command, env=client.env, capture_output=True, text=True)
    assert result.returncode == 5 and result.stdout.lstrip().startswith("session 2: sh")


def test_a_stop_that_crosses_the_end_of_the_recording_succeeds(service, processes):
    service.start_daemon()
    target = processes.start("sleep", 600)
    service.run("start", "-p", target.pid)
    [recorder] = service.recorders()

    # The daemon finds the call and the recorder's last words at the same moment.
    with RawClient(service.socket, 0) as raw:
        assert raw.call("CheckMachine") is None
        service.daemon.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(raw.call, "Stop", ("u", 1))
            time.sleep(0.1)
            target.kill()
            wait_for((service.store / "0/1.hotline").exists)
            time.sleep(0.5)
            service.daemon.send_signal(signal.SIGCONT)
        answer.result()

    wait_for(lambda: not is_running(recorder))
    assert "session 1 is complete" in service.log.read_text()
