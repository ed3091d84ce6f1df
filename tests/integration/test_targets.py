"""What is recorded is what was meant, or the start of the recording says what is not."""

import os
import pwd
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.counts import calls, notes
from support.programs import PIPES, compile_program, wait_for
from support.sampled import assert_samples, assert_seconds
from support.service import ALICE, BOB, as_user, children, service_fixture  # noqa: F401

pytestmark = pytest.mark.recording


@pytest.fixture
def spin(folder):
    return compile_program("recording/spin.c")


@pytest.fixture
def phases(folder):
    return compile_program("recording/phases.c")


def pids(hotline, *arguments):
    rows = hotline.json("sql", *arguments, "SELECT DISTINCT pid FROM processes")["rows"]
    return {row["pid"] for row in rows}


def samples_by_function(hotline, *arguments):
    return {row["function"]: row["total_samples"] for row in hotline.rows(*arguments)}


def run_phase(target):
    target.stdin.write(b"\n")
    assert target.stdout.readline() == b"ready\n"


def start_grandparent(processes, program):
    """Two shells stand above the program, which has the first one's pipes."""
    target = processes.start("sh", "-c", f"sh -c '{program}; true'; true", **PIPES)
    target.stdout.readline()
    return target


def test_older_descendants_are_announced_as_left_out_until_children_takes_them(
    hotline, processes, phases
):
    target = start_grandparent(processes, phases)
    warning = "2 child processes were already running, and are left out; --children records them"
    assert warning in hotline.run("start", "-p", target.pid, "--name", "alone").stderr
    both = hotline.run("start", "-p", target.pid, "--children", "--count", "^first_phase$")
    assert both.stderr == ""
    run_phase(target)
    hotline.run("stop")
    hotline.run("stop")

    assert warning in notes(hotline, "-s", "alone") and pids(hotline, "-s", "alone") == {target.pid}
    assert len(pids(hotline)) == 3 and calls(hotline) == {"first_phase": 1}
    assert_samples(samples_by_function(hotline)["first_phase"], 0.5)
    assert_seconds(hotline.session()["cpu_s"], 0.5, hotline.stolen_s())


def test_children_gives_a_user_no_descendant_that_is_someone_elses(service, processes):
    service.start_daemon()
    fork = f"{' '.join(as_user(BOB))} ./busy ready wait <&3 &"
    script = f"exec 3<&0; {fork} exec {' '.join(as_user(ALICE))} ./busy ready wait"
    target = processes.start("sh", "-c", script, **PIPES)
    assert target.stdout.readline() + target.stdout.readline() == b"ready\n" * 2

    alice = service.user(ALICE)
    result = alice.run("record", "-p", target.pid, "--children", "-d", "100ms")
    assert "descendants that are not yours" in result.stderr and pids(alice) == {target.pid}


def test_a_long_name_is_matched_whole(hotline, processes):
    stem = f"n{os.getpid():014}"
    Path(f"{stem}-script").write_text("#!/bin/sh\nread line\n")
    Path(f"{stem}-script").chmod(0o755)
    started = {f"{stem}-script": processes.start(f"./{stem}-script", **PIPES)}
    for name in f"{stem}-one", f"{stem}-one-more", stem:
        started[name] = processes.start(shutil.copy("/bin/cat", f"./{name}"), **PIPES)
    Path(f"{stem}-one").unlink()

    for name, target in started.items():
        assert f"{name} ({target.pid}) as" in hotline.run("record", "-p", name, "-d", "1ms").stderr
    assert "no process is named" in hotline.run("record", "-p", f"{stem}-two", status=1).stderr

    # What `ps` shows is good enough where it is nobody's whole name.
    started[stem].communicate()
    hotline.run("record", "-p", stem, "-d", "1ms")
    assert pids(hotline) == {target.pid for name, target in started.items() if name != stem}


def test_a_script_names_its_interpreter_and_not_what_else_reads_it(hotline, processes):
    script = Path(f"job-{os.getpid()}.py")
    script.write_text("print(flush=True)\ninput()\n")
    processes.start("tail", "-f", script, **PIPES)
    target = processes.start("/usr/bin/python3", "-u", script, **PIPES)
    target.stdout.readline()

    hotline.run("record", "-p", script, "-d", "1ms")
    assert pids(hotline) == {target.pid}


