"""Whatever happens to the worker, the recording goes on and the other binaries are named."""

import os
import shutil
import signal
from pathlib import Path
from subprocess import PIPE

import pytest

from support.names import SHARES, assert_has_the_shares, split_debug_file, tool
from support.programs import compile_program, wait_for
from support.sampled import assert_above

pytestmark = pytest.mark.names


def workers_under(pid):
    found = []
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        is_worker = Path(f"/proc/{child}/comm").read_text() == "hotline-worker\n"
        found += [int(child)] if is_worker else workers_under(child)
    return found


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.split() for key, value in (line.split(":", 1) for line in lines)}


def record_waiting_shell(hotline, processes, script):
    """Returns the client, whose shell waits for the end of its input, and the idle workers."""
    recorder = hotline.start(processes, "--", "sh", "-c", f"read line; {script}", stdin=PIPE)

    def confined():
        workers = workers_under(hotline.daemon.pid)
        return (
            len(workers) >= 2 and all(status_of(w)["Seccomp"] == ["2"] for w in workers) and workers
        )

    return recorder, wait_for(confined)


def finish(recorder):
    recorder.stdin.close()
    assert recorder.wait(120) == 0


def test_workers_have_no_privilege(hotline, processes):
    recorder, workers = record_waiting_shell(hotline, processes, "true")
    for status in map(status_of, workers):
        assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
        assert int(status["CapEff"][0], 16) == 0 and status["NoNewPrivs"] == ["1"]
    finish(recorder)


def test_workers_that_are_killed_are_replaced(hotline, processes):
    recorder, workers = record_waiting_shell(hotline, processes, compile_program(SHARES))
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    finish(recorder)

    assert_has_the_shares(hotline)
    assert_above(hotline.session()["complete_pct"], 90)


def record_with_stopped_worker(hotline, processes, program):
    """Returns the client and the worker, once the program has ended with its names unread."""
    script = f"read line; {program}; touch ended; read line; true"
    recorder = hotline.start(processes, "--unwind", "none", "--", "sh", "-c", script, stdin=PIPE)
    (worker,) = workers_under(hotline.daemon.pid)
    os.kill(worker, signal.SIGSTOP)

    print(file=recorder.stdin, flush=True)
    wait_for(lambda: Path("ended").exists() and hotline.session()["samples"] > 100)
    return recorder, worker


def test_a_worker_killed_in_the_middle_of_a_request_costs_no_names(hotline, processes):
    recorder, worker = record_with_stopped_worker(hotline, processes, compile_program(SHARES))
    os.kill(worker, signal.SIGKILL)
    finish(recorder)
    assert_has_the_shares(hotline)


@pytest.mark.parametrize("size", [None, 5000], ids=["rewritten", "truncated"])
def test_a_binary_that_is_written_over_before_it_is_read_gets_no_wrong_name(
    hotline, processes, size
):
    program = compile_program(SHARES)
    other = compile_program(SHARES, "-DHEAVY=impostor", output="other")
    recorder, worker = record_with_stopped_worker(hotline, processes, program)
    program.write_bytes(other.read_bytes()[:size])
    os.kill(worker, signal.SIGCONT)
    finish(recorder)

    assert hotline.rows()[0]["function"] == "[unknown in shares]"
    assert any("overwritten" in note for note in hotline.session()["notes"])


def test_a_crash_of_the_worker_is_reported_by_the_sanitizers(hotline, processes):
    recorder, workers = record_waiting_shell(hotline, processes, compile_program(SHARES))
    os.kill(workers[0], signal.SIGSEGV)
    finish(recorder)
    assert_has_the_shares(hotline)

    logs = list(hotline.findings.glob(f"*.{workers[0]}"))
    report = "".join(log.read_text() for log in logs)
    for log in logs:
        log.unlink()
    assert (
        "AddressSanitizer: SEGV" in report and "/hotline-worker+0x" in report
    ) == hotline.is_sanitized


def test_fifos_in_place_of_a_debug_file_and_a_source_hold_nothing_up(hotline, folder):
    stripped = compile_program(SHARES, output="stripped")
    tool("objcopy", f"--add-gnu-debuglink={split_debug_file(stripped, 'lost.debug')}", stripped)
    compile_program(folder / shutil.copy(SHARES, "."), f"-I{SHARES.parent}")
    for name in ("lost.debug", "shares.c"):
        os.unlink(name)
        os.mkfifo(name)
    hotline.run("record", "--", "sh", "-c", "./stripped; ./shares", timeout=50)

    assert_has_the_shares(hotline, "--process", "shares")
    assert hotline.rows("--process", "stripped")[0]["function"].startswith("stripped+0x")
    assert not any(row["source"] for row in hotline.json("annotate", "heavy")["rows"])


def test_a_program_with_ruined_sections_runs_and_costs_only_its_own_names(hotline):
    image = bytearray(compile_program(SHARES).read_bytes())
    image[-2048:] = b"\xff" * 2048
    Path("ruined").write_bytes(image)
    Path("ruined").chmod(0o755)
    hotline.run("record", "--", "sh", "-c", "./ruined; ./shares")

    assert_has_the_shares(hotline, "--process", "shares")
    assert hotline.rows("--process", "ruined")[0]["function"].startswith("ruined+0x")


@pytest.mark.once
def test_recording_clang_keeps_the_workers_small(hotline, processes):
    source = SHARES.parent / "standard_library.cc"
    script = f"clang++ -O2 -c {source} && touch compiled; exec sleep 600"
    recorder, workers = record_waiting_shell(hotline, processes, script)
    recorder.stdin.close()
    wait_for(Path("compiled").exists, timeout=200)
    wait_for(lambda: any("llvm::" in row["function"] for row in hotline.rows()))

    peaks_kb = [int(status_of(worker)["VmHWM"][0]) for worker in workers]

    (shell,) = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text().split()
    os.kill(int(shell), signal.SIGTERM)
    recorder.wait(120)
    assert hotline.is_sanitized or sum(peaks_kb) < 90_000
