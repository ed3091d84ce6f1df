"""--count and --count-lines, against known answers, gprof and gcov."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.counts import (
    assert_lines_match,
    callers,
    calls,
    gcov,
    gcov_calls,
    lines,
    notes,
    run_with_coverage,
)
from support.programs import PIPES, PROGRAMS, WORKLOADS, compile_program, wait_for
from support.sampled import assert_above, assert_below
from support.stacks import CUT, MAIN, assert_share, assert_whole, having, user_stacks
from support.service import ALICE, BOB, service_fixture  # noqa: F401

pytestmark = pytest.mark.counts

RAY = WORKLOADS / "ray/ray.c"
RAY_FUNCTIONS = "^(v(dot|sub|madd|unit)|hit_ball|nearest|trace|render|main)$"
BREAKPOINT = b"\xcc"


def line_with(source, text):
    numbered = enumerate((PROGRAMS / source).read_text().splitlines(), 1)
    return next(number for number, line in numbered if text in line)


def row_of(hotline, function):
    return next(row for row in hotline.rows() if row["function"] == function)


class Orders:
    """counts/orders.c, started by itself or by hotline."""

    def __init__(self, process):
        self.process = process
        assert process.stdout.readline() == "ready\n"

    def give(self, order, argument="now"):
        print(order, argument, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline()

    def end(self):
        self.process.stdin.close()
        assert self.process.wait(120) == 0


@pytest.fixture
def orders(folder):
    return compile_program("counts/orders.c", "-no-pie", "-fcf-protection=none")


def has_probe(pid, program, function="tick"):
    """Whether the kernel has put a breakpoint on a function of a program that is not PIE."""
    symbols = subprocess.check_output(["nm", program], text=True)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(int(re.search(rf"(\w+) T {function}$", symbols, re.M)[1], 16))
        return memory.read(1) == BREAKPOINT


def test_fibonacci_has_the_calls_that_gprof_gives(hotline):
    subprocess.run([compile_program("counts/fib.c", "-O0", "-pg", output="pg")], check=True)
    assert "1+13528" in subprocess.check_output(["gprof", "-b", "pg"], text=True)

    recap = hotline.run("record", "--count", "^fib$", "--", compile_program("counts/fib.c", "-O0"))

    assert recap.stdout == "6765\n" and "13,529" in recap.stderr
    assert calls(hotline) == {"fib": 13529}
    assert callers(hotline, "fib") == {"main": 1, "fib": 13528}
    assert " 1+13528 " in hotline.run("graph", "fib").stdout
    assert row_of(hotline, "fib")["partial"] is False


@pytest.mark.once
def test_the_trust_line_gives_the_slowdown(hotline):
    fib = compile_program("counts/fib.c", "-O0")
    hotline.run("record", "--count", "^fib$", "--", fib, 26)
    assert re.search(
        r"slowdown [\d.]+x.* averaged over the run.*distorted",
        hotline.run("report").stdout.splitlines()[1],
    )
    assert_above(hotline.json("report")["session"]["slowdown"], 1.2)

    # A function that the kernel must step into costs several times as much.
    hotline.run(
        "record",
        "--count",
        "^tick$",
        "--",
        compile_program("counts/orders.c"),
        input="call 50000",
        stdin=None,
    )
    assert_above(hotline.json("report")["session"]["slowdown"], 2)

    hotline.run("record", "--count", "^main$", "--", fib, 36)
    slowdown = hotline.json("report")["session"]["slowdown"]
    assert slowdown >= 1
    assert_below(slowdown, 1.05)

    hotline.run("record", "--", fib)
    assert "slowdown" not in hotline.run("report").stdout


@pytest.mark.parametrize("flags", [[], ["-fcf-protection", "-no-pie"], ["-static"]], ids=str)
def test_calls_lines_and_branches_of_ray_equal_gcovs(hotline, flags):
    expected = gcov(run_with_coverage(RAY, 8))
    program = compile_program(RAY, "-O0", *flags)
    hotline.run("record", "--count-lines", RAY_FUNCTIONS, "--", program, 8)

    assert calls(hotline, "--module", "ray") == gcov_calls(expected)
    for name, file in expected.items():
        assert_lines_match(lines(hotline, name), file)


def test_switches_jumps_and_a_call_that_never_returns_have_gcovs_lines(hotline):
    expected = gcov(run_with_coverage("counts/flow.c"))["flow.c"]
    program = compile_program("counts/flow.c", "-O0")
    hotline.run("record", "--count-lines", "^(flow_.*|main)$", "--", program)

    assert_lines_match(lines(hotline, "flow.c"), expected)
    assert re.search(r"never +\d+ +sink--", hotline.run("annotate", "flow_conditions").stdout)


@pytest.mark.parametrize("flags", [[], ["-fno-pie", "-no-pie"]], ids=str)
def test_a_switch_or_part_of_a_loop_within_one_line_has_gcovs_count(hotline, flags):
    source = "counts/one_line.c"
    expected = gcov(run_with_coverage(source))["one_line.c"]
    program = compile_program(source, "-O0", *flags)
    hotline.run("record", "--count-lines", "^(one_.*|two_.*|main)$", "--", program)

    counted, unknown = lines(hotline, "one_line.c"), line_with(source, "either table")
    assert unknown not in counted and "two_switches: some of its lines are not" in notes(hotline)
    expected["lines"] = [line for line in expected["lines"] if line["line_number"] != unknown]
    assert_lines_match(counted, expected)


@pytest.mark.parametrize("name, twin", [("on_read", "on_write"), ("on_write", "on_read")])
def test_functions_that_were_folded_together_are_noted(hotline, name, twin):
    program = compile_program("counts/twins.c")
    hotline.run("record", "--count", f"^({name}|exit)$", "--", program)

    assert calls(hotline, "--module", "twins") == {"on_read | on_write": 101}
    assert re.findall(r"(\w+): it shares its code with (\w+)", notes(hotline)) == [(name, twin)]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_loop_of_optimised_code_has_its_true_count(hotline, compiler):
    expected = gcov_calls(gcov(run_with_coverage(RAY, 8)))
    flags = ["-fno-inline", "-fno-unroll-loops", "-fno-vectorize" if compiler == "clang" else "-O1"]
    program = compile_program(RAY, *flags, compiler=compiler)
    hotline.run("record", "--count-lines", "^(nearest|hit_ball)$", "--", program, 8)

    assert calls(hotline) == {name: expected[name] for name in ("nearest", "hit_ball")}
    call = line_with(RAY, "double d = hit_ball")
    assert lines(hotline, "nearest")[call]["executions"] >= expected["hit_ball"]
    assert lines(hotline, "nearest")[call + 1]["branches"][0]["executions"] == expected["hit_ball"]


def test_lines_with_inlined_code_get_a_warning(hotline):
    for level, is_warned in ("-O0", False), ("-O2", True):
        hotline.run(
            "record", "--count-lines", "^main$", "--", compile_program("counts/flow.c", level)
        )
        assert ("main: it is optimised" in notes(hotline)) == is_warned


@pytest.mark.once
def test_calls_from_openmp_threads_are_exact(hotline):
    expected = gcov_calls(gcov(run_with_coverage(RAY, 24)))
    program = compile_program(RAY, "-O0", "-fopenmp")
    threads = {"OMP_NUM_THREADS": "4", "OMP_SCHEDULE": "static,1", "OMP_WAIT_POLICY": "passive"}
    hotline.run("record", "--count", RAY_FUNCTIONS, "--", program, 24, env=threads)

    assert calls(hotline, "--module", "ray") == expected
    assert sum(callers(hotline, "vdot").values()) == expected["vdot"]
    assert callers(hotline, "vdot")["hit_ball"] == 2 * expected["hit_ball"]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_exceptions_longjmp_signals_and_threads_pass_unharmed(hotline, level):
    source = "counts/through.cc"
    result = hotline.run(
        "record", "--count-lines", "^counted::", "--", compile_program(source, level)
    )

    assert result.stdout == "2000 2000 2000 2000\n"
    names = "thrower", "catcher", "jumper", "setter", "handler"
    assert calls(hotline) == {f"counted::{name}": 2000 for name in names}
    counted = lines(hotline, "through.cc")
    for text, executions in ("the handler", 2000), ("second return", 2000), ("not reached", 0):
        assert counted[line_with(source, text)]["executions"] == executions, text


def test_entries_that_mislead_a_plain_probe(hotline):
    program = compile_program("counts/entries.c")
    hotline.run(
        "record", "--count-lines", "^entry_", "--count", "^(strrchr|malloc)$", "--", program
    )

    counted = calls(hotline)
    for name in "entry_loop", "version_two", "entry_half_inlined", "entry_locked":
        assert counted.pop(name) == 1000, name
    assert [n for name, n in counted.items() if "strrchr" in name and n >= 1000]
    assert callers(hotline, "entry_loop") == {"main": 1000}
    assert (
        lines(hotline, "entry_loop")[line_with("counts/entries.c", "--*n")]["executions"] == 10000
    )

    assert row_of(hotline, "entry_half_inlined")["out_of_line_only"] is True
    assert "entry_half_inlined cover only out-of-line calls" in notes(hotline)
    assert "entry_all_inlined: it is inlined wherever it is used" in notes(hotline)
    assert "malloc: it is inlined" not in notes(hotline)
    assert re.search("entry_overlapping: .* instructions start is uncertain", notes(hotline))
    assert "entry_all_inlined" not in counted and not lines(hotline, "entry_overlapping")


def test_an_ifunc_of_a_stripped_program_keeps_its_name(hotline):
    program = compile_program("counts/entries.c", "-s", "-rdynamic")
    hotline.run("record", "--count", "^entry_ifunc$", "--", program)
    assert calls(hotline) == {"entry_ifunc": 1000}


@pytest.mark.once
def test_go_is_not_counted_twice_when_its_stack_grows(hotline, folder):
    environment = {**os.environ, "GOCACHE": str(folder / "cache"), "GOFLAGS": ""}
    subprocess.run(["go", "build", PROGRAMS / "counts/grow.go"], env=environment, check=True)
    hotline.run("record", "--count", r"^main\.descend$", "--", "./grow")
    assert calls(hotline) == {"main.descend": 20 * 2001}


@pytest.mark.parametrize("through", ["itself", "a script"])
def test_a_linked_library_is_counted_before_main(hotline, folder, through):
    Path("lib").mkdir()
    compile_program("counts/library.c", "-shared", "-fPIC", output="lib/libtock.so")
    flags = "-Llib", "-Wl,--no-as-needed,-rpath,$ORIGIN/lib", "-ltock"
    command = compile_program("counts/fib.c", *flags)
    if through == "a script":
        command = folder / "script"
        command.write_text(f"#!/usr/bin/env {folder}/fib\n")
        command.chmod(0o755)
    hotline.run("record", "--count", "^tock$", "--", command)

    assert (row_of(hotline, "tock")["calls"], row_of(hotline, "tock")["partial"]) == (3, False)


def test_attaching_counts_old_threads_and_no_other_process(hotline, processes, orders):
    target, other = (Orders(processes.start(orders, text=True, **PIPES)) for _ in range(2))
    target.give("call", 11)
    recording = hotline.start(processes, "-p", target.process.pid, "--count", "^tick$")

    assert has_probe(target.process.pid, orders) and not has_probe(other.process.pid, orders)
    target.give("call", 100)
    target.give("thread", 2000)
    other.give("call", 30000)
    hotline.run("pause")
    target.give("call", 4000)
    hotline.run("resume")
    recording.send_signal(signal.SIGINT)
    assert recording.wait(120) == 0

    assert calls(hotline) == {"tick": 2100}
    assert row_of(hotline, "tick")["partial"] is False
    wait_for(lambda: not has_probe(target.process.pid, orders))
    target.end()


def test_probes_are_off_during_a_delay_or_a_pause(hotline, processes, orders):
    target = Orders(processes.start(orders, text=True, **PIPES))
    target.give("call", 1)
    pid = target.process.pid
    hotline.run("start", "-p", pid, "--count", "^tick$", "--max-slowdown", 1000, "--delay", "10m")
    assert not has_probe(pid, orders)

    # The kernel may not have removed the probes of one turn when those of the next are set.
    for _ in range(5):
        hotline.run("resume")
        target.give("call", 100)
        hotline.run("pause")
        target.give("call", 7)
    wait_for(lambda: not has_probe(pid, orders))
    hotline.run("stop")

    assert (row_of(hotline, "tick")["calls"], row_of(hotline, "tick")["partial"]) == (500, False)
    target.end()


def test_a_command_that_ends_in_its_delay_has_no_calls_and_no_false_excuse(hotline):
    hotline.run(
        "record", "--count", "^fib$", "--delay", 600, compile_program("counts/fib.c", "-O0")
    )

    assert calls(hotline) == {"fib": 0} and "before it could be probed" not in notes(hotline)


def call_until_counted(hotline, target, order, function):
    """Probes come soon after a change, and the session shows them within a second."""
    wait_for(lambda: target.give(order, 1) or calls(hotline).get(function))
    target.give(order, 5000)
    target.end()


def test_a_library_that_is_loaded_later_is_counted_from_then_on(hotline, processes, orders):
    library = compile_program("counts/library.c", "-shared", "-fPIC", output="libtock.so")
    target = Orders(hotline.start(processes, "--count", "^t[io]ck$", "--", orders, **PIPES))
    target.give("load", library)
    call_until_counted(hotline, target, "plugin", "tock")

    assert 5000 < calls(hotline)["tock"] < 10000 and row_of(hotline, "tock")["partial"] is True
    assert calls(hotline)["tick"] == 0 and row_of(hotline, "tick")["partial"] is False
    assert "the counts of tock are partial" in notes(hotline)


def test_a_child_is_counted_from_when_it_is_probed(hotline, processes, orders):
    target = Orders(hotline.start(processes, "--count", "^tick$", "--", orders, **PIPES))
    target.give("fork")
    call_until_counted(hotline, target, "call", "tick")

    row = row_of(hotline, "tick")
    assert 5000 < row["calls"] < 10000 and row["partial"] is True
    assert row["self_per_call_s"] is None
    assert sum(callers(hotline, "tick").values()) == row["calls"]


def test_a_program_that_another_thread_starts_is_probed_again(hotline, processes, orders):
    target = Orders(hotline.start(processes, "--count", "^tick$", "--", orders, **PIPES))
    pid = wait_for(lambda: hotline.rows("--by", "process"))[0]["pid"]
    target.give("call", 10)
    target.give("restart")
    wait_for(lambda: has_probe(pid, orders))
    target.give("call", 5000)
    target.end()

    assert (row_of(hotline, "tick")["calls"], row_of(hotline, "tick")["partial"]) == (5010, True)


def test_a_library_that_comes_and_goes_too_soon_can_be_preloaded(hotline, orders):
    library = compile_program("counts/library.c", "-shared", "-fPIC", output="libtock.so")
    script = dict(input=f"load {library} plugin 5", stdin=None)

    hotline.run("record", "--count", "^tock$", "--", orders, **script)
    assert "through a script" not in notes(hotline)
    assert row_of(hotline, "tock")["partial"] if calls(hotline) else "libtock" in notes(hotline)

    # The client inherits the preload too, which ASan would refuse.
    allowing = hotline.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0"
    preload = {"LD_PRELOAD": library, "ASAN_OPTIONS": allowing}
    hotline.run("record", "--count", "^tock$", "--", orders, env=preload, **script)
    assert (row_of(hotline, "tock")["calls"], row_of(hotline, "tock")["partial"]) == (3 + 5, False)


def test_count_for_removes_the_probes_and_marks_the_counts(hotline, processes, orders):
    options = "--count", "^tick$", "--count-for", "1s"
    target = Orders(hotline.start(processes, *options, "--", orders, **PIPES))
    pid = wait_for(lambda: hotline.rows("--by", "process"))[0]["pid"]
    wait_for(lambda: not has_probe(pid, orders))
    target.give("call", 1000)
    target.end()

    assert (row_of(hotline, "tick")["calls"], row_of(hotline, "tick")["partial"]) == (0, True)
    assert "≥0" in hotline.run("report").stdout


def test_a_killed_recorder_leaves_no_probe(hotline, processes, orders):
    target = Orders(processes.start(orders, text=True, **PIPES))
    recording = hotline.start(processes, "-p", target.process.pid, "--count", "^tick$")
    target.give("call", 77)
    wait_for(lambda: calls(hotline).get("tick"))

    daemon = hotline.daemon.pid
    (recorder,) = Path(f"/proc/{daemon}/task/{daemon}/children").read_text().split()
    os.kill(int(recorder), signal.SIGKILL)
    recording.wait(120)

    wait_for(lambda: not has_probe(target.process.pid, orders))
    target.give("call", 1000)
    target.end()
    assert calls(hotline) == {"tick": 77}


def test_a_process_without_its_main_thread_is_refused(hotline, processes, orders):
    target = Orders(processes.start(orders, text=True, **PIPES))
    target.give("leave")
    wait_for(lambda: "zombie" in Path(f"/proc/{target.process.pid}/status").read_text())

    result = hotline.run("record", "-p", target.process.pid, "--count", "^tick$", status=1)
    assert "its main thread has exited" in result.stderr


def test_too_many_matches_are_listed_with_the_limit_and_nothing_runs(hotline):
    result = hotline.run("record", "--count", ".", "--", "touch", "ran", status=1)

    assert re.search(
        r"\d+ functions match, and the limit is 1000; libc\S+ has \w+, ", result.stderr
    )
    assert not Path("ran").exists() and hotline.json("list")["rows"] == []


def test_a_user_counts_nothing_once_the_target_is_out_of_reach(service):
    service.start_daemon()
    alice = service.user(ALICE)
    os.chown(shutil.copy("busy", "privileged"), BOB, BOB)
    os.chmod("privileged", 0o4755)

    for change in ["undumpable"], ["exec", "./privileged"]:
        alice.run("record", "--count", "^(clock|\\w+_work)$", "--", "./busy", 0, 0, *change, 200)
        assert calls(alice, "--module", "busy") == {"open_work": 2, "secret_work": 0}
        assert calls(alice)["clock"] == 4 and not calls(alice, "--module", "privileged")


def test_fortran_is_counted_by_the_names_in_its_source(hotline):
    hotline.run(
        "record",
        "--count-lines",
        "^(halve|sums::add)$",
        "--",
        compile_program("counts/sums.f90", "-O0"),
    )
    assert calls(hotline) == {"halve": 10, "sums::add": 1023}

    hotline.run("import", run_with_coverage("counts/sums.f90"))
    assert calls(hotline).items() >= {"halve": 10, "sums::add": 1023}.items()
    assert not [name for name in calls(hotline) if "_MOD_" in name or name.endswith("e_")]


def test_a_pattern_that_matches_nothing_is_noted(hotline):
    result = hotline.run("record", "--count", "^no_such_function$", "--", "sleep", "0.1")
    assert "no function's name matches '^no_such_function$'" in result.stderr
    assert calls(hotline) == {}


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--count", "(", "--", "true"], "not a regular expression"),
        (["--count-lines", "", "--", "true"], "is empty"),
        (["--count-for", "1s", "--", "true"], "needs --count"),
        (["--max-slowdown", "2", "--", "true"], "needs --count"),
        (["--count", "f", "--max-slowdown", "0.5", "--", "true"], "a factor from 1"),
        (["--count", "f", "--max-slowdown", "20%", "--", "true"], "a factor from 1"),
        (["--count", "f", "--count-for", "0", "--", "true"], "above zero"),
        (["--count", "f", "-a"], "only chosen processes"),
    ],
)
def test_wrong_usage_names_its_cause(client, arguments, cause):
    assert cause in client.run("record", *arguments, status=2).stderr


GUEST_SCRIPT = """
hotline record --count-lines '^(flow_.*|main)$' -- /t/flow 2>/dev/null
hotline annotate flow.c --format json > /out/flow
hotline record --count '^(entry_.*|counted::.*)$' -- /t/{second} >/dev/null 2>&1
hotline graph --format json > /out/second
"""


def count_in_guest(guest, flow, second):
    """Returns the calls of the second program, by function and by caller."""
    files = {"/t/flow": flow, f"/t/{second.name}": second}
    result = guest.run(GUEST_SCRIPT.format(second=second.name), files)

    rows = json.loads(result.files["flow"])["rows"]
    counted = {row["line"]: row for row in rows if row["executions"] is not None}
    assert_lines_match(counted, gcov(run_with_coverage("counts/flow.c"))["flow.c"])
    return {row["function"]: row for row in json.loads(result.files["second"])["rows"]}


@pytest.mark.once
def test_linux_6_1_counts_all_threads_without_uprobe_multi(amd64_guest, build, folder):
    programs = compile_program("counts/flow.c", "-O0"), compile_program("counts/through.cc")
    rows = count_in_guest(amd64_guest, *programs)
    assert rows["counted::thrower"]["calls"] == rows["counted::handler"]["calls"] == 2000


@pytest.mark.once
def test_arm64_has_gcovs_lines_and_exact_calls(arm64_guest, build, folder):
    flow, entries = folder / "flow", folder / "entries"
    arm64_guest.guest.compile([PROGRAMS / "counts/flow.c"], flow, ["-g", "-O0"])
    arm64_guest.guest.compile([PROGRAMS / "counts/entries.c"], entries, ["-g", "-O2"])
    rows = count_in_guest(arm64_guest, flow, entries)

    assert rows["entry_loop"]["calls"] == rows["version_two"]["calls"] == 1000
    assert [(e["function"], e["calls"]) for e in rows["entry_loop"]["callers"]] == [("main", 1000)]


@pytest.mark.parametrize("unwind", ["auto", "copy"])
@pytest.mark.once
def test_a_sample_in_a_probe_on_a_push_has_its_true_stack(hotline, unwind):
    program = compile_program("counts/fib.c", "-O0", "-fcf-protection=none")
    hotline.run("record", "--unwind", unwind, "--count", "^fib$", program, 29)

    stacks = having(user_stacks(hotline), r"\bfib$")
    assert_share(stacks, f"({MAIN}(fib;)*|{CUT})fib$", 100)
    assert_whole(stacks, 80)


@pytest.mark.parametrize("unwind", ["auto", "copy"])
def test_a_sample_in_a_stepped_probe_has_its_true_stack(hotline, unwind):
    program = compile_program("counts/stepped.c", "-fcf-protection=none")
    hotline.run("record", "--unwind", unwind, "--count-lines", "^stepped_", program, 20000)

    stacks = user_stacks(hotline)
    assert_whole(stacks, 97)
    assert_share(having(stacks, "stepped_|plain"), rf"{MAIN}(stepped_\w+|stepped_call;plain)$", 99)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="arm64's trap leaves the address alone")
def test_a_byte_of_the_file_is_not_taken_for_a_probe(hotline):
    hotline.run("record", "--", compile_program("counts/own_breakpoint.c"))
    assert_share(having(user_stacks(hotline), "touch$"), MAIN + "touch$", 100, at_least=30)