def test_more_processes_than_a_message_or_a_soft_limit_holds(service, processes):
    service.start_daemon()
    name = f"many-{os.getpid()}"
    shutil.copy("/bin/cat", name)
    script = f"exec 3<&0; for i in $(seq 600); do ./{name} <&3 & done; wait"
    parent = processes.start(*as_user(ALICE), "sh", "-c", script, **PIPES)
    wait_for(
        lambda: len(subprocess.run(["pidof", name], capture_output=True).stdout.split()) == 600
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 4096))

    alice = service.user(ALICE)
    result = alice.run("record", "-p", name, "-d", "10ms", preexec_fn=limit)
    assert "and 597 more" in result.stderr and pids(alice) == set(children(parent.pid))


def test_pids_come_as_pidof_gives_them_and_a_rate_with_its_unit(hotline, processes):
    targets = [processes.start("cat", **PIPES).pid for _ in range(3)]
    for rate, hz in ("99Hz", 99), ("1k", 1000), ("1.5 kHz", 1500):
        hotline.run("record", "-p", *targets, "-F", rate, "-d", "1ms")
        assert (pids(hotline), hotline.session()["frequency"]) == (set(targets), hz)
    assert "it found none" in hotline.run("record", "-p", "-d", 5, status=2).stderr


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["--children", "true"], 2, "--children needs -p"),
        (["--repeat", 2, "-a"], 2, "--repeat needs a command"),
        (["--repeat", 251, "true"], 2, "from 1 to 250"),
        (["--repeat", 2, "-d", 1, "true"], 2, "all runs alike"),
        (["--repeat", 2, "--count", "f", "--max-slowdown", 2, "true"], 2, "all runs alike"),
        (["--user", "no such", "true"], 1, "there is no user 'no such'"),
        (["--paused", "--delay", 1, "true"], 2, "either --delay or --paused"),
        (["-u", "web", "--count", "f"], 2, "--children"),
    ],
)
@pytest.mark.root
def test_options_that_do_not_suit_the_target(client, arguments, status, words):
    assert words in client.run("record", *arguments, status=status).stderr


def test_a_value_that_a_later_one_drops_is_named_with_the_remedy(hotline, processes, spin):
    one, two = (processes.start("cat", **PIPES).pid for _ in range(2))
    result = hotline.run("record", "-p", one, "-p", two, "-d", 9, "-d", "1ms")
    assert f"give --pid '{one},{two}'" in result.stderr and "--duration" not in result.stderr
    assert pids(hotline) == {two}

    result = hotline.run("record", "--count", "^main$", "--count", "^spin", spin, 0.01)
    assert "give --count '^main$|^spin'" in result.stderr and "main" not in calls(hotline)
    assert "give --module 'a,b'" in hotline.run("report", "--module=a", "--module=b").stderr


def test_each_branch_of_a_pattern_that_matches_nothing_is_noted(hotline, spin):
    pattern = r"^(main|mian|thread_seconds)$|^x(y|z)$|^(m|a|[i|]|n)+$|^(__libc_)?malloc$"
    hotline.run("record", "--count", pattern, "--count-lines", "^spinn$", spin, 0.01)

    unmatched = [note.split("'")[1] for note in notes(hotline).split("\n") if "matches no" in note]
    assert unmatched == ["mian", "^x(y|z)$", "^spinn$"] and calls(hotline)["main"] == 1


def test_a_process_that_ends_long_before_its_recording_is_noted(hotline, processes):
    target = processes.start("cat", **PIPES)
    recording = hotline.start(processes, "-p", target.pid, "-d", 600)
    target.kill()
    assert "1 of 1 attached process ended early" in recording.communicate()[1]


def test_a_target_pauses_its_own_recording_and_not_the_newest(hotline, processes):
    script = f"read go; {hotline.build}/hotline pause; echo $HOTLINE_SESSION; read go"
    launched = hotline.start(processes, "sh", "-c", script, **PIPES)
    attached = processes.start("sh", "-c", script, env=hotline.env, text=True, **PIPES)
    hotline.run("start", "-p", attached.pid)
    hotline.run("start", "-p", processes.start("cat", **PIPES).pid)

    for target, variable in (launched, "1\n"), (attached, "\n"):
        target.stdin.write("\n")
        assert target.stdout.readline() == variable
    states = [row["state"] for row in hotline.json("list")["rows"]]
    assert states == ["paused", "paused", "recording"]


