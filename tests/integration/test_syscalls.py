"""`--by syscall`, and the names of what threads wait on."""

import lzma
import os
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from support.made_up import Frame, MadeUpSession
from support.programs import ROOT, compile_program, wait_for
from support.sampled import assert_above, assert_below
from support.service import ALICE, BOB, GROUP, as_user, read_proc
from support.service import service_fixture  # noqa: F401

pytestmark = pytest.mark.views

ENTRIES = {
    "x86_64": {
        "call": ["entry_SYSCALL_64_after_hwframe", "do_syscall_64"],
        "handler": "__x64_sys_",
        "fault": ["asm_exc_page_fault", "exc_page_fault", "handle_mm_fault"],
        "interrupt": ["asm_common_interrupt", "common_interrupt", "__do_softirq"],
    },
    "aarch64": {
        "call": ["el0t_64_sync", "el0t_64_sync_handler", "el0_svc", "invoke_syscall"],
        "handler": "__arm64_sys_",
        "fault": ["el1h_64_sync", "el1_abort", "do_mem_abort"],
        "interrupt": ["el1h_64_irq", "el1_interrupt", "__do_softirq"],
    },
}


def kernel(*names):
    return [Frame(name, "[kernel]", None) for name in names]


def libc(name):
    return Frame(name, "libc.so.6", None)


def write_calls(path, architecture="x86_64", reads=30, host="host"):
    entry = ENTRIES[architecture]
    call, handler = kernel(*entry["call"]), entry["handler"]
    load, serve = Frame("load", line=3), Frame("serve", line=9)
    read = ["main", load, libc("read"), *call]

    with MadeUpSession(path, architecture=architecture, host=host) as session:
        session.add([*read, *kernel("ksys_read", "vfs_read")], reads)
        session.add(read, 10)
        session.add([*read, *kernel("ksys_read", *entry["fault"])], 7)
        session.add([*read, *kernel("ksys_read", *entry["interrupt"])], 6)
        session.add(["main", load, libc("stat"), *call, *kernel(f"{handler}newstat")], 5)
        session.add(["main", serve, libc("mmap"), *call], 4)

        # One instruction makes both calls, so nothing tells which a third caller made.
        generic = [libc("syscall"), *call]
        session.add(["main", serve, *generic, *kernel(f"{handler}sendto", "__do_softirq")], 8)
        session.add(["main", serve, *generic], 1)
        session.add(["main", load, *generic], 3)

        session.add(kernel("ret_from_fork", "kthread", "worker_thread"), 2)
        session.add(["main", serve], 24)
    return "-s", path


@pytest.mark.parametrize("architecture", ENTRIES)
def test_kernel_frames_tell_the_system_call_or_else_why_the_kernel_ran(client, architecture):
    rows = client.rows(*write_calls("made.hot", architecture), "--by", "syscall")

    assert {row["syscall"]: row["self_samples"] for row in rows} == {
        "read": 40,
        "[user space]": 24,
        "sendto": 9,
        "[page faults]": 7,
        "[interrupts]": 6,
        "stat": 5,
        "mmap": 4,
        "[unknown system call]": 3,
        "[other kernel work]": 2,
    }


def test_hiding_the_kernel_leaves_each_call_with_its_line(client):
    rows = client.rows(*write_calls("made.hot"), "--by", "syscall,line", "--hide", "kernel|libc")
    found = {(row["syscall"], row["line"]): row["self_samples"] for row in rows}

    assert (found["read", 3], found["sendto", 9], found["[user space]", 9]) == (40, 9, 24)


def test_a_merge_keeps_the_calls_and_a_diff_compares_them(client):
    before, after = write_calls("before.hot"), write_calls("after.hot", reads=330, host="other")

    first = client.rows(*before, *after, "--by", "syscall")[0]
    assert (first["syscall"], first["self_samples"]) == ("read", 380)

    rows = client.json("diff", "before.hot", "after.hot", "--by", "syscall")["rows"]
    changed = [row for row in rows if row["significant"]]
    assert [(r["syscall"], r["before_samples"], r["after_samples"]) for r in changed] == [
        ("read", 40, 340)
    ]


def test_a_measure_without_kernel_frames_goes_by_the_c_librarys_function(client):
    with MadeUpSession("made.hot") as session:
        session.measure("touched", "touched memory", "bytes")
        session.add(["main", libc("read")], 3, event="touched")
        session.add(["main", libc("memset")], 1, event="touched")

    shares = client.shares("-s", "made.hot", "--measure", "touched", "--by=syscall", key="syscall")
    assert shares == {"read": 75, "[user space]": 25}


def test_the_gate_holds_a_call_that_grew_while_the_total_did_not(client):
    for path, reads in (("before.hot", 200), ("after.hot", 800)):
        with MadeUpSession(path) as session:
            session.add(["main", *kernel("do_syscall_64", "ksys_read")], reads)
            session.add(["main"], 1000 - reads)

    client.run("diff", "before.hot", "after.hot", "--by", "syscall", "--fail-above", 5, status=1)


def test_without_stacks_the_kernels_time_is_not_divided(client):
    with MadeUpSession("made.hot", unwind="none") as session:
        session.add(kernel("do_syscall_64"), 10)

    (row,) = client.rows("-s", "made.hot", "--by", "syscall")
    assert row["syscall"] == "[kernel, no stack]"
    assert "--measure wait" in client.run("report", "--by", "object", status=2).stderr


