"""Ordinary users record what is theirs, and learn nothing about anyone else."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.programs import wait_for
from support.raw_client import RawClient
from support.sampled import assert_above, assert_samples
from support.service import ALICE, BOB, FOREVER, GROUP, as_user, children, read_proc
from support.service import service_fixture  # noqa: F401

pytestmark = pytest.mark.service


@pytest.fixture
def root(service):
    service.start_daemon()
    return service


@pytest.fixture
def alice(root):
    return root.user(ALICE)


@pytest.fixture
def bob(root):
    return root.user(BOB)


@pytest.fixture
def cgroup():
    """The path of the cgroup hierarchy, which is only opened."""
    mounts = [line.split() for line in read_proc("self", "mounts").splitlines()]
    return next(path for _, path, kind, *_ in mounts if kind == "cgroup2")


def samples(client, function, *arguments):
    rows = client.rows("--no-inline", "--limit", 0, *arguments)
    return sum(row["total_samples"] for row in rows if row["function"] == function)


def session_bytes(root, uid, number=1):
    return (root.store / f"{uid}/{number}.hotline").read_bytes()


def test_a_user_records_a_command_and_owns_the_session(root, alice):
    alice.run("record", "--", "./busy", 400)

    assert "the hot line" in alice.run("annotate", "busy.c").stdout
    status = (root.store / f"{ALICE}/1.hotline").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (ALICE, ALICE, 0o600)
    assert f"user {ALICE} records busy" in root.log.read_text()
    assert_samples(samples(alice, "open_work"), 0.4)
    assert_above(alice.session()["complete_pct"], 95)
    alice.run("rm", 1)
    assert root.ids() == []


def test_only_its_owner_and_root_see_and_steer_a_session(root, alice, bob, processes):
    target = alice.start_busy(processes, "ready", FOREVER)
    alice.run("start", "-p", target.pid, "--name", "hers")
    wait_for(lambda: samples(alice, "open_work"))

    def check_bob_is_refused(path):
        assert bob.ids() == []
        for command in ("info", "pause", "stop", "rm"):
            for reference in (1, "hers"):
                assert "there is no session" in bob.refusal(command, reference)
            assert "Permission denied" in bob.refusal(command, path)

    check_bob_is_refused(root.store / f"live/{ALICE}/1.hotline")
    with RawClient(root.socket, BOB) as raw:
        for method in ("Pause", "Resume", "Stop", "Discard"):
            assert raw.call(method, ("u", 1)) == "session 1 is not being recorded"

    alice.run("pause")
    assert root.session(1)["state"] == "paused"
    root.run("resume", 1)
    alice.run("stop")
    check_bob_is_refused(root.store / f"{ALICE}/1.hotline")
    assert root.ids() == alice.ids() == [1]


def test_recordings_of_several_users_do_not_disturb_each_other(root, processes):
    users = {ALICE + i: 200 * (i + 1) for i in range(3)}
    running = [
        root.user(uid).start(processes, "--", "./busy", "wait", work, stdin=subprocess.PIPE)
        for uid, work in users.items()
    ]
    for client in running:
        client.stdin.close()
    assert [client.wait(120) for client in running] == [0] * 3

    for uid, work in users.items():
        assert len(root.user(uid).rows("--by", "process")) == 1
        assert_samples(samples(root.user(uid), "open_work"), work / 1000)


HER_IDS = as_user(ALICE)
WITH_CAPABILITY = ["--inh-caps=+net_raw", "--ambient-caps=+net_raw"]


@pytest.mark.parametrize(
    "prefix, words, is_allowed",
    [
        pytest.param(HER_IDS, [], True, id="her own"),
        pytest.param(HER_IDS, ["leave-main"], True, id="her own without its main thread"),
        pytest.param(as_user(BOB), [], False, id="another user's"),
        pytest.param([], [], False, id="root's"),
        pytest.param(HER_IDS, ["undumpable"], False, id="not dumpable"),
        pytest.param(HER_IDS, ["undumpable", "leave-main"], False, id="nor without main"),
        pytest.param(HER_IDS[:2] + as_user(BOB)[2:], [], False, id="in another group"),
        pytest.param(HER_IDS + WITH_CAPABILITY, [], False, id="with a capability"),
    ],
)
def test_attaching_follows_the_kernels_rule(root, alice, processes, prefix, words, is_allowed):
    target = processes.start(*prefix, "./busy", *words, "ready", FOREVER, stdout=subprocess.PIPE)
    target.stdout.readline()
    if "leave-main" in words:
        wait_for(lambda: "State:\tZ" in read_proc(target.pid, "status"))

    result = alice.run("record", "-p", target.pid, "-d", 1, status=int(not is_allowed))
    if is_allowed:
        assert samples(alice, "open_work") > 0
    else:
        assert f"you may not record process {target.pid}" in result.stderr
        assert root.ids() == []
        assert f"user {ALICE} was refused" in root.log.read_text()


def test_one_forbidden_target_among_several_refuses_them_all(alice, bob, processes):
    hers, his = (user.start_busy(processes, "ready", "wait") for user in (alice, bob))
    assert f"process {his.pid}" in alice.refusal("record", "-p", f"{hers.pid},{his.pid}")


@pytest.mark.usefixtures("steady_machine")
def test_the_machine_and_cgroups_need_the_group(root, alice, bob, processes, cgroup):
    for target in (["-a"], ["--cgroup", cgroup]):
        assert f"only root and the group {GROUP}" in alice.refusal("record", *target)
    checks = {row["check"]: row["status"] for row in alice.json("doctor")["rows"]}
    assert (checks["BPF"], checks["access"]) == ("ok", "limited")

    # The member sees Bob's function, and not his source, which is private.
    os.chown("busy.c", BOB, BOB)
    os.chmod("busy.c", 0o600)
    his = bob.start_busy(processes, "ready", FOREVER)
    member = root.user(ALICE, GROUP)
    for target in (["-a"], ["--cgroup", cgroup]):
        member.run("record", *target, "-d", 1)
        assert samples(member, "open_work", "--process", his.pid) > 0
        lines = member.rows("--by", "line", "--process", his.pid, "--module", "busy")
        assert lines[0]["line"] and not any(row["source"] for row in lines)
    assert "you may not record process" in member.refusal("record", "-p", his.pid)


def test_without_the_group_only_root_records_the_machine(service):
    service.start_daemon("[access]\ngroup =\n")
    assert "only root may record" in service.user(ALICE, GROUP).refusal("record", "-a")


def test_only_root_can_claim_an_owner_or_privilege(root, alice, processes):
    root.run("record", "--", "true", env={"SUDO_UID": str(BOB), "SUDO_GID": str(BOB)})
    assert root.user(BOB).ids() == [1]

    target = alice.start_busy(processes, "ready", "wait", 200, "undumpable", 200)
    claims = {"owner": ("u", BOB), "owner_group": ("u", 0), "is_privileged": ("b", 1)}
    with RawClient(root.socket, ALICE) as raw, open(os.pidfd_open(target.pid)) as pidfd:
        assert raw.start("attach", [pidfd.fileno()], **claims) is None
    target.stdin.close()

    path = root.store / f"{ALICE}/2.hotline"
    wait_for(lambda: path.exists() and path.stat().st_gid == ALICE)
    assert samples(alice, "secret_work") == 0
    assert_samples(samples(alice, "open_work"), 0.2)


def test_a_descriptor_must_be_what_its_mode_says(root, alice, processes, cgroup):
    target = alice.start_busy(processes, "ready", "wait")
    wrong = [f"/proc/{target.pid}", ".", "busy.c", f"{cgroup}/cgroup.procs"]
    fds = [os.open(path, os.O_RDONLY) for path in wrong]
    pidfd = os.pidfd_open(target.pid)

    with RawClient(root.socket, ALICE, [GROUP]) as raw:
        for fd in fds:
            assert raw.start("attach", [fd]) == "the target is not a process\n"
        for fd in (*fds, pidfd):
            assert raw.start("cgroup", [fd]) == "the target is not a cgroup\n"
        assert "at most 8192" in raw.start("attach", [pidfd], target_fds=("ah", [0] * 9000))
    for fd in (*fds, pidfd):
        os.close(fd)
    assert root.ids() == []


def test_a_waker_that_is_someone_elses_has_no_name(alice, processes):
    reading, writing = os.pipe()
    recording = alice.start(processes, "--threads", "cat", stdin=reading, stdout=subprocess.PIPE)
    for _ in range(20):
        time.sleep(0.01)  # or the line may be there before cat has had to wait
        os.write(writing, b"line\n")
        recording.stdout.readline()
    os.close(writing)
    os.close(reading)
    assert recording.wait() == 0

    (pipe,) = [each for each in alice.json("threads")["objects"] if each["kind"] == "pipe"]
    assert pipe["outside_wakers"] == ["another process"] and pipe["waker_stack"] is None
    assert alice.json("sql", "SELECT max(pid) AS pid FROM outsiders")["rows"] == [{"pid": None}]


def test_an_id_leads_root_to_the_live_session_also_under_sudo(root, alice, bob, processes):
    bob.run("record", "true")
    alice.run("start", "-p", alice.start_busy(processes, "ready", "wait").pid)
    shutil.copy(root.store / f"{BOB}/1.hotline", root.store / f"{BOB}/2.hotline")

    sudo = {"SUDO_UID": "4321"}
    assert "no sessions" in root.run("list", env=sudo).stdout
    assert "recording" in root.run("list", "--all", env=sudo).stdout
    root.run("stop", 2, env=sudo)
    assert alice.session()["state"] == "complete"


def test_a_stopped_client_with_a_file_to_move_does_not_hold_up_stop(root, processes):
    recording = root.start(processes, "-a", "-d", "1h", "-F", 1, "-o", "machine.hotline")
    recording.send_signal(signal.SIGSTOP)
    root.run("stop", timeout=60)
    recording.send_signal(signal.SIGCONT)

    assert recording.wait() == 0
    assert Path("machine.hotline").stat().st_mode & 0o777 == 0o600


def test_sampling_ends_when_the_target_stops_being_dumpable(alice):
    summary = alice.run("record", "--", "./busy", 200, "undumpable", 200).stderr

    assert "stopped being dumpable" in summary
    assert (alice.session()["cpu_s"], alice.session()["lost"]) == (None, 0)

    assert samples(alice, "secret_work") == 0
    assert_samples(samples(alice, "open_work"), 0.2)


def test_sampling_ends_when_the_target_runs_a_setuid_program(root, alice):
    shutil.copy("busy", "privileged")
    os.chown("privileged", BOB, BOB)
    os.chmod("privileged", 0o4755)
    command = ["./busy", 200, "exec", "./privileged", 200]

    alice.run("record", "--", *command)
    assert samples(alice, "secret_work") == 0
    assert_samples(samples(alice, "open_work"), 0.2)

    root.run("record", "--", *as_user(ALICE), *command)
    assert_samples(samples(root, "secret_work"), 0.2)


@pytest.mark.parametrize("owner", [ALICE, BOB])
def test_a_source_or_debug_file_is_read_only_if_the_user_could(root, alice, owner):
    subprocess.run(["objcopy", "--only-keep-debug", "busy", "busy.debug"], check=True)
    subprocess.run(["objcopy", "-S", "--add-gnu-debuglink=busy.debug", "busy", "bare"], check=True)
    for path in ("busy.c", "busy.debug"):
        os.chown(path, owner, owner)
        os.chmod(path, 0o600)

    alice.run("record", "--", "./busy", 200)
    assert (b"the hot line" in session_bytes(root, ALICE, 1)) == (owner == ALICE)
    alice.run("record", "--", "./bare", 200)
    assert (b"open_work" in session_bytes(root, ALICE, 2)) == (owner == ALICE)


@pytest.mark.parametrize("kind", ["fifo", "device"])
def test_a_fifo_or_device_for_a_source_or_debug_file_is_passed_over(alice, kind):
    subprocess.run(["objcopy", "--only-keep-debug", "busy", "busy.debug"], check=True)
    subprocess.run(["objcopy", "-g", "--add-gnu-debuglink=busy.debug", "busy", "bare"], check=True)
    for path in ("busy.c", "busy.debug"):
        os.unlink(path)
        os.mkfifo(path) if kind == "fifo" else os.symlink("/dev/zero", path)

    for program in ("./busy", "./bare"):
        alice.run("record", "--", program, 200)
        assert_samples(samples(alice, "open_work"), 0.2)


def test_the_worker_starts_without_privilege_from_a_closed_folder(service, processes):
    home = Path("home").resolve()
    home.mkdir(0o700)
    for name in ("hotlined", "hotline-worker"):
        shutil.copy(service.build / name, home)
    service.build = home
    service.start_daemon()

    alice = service.user(ALICE)
    alice.run("start", "-p", alice.start_busy(processes, "ready", FOREVER).pid)
    wait_for(lambda: samples(alice, "open_work"))
    statuses = [read_proc(pid, "status") for pid in children(*service.recorders())]
    workers = [status for status in statuses if "Name:\thotline-opener" not in status]
    assert workers
    for status in workers:
        assert "Uid:\t65534\t65534\t65534" in status and "Seccomp:\t2" in status
        assert "CapPrm:\t0000000000000000" in status
