"""Every kind of loss is in the trust line."""

import os

import pytest

from support.made_up import MadeUpSession
from support.programs import PIPES, compile_program
from support.sampled import assert_within
from support.service import recorder_stopped

pytestmark = pytest.mark.recording


def record_while_stopped(hotline, processes, command, *options):
    """The recorder is stopped for as long as the command runs, so its rings overflow."""
    script = f"read go; {command}; echo done; read go; exec true"
    target = processes.start("sh", "-c", script, **PIPES)
    recording = hotline.start(processes, *options, "-p", target.pid)
    with recorder_stopped(hotline):
        target.stdin.write(b"\n")
        target.stdout.readline()
    hotline.run("pause")
    hotline.run("resume")
    return target, recording


def finish(hotline, target, recording):
    target.stdin.close()
    assert recording.wait(60) == 0
    return hotline.session(), hotline.run("report").stdout.splitlines()[1]


def test_lost_scheduler_events_are_told_and_leave_the_cpu_time_whole(hotline, processes):
    command = f"{compile_program('recording/ping_pong.c')} 60000 0"
    started = record_while_stopped(hotline, processes, command, "--threads")
    session, trust_line = finish(hotline, *started)

    view = hotline.json("threads")
    assert session["lost_scheduler_events"] == view["lost_events"] > 0
    assert f"{view['lost_events']:,} scheduler events" in trust_line
    assert_within(view["cpu_s"], session["cpu_s"], session["cpu_s"] / 10)


def test_lost_mapping_records_are_told(hotline, processes):
    mappings = 20000  # a ring holds up to 12,000
    command = f"taskset -c 0 {compile_program('recording/many_mappings.c')} {mappings}"
    target, recording = record_while_stopped(hotline, processes, command)

    # The kernel reports a ring's loss with the next record that it can write there.
    os.sched_setaffinity(target.pid, [0])
    session, trust_line = finish(hotline, target, recording)

    assert mappings / 4 < session["lost_mapping_records"]
    assert f"{session['lost_mapping_records']:,} mapping records lost" in trust_line


def test_merged_sessions_add_up_their_lost_mapping_records(client):
    for name, lost in (("a.hotline", 1000), ("b.hotline", 234)):
        with MadeUpSession(name, lost_mapping_records=lost):
            pass

    text = client.run("report", "-s", "a.hotline", "-s", "b.hotline").stdout
    assert text.splitlines()[1].endswith(", 0 samples and 1,234 mapping records lost")