def test_top_leads_from_a_system_call_to_its_functions(terminal):
    terminal.start(*write_calls("made.hot"), "--by", "syscall")
    terminal.expect(r"^> +40.0% .* read\n +24.0% .* \[user space\]")
    terminal.press("Enter")
    terminal.expect(r"^> +30.0% .* vfs_read", absent="serve")
    terminal.press("Left", "Left", "y")
    terminal.expect(r"system calls[\s\S]*^> +40.0% .* read")


def test_a_released_session_has_its_waits_by_call_or_else_by_kind(client):
    packed = ROOT / "tests/fixtures/format-1/threads.hotline.xz"
    Path("old.hot").write_bytes(lzma.decompress(packed.read_bytes()))
    chosen = "-s", "old.hot", "--measure", "wait"

    rows = client.rows(*chosen, "--by", "syscall")
    assert rows[0]["syscall"] == "futex"
    whole = sum(row["self_s"] for row in client.rows(*chosen))
    assert sum(row["self_s"] for row in rows) == approx(whole)


@pytest.mark.parametrize(
    "habit, name", [("syscalls", "read"), ("page-faults", "[page faults]")], ids=["read", "faults"]
)
def test_this_kernels_frames_are_understood(hotline, habit, name):
    hotline.run("record", compile_program("explain/habits.c"), habit)
    shares = hotline.shares("--by", "syscall", key="syscall")

    # On some processors the way into and out of the kernel is over half of a small read's time.
    assert_above(shares[name], 20)
    assert_below(shares["[unknown system call]"] + shares["[other kernel work]"], 5)


def test_a_wait_names_its_file_pipe_or_socket(hotline, folder):
    printed = hotline.run("record", "--threads", compile_program("explain/blocks.c"), "a lock")
    pipe, connection = printed.stdout.splitlines()
    named = {
        ("flock", f"{folder}/a lock"),
        ("read", pipe),
        ("read", f"{folder}/queue"),
        ("read", "[eventfd]"),
        ("ppoll" if os.uname().machine == "aarch64" else "poll", connection),
        ("read", "unix door"),
    }

    rows = hotline.rows("--measure", "wait", "--by", "syscall,object")
    assert named <= {(row["syscall"], row["object"]) for row in rows}

    kinds = {each["name"]: each["kind"] for each in hotline.json("threads")["objects"]}
    assert (kinds["unix door"], kinds["[eventfd]"]) == ("socket", "other")

    rows = hotline.rows("--measure", "wall", "--by", "syscall")
    calls = {row["syscall"]: row for row in rows}
    assert calls["read"]["objects"] >= 4
    assert calls["clock_nanosleep"]["self_s"] > 0.3 and not calls["clock_nanosleep"]["object"]


@pytest.mark.once
def test_a_path_crosses_mounts_and_one_that_is_too_long_keeps_its_end(hotline, folder):
    program = compile_program("explain/blocks.c")
    deep = Path(*["f" * 200] * 5)
    script = f"mkdir -p {deep} && exec {program} {deep}/lock"
    mounted = f"mkdir disk && mount -t tmpfs none disk && cd disk && {script}"
    hotline.run("record", "--threads", "unshare", "--mount", "sh", "-c", mounted)

    names = {row["object"] for row in hotline.rows("--measure", "wait", "--by", "object")}
    assert {f"{folder}/disk/queue", f".../{Path(*deep.parts[2:])}/lock"} <= names


def test_a_wait_that_began_before_the_recording_has_its_name(hotline, processes, folder):
    os.mkfifo("queue")
    with open("queue", "r+b", buffering=0) as queue:
        target = processes.start("cat", stdin=queue)
    wait_for(lambda: "pipe" in read_proc(target.pid, "wchan"))
    hotline.run("record", "--threads", "-p", target.pid, "-d", "100ms")

    (row,) = hotline.rows("--measure", "wait", "--by", "syscall")
    assert (row["syscall"], row["object"]) == ("read", f"{folder}/queue")


@pytest.fixture(name="cgroup")
def cgroup_fixture():
    mounts = [line.split() for line in read_proc("self", "mounts").splitlines()]
    root = next(path for _, path, kind, *_ in mounts if kind == "cgroup2")
    path = Path(root, f"hotline-test-{os.getpid()}")
    path.mkdir()
    yield path
    wait_for(lambda: not (path / "cgroup.procs").read_text())
    path.rmdir()


def test_only_its_owner_and_root_learn_what_a_process_waits_on(cgroup, service, processes, folder):
    service.start_daemon()
    os.mkfifo("private")
    with open("private", "r+b", buffering=0) as queue:
        his = processes.start(*as_user(BOB), "cat", stdin=queue, stdout=subprocess.DEVNULL)
    wait_for(lambda: "pipe" in read_proc(his.pid, "wchan"))
    (cgroup / "cgroup.procs").write_text(str(his.pid))

    def seen_by(client, *target):
        client.run("record", "--threads", "-d", "100ms", *target)
        return client.rows("--measure", "wait", "--by", "syscall")[0]["object"]

    assert seen_by(service, "--cgroup", cgroup) == f"{folder}/private"
    assert seen_by(service.user(BOB), "-p", his.pid) == f"{folder}/private"
    member = service.user(ALICE, GROUP)
    assert seen_by(member, "--cgroup", cgroup) == f"pipe:[{os.stat('private').st_ino}]"