@pytest.mark.parametrize("options", [[], ["--threads"], ["--count", "^spin"]], ids=str)
def test_paused_leaves_out_all_before_the_command_resumes(hotline, spin, options):
    early = shutil.copy(spin, "./early")
    script = f"{early} 0.3; {hotline.build}/hotline resume; {spin} 0.3"
    result = hotline.run("record", "--paused", *options, "sh", "-c", script)

    assert "sampling begins at `hotline resume`" in result.stderr
    rows = {row["process"]: row for row in hotline.rows("--by", "process")}
    assert rows["early"]["self_samples"] == 0 and hotline.session()["lost"] == 0
    assert_samples(rows["spin"]["self_samples"], 0.3)
    assert_seconds(rows["spin"]["self_s"], 0.3, hotline.stolen_s())


def test_a_command_that_ends_within_its_delay_is_not_called_idle(hotline, spin):
    result = hotline.run("record", "--delay", 600, spin, 0.1)
    assert "no samples: sampling was paused all the time" in result.stderr
    assert "ended within its --delay of 10 min" in notes(hotline)


def test_a_delay_comes_before_the_duration(hotline, processes, spin):
    hotline.run("record", "-p", processes.start(spin).pid, "--delay", "500ms", "-d", 1)

    query = "SELECT start_ns, end_ns, (SELECT min(time_ns) FROM samples) AS first_ns FROM gaps"
    [gap] = hotline.json("sql", query)["rows"]
    assert gap["start_ns"] == 0 and gap["end_ns"] >= 5e8 and gap["first_ns"] >= 5e8
    assert hotline.session()["lost"] == 0
    assert hotline.json("sql", "SELECT duration_ns FROM session")["rows"] == [{"duration_ns": 15e8}]


def test_of_recordings_with_one_output_one_runs_and_the_rest_are_refused(hotline, processes):
    command = hotline.command("record", "-o", "one.hotline", "cat")
    options = {**PIPES, "env": hotline.env, "stderr": subprocess.PIPE, "text": True}
    ranks = [processes.start(*command, **options) for _ in range(4)]
    firsts = [rank.stderr.readline() for rank in ranks]
    hotline.run("record", "-o", "other.hotline", "true")
    for rank in ranks:
        rank.communicate()

    assert firsts.count("hotline: another recording is going to write one.hotline\n") == 3
    assert sorted(rank.returncode for rank in ranks) == [0, 1, 1, 1]
    hotline.run("record", "-o", "one.hotline", "true")


def test_an_output_that_appears_meanwhile_is_kept_and_so_is_the_session(hotline):
    result = hotline.run("record", "-o", "out", "sh", "-c", "echo theirs >out", status=1)

    assert "safe in the store" in result.stderr and Path("out").read_text() == "theirs\n"
    assert hotline.session()["state"] == "complete"


def test_user_gives_the_command_that_users_ids_groups_home_and_files(hotline, spin):
    user = pwd.getpwnam("nobody")
    os.mkdir("own")
    os.chown("own", user.pw_uid, user.pw_gid)
    sudo = {"SUDO_UID": str(user.pw_uid), "SUDO_GID": str(user.pw_gid)}
    script = f"id -ru; id -u; id -G; echo $HOME $USER; touch own/made; {spin} 0.2"
    result = hotline.run(
        "record", "--user", "nobody", "sh", "-c", script, env=sudo, extra_groups=[7]
    )

    groups = os.getgrouplist(user.pw_name, user.pw_gid)
    expected = [user.pw_uid, user.pw_uid, *groups, user.pw_dir, user.pw_name]
    assert result.stdout.split() == [str(word) for word in expected]
    assert Path("own/made").stat().st_uid == user.pw_uid and "as root" not in result.stderr
    assert "--user nobody runs it as you" in hotline.run("record", "true", env=sudo).stderr

    report = hotline.run("report", "-s", 1, "--format", "csv", env=sudo).stdout
    assert "spin" in report.splitlines()[1]

    spin.chmod(0o700)
    refusal = hotline.run("record", "--user", user.pw_uid, spin, status=126).stderr
    assert "the user of --user cannot run" in refusal


@pytest.mark.parametrize(
    "has_service, owner, cause",
    [
        (False, "daemon", "only the service"),
        (True, "root", "not that user's"),
        (True, "daemon", ""),
    ],
)
def test_paused_warns_if_the_user_could_not_resume(service, has_service, owner, cause):
    if has_service:
        service.start_daemon()
    for program in "hotlined", "hotline-worker":
        Path(program).symlink_to(service.build / program)
    sudo = {"SUDO_UID": str(pwd.getpwnam(owner).pw_uid)}
    command = "record", "--paused", "--user", "daemon", service.client, "resume"
    result = service.run(*command, env=sudo, status=1 if cause else 0)

    assert ("cannot run `hotline resume` as daemon" in result.stderr) == bool(cause)
    assert cause in result.stderr


