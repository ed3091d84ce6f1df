"""What the host cannot show: real counters, Linux 6.1, and changes to the whole machine."""

import json

import pytest
from pytest import approx

from support.programs import PROGRAMS, WORKLOADS, compile_program

pytestmark = pytest.mark.recording

LOOP_INSTRUCTIONS = 200_000_000


def read(result, name):
    return json.loads(result.files[name])


@pytest.fixture
def known_loop(arm64_guest, folder):
    source = PROGRAMS / "recording/known_loop.c"
    arm64_guest.guest.compile([source], folder / "loop", ["-g", "-O2"])
    return {"loop": folder / "loop"}


# Sampling adds instructions of its own, so the slower guest takes fewer samples a second. The loop
# shares its CPU with the recorder, so chance moves a few samples, and 2% needs a thousand of them.
@pytest.mark.parametrize("shift, rate, times", [(1, 2000, 3), (3, 300, 16)])
def test_real_counters_give_the_loops_instructions_and_cpi(
    arm64_guest, known_loop, shift, rate, times
):
    # QEMU's PMU drops an interrupt now and then, which hotline notes.
    script = f"""
        for try in 1 2 3 4 5; do
            hotline record -F {rate} -- ./loop {times}
            hotline info | grep -Eq 'stopped interrupting|fewer samples' || break
        done
        for by in function line module process; do
            hotline report --by $by --format json >/out/$by
        done
    """
    result = arm64_guest.run(script, known_loop, icount_shift=shift)

    session = read(result, "function")["session"]
    assert session["events"] == ["cycles", "instructions"]
    assert session["lost"] == 0
    rows = {row["function"]: row for row in read(result, "function")["rows"]}
    loops = [rows["run"]["instructions"], rows["run"]["cycles"] / 2**shift]
    assert rows["long_loop"]["total_pct"] == approx(3 * rows["short_loop"]["total_pct"], rel=0.05)

    # The counters also count the interrupts that take the samples, and the kernel's exec.
    assert loops == approx([times * LOOP_INSTRUCTIONS] * 2, rel=0.02)
    assert session["exact_totals"]["instructions"] == approx(times * LOOP_INSTRUCTIONS, rel=0.02)
    for by in ("function", "line", "module", "process"):
        assert read(result, by)["rows"][0]["cpi"] == approx(2**shift, rel=0.02)


def test_multiplexed_events_are_scaled_and_noted(arm64_guest, known_loop):
    script = """
        hotline record -e cycles,instructions,r11,r8,r011,r08,r0011,r008 -- ./loop
        hotline report --format json >/out/report
    """
    report = read(arm64_guest.run(script, known_loop), "report")

    assert any("multiplexing" in note for note in report["session"]["notes"])
    assert report["rows"][0]["instructions"] == approx(LOOP_INSTRUCTIONS, rel=0.25)


def test_linux_6_1_samples_in_every_mode(amd64_guest, folder):
    script = """
        for unwind in auto copy fp none; do
            hotline record --unwind $unwind -- ./ray 250
            hotline report --no-inline --format json >/out/$unwind
        done
        while :; do ./ray 2000; done >/dev/null &
        hotline record -a -d 2
        hotline report --no-inline --process ray --format json >/out/all
        unshare --pid --fork --mount-proc env HOTLINE_SOCKET=/tmp/inner hotline record -- ./ray 250
        hotline report --no-inline --format json >/out/namespace
    """
    result = amd64_guest.run(script, {"ray": compile_program(WORKLOADS / "ray/ray.c")})

    for name in ("auto", "copy", "fp", "none", "all", "namespace"):
        assert read(result, name)["rows"][0]["function"] == "nearest", name
    for name in ("auto", "copy", "namespace"):
        assert read(result, name)["session"]["complete_pct"] > 90, name


def test_restrictive_settings_and_hotplug_are_survived_and_noted(amd64_guest, folder):
    script = """
        echo 2 >/proc/sys/kernel/kptr_restrict
        echo 400 >/proc/sys/kernel/perf_event_max_sample_rate
        hotline record -- dd if=/dev/zero of=/dev/null bs=1M count=2000
        hotline report --format json >/out/restricted
        hotline export --format folded -o /out/folded

        echo 0 >/sys/devices/system/cpu/cpu1/online
        ./ray 20000 &
        hotline start -p $!
        echo 1 >/sys/devices/system/cpu/cpu1/online
        taskset -p 4 $!
        sleep 1
        taskset -p 2 $!
        sleep 4
        hotline stop
        hotline report --by cpu --format json >/out/hotplug

        hotline start -p $!
        sleep 1
        echo 0 >/sys/devices/system/cpu/cpu1/online
        echo 1 >/sys/devices/system/cpu/cpu1/online
        taskset -p 2 $!
        sleep 5
        hotline stop
        hotline sql --format json 'SELECT max(time_ns) / 1e9 AS s FROM samples' >/out/returned
    """
    result = amd64_guest.run(script, {"ray": compile_program(WORKLOADS / "ray/ray.c")}, cpus=3)

    restricted = read(result, "restricted")
    notes = "\n".join(restricted["session"]["notes"])
    assert "kptr_restrict" in notes and "lowered from 997 to 300 Hz" in notes
    assert restricted["rows"][0]["function"] == "[kernel]"
    assert all(line.count(b"_[k]") <= 1 for line in result.files["folded"].splitlines())

    returned = read(result, "returned")["rows"][0]["s"]
    assert returned > 5, "a busy CPU that went and came back between two checks is sampled again"

    hotplug = read(result, "hotplug")
    samples = {row["cpu"]: row["self_samples"] for row in hotplug["rows"]}
    assert samples[1] > 100 and samples[2] > 20
    assert any("CPU 1 came online" in note for note in hotplug["session"]["notes"])
