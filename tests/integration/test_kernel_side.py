"""What a recording has in the kernel: the stack map, its programs, and its processes' priority."""

import json
import os
import re
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from support.programs import compile_program, wait_for
from support.sampled import assert_above, assert_percent, assert_samples

pytestmark = [pytest.mark.recording, pytest.mark.root]

READ_RANDOM = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=4k", "status=none"]


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def recorder_of(hotline):
    def is_recorder(pid):
        return b"--recorder" in Path(f"/proc/{pid}/cmdline").read_bytes()

    return next(filter(is_recorder, children(hotline.daemon.pid)))


def bpftool(*words):
    return subprocess.run(["bpftool", *map(str, words)], capture_output=True, text=True).stdout


def loaded_program(hotline, name):
    """Returns the recorder's program of that name, and its instructions as the kernel has them."""
    for path in Path(f"/proc/{recorder_of(hotline)}/fdinfo").iterdir():
        with suppress(OSError):
            for number in re.findall(r"prog_id:\s*(\d+)", path.read_text()):
                program = json.loads(bpftool("-j", "prog", "show", "id", number))
                if program["name"] == name:
                    return program, bpftool("prog", "dump", "xlated", "id", number)
    raise AssertionError(f"the recorder has no program {name}")


def stack_maps_of(program):
    maps = [json.loads(bpftool("-j", "map", "show", "id", number)) for number in program["map_ids"]]
    return [map for map in maps if map["type"] == "stack_trace"]


def test_samples_are_counted_through_a_stack_map(hotline, processes):
    target = processes.start(*READ_RANDOM)
    hotline.start(processes, "-p", target.pid)

    program, instructions = loaded_program(hotline, "on_sample")
    stack_maps = [map["id"] for map in stack_maps_of(program)]

    assert "bpf_get_stackid" in instructions and len(stack_maps) == 2
    for number in stack_maps:
        wait_for(lambda: "next key" in bpftool("map", "getnext", "id", number))


def test_the_stack_map_can_be_made_small(client, processes):
    """Or the next test would have no collisions."""
    client.env["HOTLINE_STACK_MAP_SIZE"] = "2"
    client.start_daemon()
    client.start(processes, "-p", processes.start(*READ_RANDOM).pid)

    program, _ = loaded_program(client, "on_sample")
    assert [map["max_entries"] for map in stack_maps_of(program)] == [2, 2]


@pytest.mark.parametrize("unwind", ["auto", "fp"])
def test_a_stack_map_in_which_most_stacks_collide_gives_the_same_profile(client, unwind):
    program = compile_program("recording/kernel_callers.c", "-fno-omit-frame-pointer")

    for places in (4096, 2):
        client.env["HOTLINE_STACK_MAP_SIZE"] = str(places)
        client.start_daemon()
        options = ["-e", "cpu-clock", "--unwind", unwind]
        reading_s, mapping_s = map(float, client.run("record", *options, program).stdout.split())
        client.close()
        client.socket.unlink(missing_ok=True)

        stacks, session = client.stacks("--no-inline"), client.session()
        assert session["lost"] == 0 and stacks.total() == session["samples"]
        assert len(stacks) > 20
        assert_samples(session["samples"], reading_s + mapping_s)

        # By what the kernel was doing, and for whom.
        callers = Counter()
        for stack, count in stacks.items():
            for work in {"vfs_read_[k]", "vm_mmap_pgoff_[k]"}.intersection(stack):
                for caller in {"reads_random", "maps_memory"}.intersection(stack):
                    callers[work, caller] += count
        assert set(callers) == {
            ("vfs_read_[k]", "reads_random"),
            ("vm_mmap_pgoff_[k]", "maps_memory"),
        }

        totals = {row["function"]: row["total_pct"] for row in client.rows()}
        true_pct = 100 * reading_s / (reading_s + mapping_s)
        assert_percent(totals["reads_random"], true_pct, session["samples"])


@pytest.mark.usefixtures("steady_machine")
def test_samples_that_the_kernel_skips_while_the_map_is_emptied_are_counted(hotline, processes):
    """Every sample has a new stack, so the recorder spends much of its time in the map."""
    processes.start(compile_program("recording/new_stacks.c", "-O0"))
    hotline.run("record", "-a", "-d", 2, "-e", "cpu-clock", "-F", 10000, "--unwind", "fp")

    session = hotline.session()
    assert_above(session["lost"], 0)
    assert session["lost"] < session["samples"] / 20


def test_the_probes_program_keeps_its_frames_off_per_cpu_memory(hotline, processes):
    """Linux 6.13 and later put them there, unless the program has a tail call."""
    target = processes.start(compile_program("recording/spin.c"))
    hotline.start(processes, "-p", target.pid, "--count", "^main$")

    assert "bpf_tail_call" in loaded_program(hotline, "on_probe")[1]


def test_only_the_recorder_and_its_worker_for_unwind_rows_are_urgent(hotline, processes):
    target = processes.start(compile_program("recording/spin.c"))
    hotline.start(processes, "-p", target.pid, "--count", "^main$")
    recorder = recorder_of(hotline)

    def urgent():
        family = [recorder, *children(recorder)]
        names = [Path(f"/proc/{pid}/comm").read_text().strip() for pid in family]
        assert names.count("hotline-worker") >= 2
        return [name for pid, name in zip(family, names) if os.getpriority(0, pid) < 0][1:]

    wait_for(lambda: hotline.session()["samples"] > 0)
    assert os.getpriority(os.PRIO_PROCESS, recorder) == -10
    assert urgent() == ["hotline-worker"]


def test_a_recorder_that_may_not_be_urgent_says_so(client):
    client.start_daemon(["setpriv", "--bounding-set=-sys_nice", client.build / "hotlined"])

    assert "may not raise its priority" in client.run("record", "true").stderr