def test_a_parent_that_waits_for_its_children_is_told_of_them_and_not_of_threads(
    hotline, processes, phases
):
    target = start_grandparent(processes, phases)
    hotline.run("start", "-p", target.pid)
    wait_for(lambda: hotline.session()["duration_s"] > 0.5)
    hotline.run("stop")
    report = hotline.run("report").stdout

    assert "record with --children to see their work" in report and "--threads" not in report


@pytest.mark.once
def test_mpirun_which_refuses_root_runs_under_user(hotline, spin):
    mpirun = ["mpirun", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-n", 2]
    hotline.run("record", "--user", "daemon", "--", *mpirun, spin, 0.2)

    ranks = [row for row in hotline.rows("--by", "process") if row["process"] == "spin"]
    assert len(ranks) == 2
    for rank in ranks:
        assert_samples(rank["self_samples"], 0.2)


def test_a_series_of_processes_adds_up_and_ends_with_them(hotline, processes, phases):
    target = start_grandparent(processes, phases)
    hotline.run(
        "start", "-p", target.pid, "--children", "--keep", "1h", "--rotate", "1s", "-F", 997
    )
    for parts in range(1, 3):
        run_phase(target)
        wait_for(lambda: len(list(hotline.store.glob("0/1.series/*.hotline"))) >= parts)
    target.kill()
    wait_for(lambda: not (hotline.store / "live/0/1.series").exists())

    session = hotline.session()
    assert (session["state"], session["lost"]) == ("complete", 0)
    assert_samples(session["samples"], 1)
    assert_seconds(session["cpu_s"], 1, hotline.stolen_s())


class Unit:
    """A cgroup of the test's own in a slice, both of which come and go as systemd's do."""

    def __init__(self, root, processes):
        self.slice = root / f"hotline-test-{os.getpid()}.slice"
        self.path = self.slice / "web.service"
        self.processes = processes
        self.main = None

    def start(self, program):
        self.path.mkdir(parents=True)
        script = f"echo $$ >{self.path}/cgroup.procs; exec {program}"
        self.main = self.processes.start("sh", "-c", script, **PIPES)
        self.main.stdout.readline()

    def stop(self):
        self.main.kill()
        self.main.wait()
        self.path.rmdir()
        self.slice.rmdir()


@pytest.fixture
def unit(processes):
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    roots = [Path(path) for _, path, kind, *_ in mounts if kind == "cgroup2"]
    if not roots or not os.access(roots[0], os.W_OK):
        pytest.skip("no cgroup2 tree can be written; the systemd guest has a restart too")
    made = Unit(roots[0], processes)
    yield made
    if made.path.exists():
        made.stop()


@pytest.mark.parametrize("options", [[], ["--threads"]], ids=str)
def test_a_cgroup_that_is_made_again_is_followed(hotline, unit, phases, options):
    unit.start(phases)
    hotline.run("start", "--cgroup", unit.path, *options)
    first = unit.main.pid
    run_phase(unit.main)
    unit.stop()
    unit.start(phases)
    wait_for(lambda: "was made again" in notes(hotline))
    run_phase(unit.main)
    hotline.run("stop")

    assert "web.service was removed at" in notes(hotline)
    rows = {row["pid"]: row for row in hotline.rows("--by", "process", "--process", "phases")}
    for pid in first, unit.main.pid:
        assert_samples(rows[pid]["self_samples"], 0.5)
    assert_seconds(hotline.session()["cpu_s"], 1, hotline.stolen_s())


def test_a_series_of_a_cgroup_resumes_before_the_cgroup_is_back(service, unit, phases):
    service.start_daemon()
    unit.start(phases)
    service.run("start", "--cgroup", unit.path, "--keep", "1h", "-F", 997)
    service.daemon.send_signal(signal.SIGTERM)
    service.daemon.wait()
    unit.stop()

    service.start_daemon()
    wait_for(lambda: service.session()["state"] == "recording")
    unit.start(phases)
    wait_for(lambda: "was made again" in notes(service))
    run_phase(unit.main)
    service.run("stop")
    assert_samples(samples_by_function(service)["first_phase"], 0.5)
