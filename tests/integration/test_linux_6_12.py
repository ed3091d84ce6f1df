"""Linux 6.12 in one boot: NMIs, a KVM host, a falling limit on the rate, and lockdown."""

import json
from collections import Counter

import pytest

from support import guests
from support.programs import PROGRAMS, ROOT, compile_program

pytestmark = [pytest.mark.recording, pytest.mark.guest]

RING_SAMPLES = 3000
SCRIPT = f"""
    echo 100 >/proc/sys/kernel/perf_event_max_stack

    # The guest has no other recording, and bpftool lists the newest program last.
    echo 'exec ./nmi $(bpftool prog show name on_sample | grep -o "^[0-9]*" | tail -1) "$@"' >nmi.sh
    for unwind in auto copy fp; do
        hotline record --unwind $unwind -F 10 -- sh nmi.sh entry
        hotline export --format folded --no-inline -o /out/entry-$unwind
        hotline info --format json >/out/info-$unwind
    done
    hotline record --unwind fp -F 10 -- sh nmi.sh ring {RING_SAMPLES}
    hotline report --by process --focus descend --format json >/out/ring

    hotline record --threads --count run_machine -- ./machine
    hotline export --format folded --no-inline -o /out/machine

    hotline record -- sh -c 'echo 5000 >/proc/sys/kernel/perf_event_max_sample_rate' 2>/out/limit

    mount -t securityfs none /sys/kernel/security
    echo integrity >/sys/kernel/security/lockdown
    hotline record -- true
    echo confidentiality >/sys/kernel/security/lockdown
    ! hotline record -- true 2>/out/lockdown
"""
SYSTEM_CALL = ("entry_SYSCALL_64", "syscall_return_via_sysret", "do_syscall_64")


@pytest.fixture(scope="module")
def files(pytestconfig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("linux-6.12")
    flags = ["-D_GNU_SOURCE", "-fno-omit-frame-pointer", "-fno-ipa-cp"]
    programs = {
        name: compile_program(PROGRAMS / f"recording/{source}.c", *flags, output=folder / name)
        for name, source in [("nmi", "stand_in_nmi"), ("machine", "virtual_machine")]
    }
    build = (pytestconfig.option.build or [ROOT / "build"])[0].resolve()
    return guests.amd64(build, linux="6.12").run(SCRIPT, programs).files


def folded(text):
    lines = (line.rsplit(" ", 1) for line in text.decode().splitlines())
    return Counter({tuple(stack.split(";")[1:]): int(count) for stack, count in lines})


def user_stacks_of_system_calls(text):
    stacks = Counter()
    for stack, count in folded(text).items():
        if any(frame.startswith(SYSTEM_CALL) for frame in stack):
            stacks[";".join(frame for frame in stack if not frame.endswith("_[k]"))] += count
    return stacks


@pytest.mark.parametrize("unwind", ["auto", "copy", "fp"])
def test_no_system_call_is_charged_to_a_function_that_makes_none(files, unwind):
    stacks = user_stacks_of_system_calls(files[f"entry-{unwind}"])
    reasons = {row["name"] for row in json.loads(files[f"info-{unwind}"])["truncations"]}

    assert not [stack for stack in stacks if "only_faults" in stack]
    assert stacks["[truncated]"] >= 40 and "kernel-entry" in reasons

    in_call = {stack: count for stack, count in stacks.items() if stack.endswith("calls_kernel")}
    assert sum(in_call.values()) >= 40
    assert all(stack.endswith("main;watch_entry;middle;calls_kernel") for stack in in_call)


@pytest.mark.parametrize("unwind", ["auto", "copy"])
def test_registers_that_are_being_saved_or_restored_give_the_whole_stack(files, unwind):
    """The kernel pushes and pops 15 registers one by one, in each of ten system calls."""
    in_entry = Counter()
    for stack, count in folded(files[f"entry-{unwind}"]).items():
        if stack[-1].startswith(SYSTEM_CALL[:2]):
            in_entry[stack[0] == "_start" and stack[-2] == "calls_kernel"] += count

    assert in_entry[True] >= 2 * 15 * 10


def test_two_cpus_that_write_to_the_ring_in_nmis_lose_next_to_nothing(files):
    report = json.loads(files["ring"])
    stored = sum(row["self_samples"] for row in report["rows"])

    assert stored + report["session"]["lost"] >= 2 * RING_SAMPLES
    assert stored >= 0.99 * 2 * RING_SAMPLES


def test_a_virtual_machines_time_is_one_frame_under_its_caller(files):
    running = Counter({s: n for s, n in folded(files["machine"]).items() if "run_machine" in s})
    (stack, count), *_ = running.most_common()

    assert stack[-4:] == ("main", "run_machine", "ioctl", "[guest]_[k]")
    assert count > running.total() / 2


def test_a_fall_of_the_kernels_limit_on_the_rate_is_noted(files):
    assert b"perf_event_max_sample_rate fell from 100000 to 5000" in files["limit"]


def test_lockdown_is_named(files):
    assert b"lockdown (confidentiality)" in files["lockdown"]
    assert b"lockdown=integrity" in files["lockdown"]
