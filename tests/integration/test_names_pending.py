"""Names that are slow to come: symbols first, lines later, and `symbolize` after a kill."""

import os
import shutil
import signal
from subprocess import PIPE

import pytest

from support.names import SHARES, assert_has_the_shares, line_of, split_debug_file, tool
from support.programs import PROGRAMS, compile_program, wait_for
from support.service import children, is_running, read_proc, service_fixture  # noqa: F401

pytestmark = pytest.mark.names

STAGES = PROGRAMS / "names/stages.c"
LARGE_DWARF = PROGRAMS / "names/large_dwarf.S", "-DMEGABYTES=17"
LINES = {"first": line_of("SPIN(0.2)", STAGES), "second": line_of("SPIN(0.25)", STAGES)}


def lines_of(hotline, function):
    """The lines at which the function has samples, where None stands for an unknown one."""
    report = hotline.run("report", "--by", "line", "--format", "json", status=None)
    rows = hotline.rows("--by", "line", "--limit", 0) if report.returncode == 0 else []
    return {row["line"] for row in rows if row["function"] == function}


def has_its_lines(hotline, function):
    lines = lines_of(hotline, function)
    return LINES.get(function, line_of("SPIN(0.15)")) in lines and None not in lines


def pending_notes(hotline):
    return [note for note in hotline.session()["notes"] if "pending" in note]


def workers_of(recorder):
    return [pid for pid in children(recorder) if "worker" in read_proc(pid, "comm")]


def await_all_samples_so_far(hotline):
    """The next write of the session may have begun already, but the one after it has not."""
    for _ in range(2):
        sampled_s = hotline.session()["duration_s"]
        wait_for(lambda: hotline.session()["duration_s"] > sampled_s)


class Stalled:
    """A recording in which first() has been named, and second() has run since the worker that
    named it was stopped. Then ./shares has run."""

    def __init__(self, hotline, processes, *flags):
        compile_program(STAGES, *flags)
        compile_program(SHARES)
        script = "./stages; ./shares; touch ended; read line; true"
        self.client = hotline.start(
            processes, "--unwind", "none", "--", "sh", "-c", script, stdin=PIPE
        )
        (self.recorder,) = children(hotline.daemon.pid)

        print(end="1", file=self.client.stdin, flush=True)
        wait_for(lambda: hotline.session()["samples"] > 150 and has_its_lines(hotline, "first"))
        self.worker = workers_of(self.recorder)[-1]
        os.kill(self.worker, signal.SIGSTOP)

        print(end="23", file=self.client.stdin, flush=True)
        wait_for(lambda: os.path.exists("ended"))
        await_all_samples_so_far(hotline)

    def kill_and_symbolize(self, hotline):
        os.kill(self.recorder, signal.SIGKILL)
        self.client.stdin.close()
        self.client.wait(60)
        wait_for(lambda: not list(hotline.store.glob("live/*/*")))
        assert any("`hotline symbolize` adds them" in note for note in pending_notes(hotline))
        assert "stages: now has names and lines" in hotline.run("symbolize").stdout


def assert_is_complete(hotline):
    assert has_its_lines(hotline, "first") and has_its_lines(hotline, "second")
    rows = hotline.rows("--limit", 0, "--process", "stages")
    assert [row["function"] for row in rows].count("second") == 1

    # The vDSO has no file that `symbolize` could read.
    assert {row["module"] for row in rows if row["function"] == "[pending]"} <= {"[vdso]"}
    assert not pending_notes(hotline)
    assert any(row["source"] for row in hotline.json("annotate", "second")["rows"])
    assert_has_the_shares(hotline, "--process", "shares")


@pytest.mark.parametrize("ending", ["resumed", "killed"])
def test_large_dwarf_holds_up_only_its_own_lines(hotline, processes, ending):
    stalled = Stalled(hotline, processes, *LARGE_DWARF)
    wait_for(lambda: has_its_lines(hotline, "heavy") and lines_of(hotline, "second"))
    assert lines_of(hotline, "second") == {None}
    (note,) = pending_notes(hotline)
    assert note.startswith("stages") and "lines and inlined functions are pending" in note

    if ending == "killed":
        stalled.kill_and_symbolize(hotline)
    else:
        os.kill(stalled.worker, signal.SIGCONT)
        stalled.client.stdin.close()
        assert stalled.client.wait(60) == 0
    assert_is_complete(hotline)


def test_a_failure_to_give_early_names_spares_the_binarys_own_worker(service, processes, folder):
    wrapper, broken = folder / "hotline-worker", folder / "broken"
    wrapper.write_text(f"#!/bin/sh\n[ ! -e {broken} ] && exec {service.build}/hotline-worker\n")
    wrapper.chmod(0o755)
    shutil.copy(service.build / "hotlined", folder)
    service.build = folder
    service.start_daemon()
    target = processes.start(compile_program(STAGES, *LARGE_DWARF), stdin=PIPE, bufsize=0)
    service.run("start", "-p", target.pid, "--unwind", "none")
    target.stdin.write(b"1")
    wait_for(lambda: service.session()["samples"] > 150 and has_its_lines(service, "first"))

    shared, own = workers_of(*service.recorders())
    broken.touch()
    os.kill(shared, signal.SIGKILL)
    os.kill(own, signal.SIGSTOP)
    target.stdin.write(b"2")
    wait_for(lambda: service.session()["samples"] > 350)
    sampled_s = service.session()["duration_s"]
    wait_for(lambda: service.session()["duration_s"] > sampled_s + 0.5)
    assert is_running(own)

    broken.unlink()
    os.kill(own, signal.SIGCONT)
    service.run("stop")
    assert has_its_lines(service, "second")


def test_symbolize_names_what_a_killed_recorder_had_not_got_to(hotline, processes):
    stalled = Stalled(hotline, processes)
    assert hotline.rows("--process", "shares")[0]["function"] == "[pending]"

    stalled.kill_and_symbolize(hotline)
    assert_is_complete(hotline)


@pytest.mark.usefixtures("steady_machine")
def test_a_series_reads_large_dwarf_once(hotline, processes):
    """Later parts have their lines though the debug file has gone, also for code that is new."""
    program = compile_program(STAGES, *LARGE_DWARF)
    debug_file = split_debug_file(program, "stages.debug")
    tool("objcopy", f"--add-gnu-debuglink={debug_file}", program)
    target = processes.start(program, stdin=PIPE, bufsize=0)
    hotline.run("start", "-a", "--keep", "1h", "--rotate", "1s", "--unwind", "none", "-F", 199)

    def parts():
        return set(hotline.store.glob("0/1.series/*.hotline"))

    target.stdin.write(b"1")
    wait_for(lambda: has_its_lines(hotline, "first"))
    debug_file.unlink()
    before = parts()
    wait_for(lambda: len(parts() - before) >= 2)

    target.stdin.write(b"23")
    target.wait(60)
    hotline.run("stop", 1)
    assert has_its_lines(hotline, "second")
