"""`hotline import`, and counts in the views."""

import gzip
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.browser import Browser
from support.counts import callers, calls, gcov, gcov_calls, lines, notes, run_with_coverage
from support.page import Page
from support.programs import WORKLOADS, compile_program
from support.sampled import assert_above
from support.shared_recording import folder_fixture, module_folder_fixture  # noqa: F401
from support.shared_recording import record_once_fixture  # noqa: F401

pytestmark = pytest.mark.counts

SIZE = 60


@pytest.fixture
def ray(hotline, record_once):
    """A copy of the source, and a session of its optimised build."""
    source = Path("src/ray.c").resolve()

    def record():
        shutil.copytree(WORKLOADS / "ray", "src")
        hotline.run("record", "--", compile_program(source), 700)

    record_once(record, "src", "ray", "store/0")
    return source


def run_with_gprof(source, *arguments, level="-O0"):
    program = compile_program(source, level, "-pg", output="profiled")
    subprocess.run([program, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return program


def refusal(hotline, *arguments, status=1):
    """The import must fail, and leave the session and its folder as they were."""
    session = Path(hotline.json("list")["rows"][0]["path"])
    before = session.read_bytes(), sorted(session.parent.iterdir())
    result = hotline.run("import", *arguments, status=status)

    assert (session.read_bytes(), sorted(session.parent.iterdir())) == before
    assert len(result.stderr.splitlines()) <= 2
    return result.stderr


@pytest.mark.once
def test_full_size_ray_has_its_counts_beside_its_time(hotline):
    source = WORKLOADS / "ray/ray.c"
    hotline.run("record", "--", compile_program(source))
    hotline.run("import", run_with_coverage(source))

    vdot = next(row for row in hotline.rows() if row["function"] == "vdot")
    assert vdot["calls"] == 114741035 and vdot["inlined"]
    assert vdot["self_per_call_s"] == pytest.approx(vdot["self_s"] / 114741035)
    line = lines(hotline, "vdot")[11]
    assert line["executions"] == 344223105

    assert re.search(r"114,741,035 .* vdot", hotline.run("report").stdout)
    assert re.search(r"344,223,105 .* vec\.h:11", hotline.run("report", "--by", "line").stdout)
    text = hotline.run("annotate", "vdot").stdout
    assert "most run: vec.h:10 (458,964,140), vec.h:11 (344,223,105)" in text
    assert re.search(r"458,964,140 +75\.0% +10 ", text)
    assert_above(min(vdot["self_pct"], line["self_pct"]), 10)


def test_gmon_has_gcovs_calls_and_its_own_callers(hotline, ray):
    expected = gcov_calls(gcov(run_with_coverage(ray, SIZE)))
    hotline.run("import", "gmon.out", "--binary", run_with_gprof(ray, SIZE))

    # The C library calls main, and gprof does not see that.
    del expected["main"]
    assert calls(hotline) == expected
    assert callers(hotline, "vdot")["hit_ball"] == 2 * expected["hit_ball"]
    assert f" {SIZE**2}+{expected['trace'] - SIZE**2} " in hotline.run("graph", "trace").stdout
    assert not lines(hotline, "vdot")


def test_an_optimised_gmon_is_marked_where_it_misses_inlined_calls(hotline):
    source = "counts/entries.c"
    hotline.run("record", "--", compile_program(source))
    hotline.run("import", "gmon.out", "--binary", run_with_gprof(source, level="-O2"))
    assert "entry_half_inlined cover only out-of-line calls" in notes(hotline)


def test_gmon_of_a_program_with_threads_gets_a_warning(hotline):
    source = WORKLOADS / "ray/ray.c"
    program = compile_program(source, "-fopenmp")
    hotline.run("record", "--", program, 500, env={"OMP_NUM_THREADS": "2"})
    hotline.run("import", "gmon.out", "--binary", run_with_gprof(source, 4))
    assert "gmon.out loses calls" in notes(hotline)


def test_other_commands_take_a_session_with_imported_counts(hotline, ray):
    before = hotline.stacks(), hotline.json("annotate", "nearest", "--asm")["rows"]
    hotline.run("import", run_with_coverage(ray, SIZE))
    counted = calls(hotline)
    hotline.run("symbolize")

    assert (hotline.stacks(), hotline.json("annotate", "nearest", "--asm")["rows"]) == before
    assert calls(hotline) == counted
    assert not [row for row in hotline.json("diff", 1, 1)["rows"] if row["significant"]]
    for name in "pprof", "dot", "flamegraph":
        hotline.run("export", "--format", name, "-o", "out")


def test_importing_again_in_any_form_doubles_nothing(hotline, ray):
    data = run_with_coverage(ray, SIZE)
    expected = gcov_calls(gcov(data))
    subprocess.run(["gcov", "-b", "-j", data], check=True, stdout=subprocess.DEVNULL)
    (packed,) = Path().glob("*.json.gz")
    Path("plain.json").write_bytes(gzip.decompress(packed.read_bytes()))
    gmon = "gmon.out", "--binary", run_with_gprof(ray, SIZE)

    for inputs in [data], [data], [packed], gmon, ["plain.json", data, data, "."], [data, *gmon]:
        hotline.run("import", *inputs)
        assert calls(hotline) == expected
        assert lines(hotline, "vdot")[11]["executions"] == 3 * expected["vdot"]
    assert callers(hotline, "vsub")["hit_ball"] == expected["hit_ball"]
    assert "already" in hotline.run("import", data).stdout


def test_runs_that_differ_only_in_lines_or_branches_add_up(hotline):
    hotline.run("record", "--", compile_program("counts/rounds.c"), 1000)
    for name, arguments in {"a": (1000, 10), "b": (5000, 10), "c": (5000, 20)}.items():
        data = run_with_coverage("counts/rounds.c", *arguments)
        Path(name).write_bytes(subprocess.check_output(["gcov", "-b", "-j", "-t", data]))
        data.unlink()
    shutil.copy("c", "copy")

    said = hotline.run("import", "a", "b", "c", "copy").stdout
    assert re.findall("note: (.*) is skipped: it has the same counts as (.*)", said) == [
        ("copy", "c")
    ]
    assert calls(hotline)["work"] == 3 and lines(hotline, "work")[9]["executions"] == 11000
    assert "another run: a and 2 more" in notes(hotline)


def test_a_gmon_that_repeats_another_is_skipped_aloud(hotline, ray):
    program = run_with_gprof(ray, 4)
    shutil.copy("gmon.out", "again.out")
    said = hotline.run("import", "gmon.out", "again.out", "--binary", program).stdout
    assert "again.out is skipped" in said and calls(hotline)["render"] == 1


def test_a_later_import_replaces_an_earlier_one_and_its_callers(hotline, ray):
    hotline.run("import", "gmon.out", "--binary", run_with_gprof(ray, 10))
    data = run_with_coverage(ray, SIZE)
    hotline.run("import", data)

    assert calls(hotline) == gcov_calls(gcov(data))
    assert callers(hotline, "vdot") == {}


def test_counts_of_a_build_in_another_folder_are_matched(hotline, ray):
    data = run_with_coverage(Path(shutil.copytree("src", "elsewhere")).resolve() / "ray.c", SIZE)
    hotline.run("import", data)

    rows = [row for row in hotline.rows() if row["function"] == "vdot"]
    assert [(row["calls"] > 0, row["self_samples"] > 0) for row in rows] == [(True, True)]


def test_cxx_functions_are_matched_and_new_ones_named_as_sampled_ones_are(hotline):
    source = "counts/through.cc"
    hotline.run("record", "--count", "^counted::catcher$", "--", compile_program(source))
    hotline.run("import", run_with_coverage(source, flags=["-fprofile-update=atomic"]))

    names = [row["function"] for row in hotline.rows() if row["function"].startswith("counted::")]
    assert len(names) == len(set(names)) == 5
    assert {calls(hotline)[name] for name in names} == {2000}


def test_another_sessions_probes_sit_beside_undistorted_times(hotline, ray):
    options = "--count-lines", "^(vdot|trace)$", "--name", "probed"
    hotline.run("record", *options, "--", compile_program(ray, "-O0", output="slow"), 8)
    hotline.run("import", "-s", 1, "probed")

    assert calls(hotline, "-s", 1) == calls(hotline, "-s", "probed")
    assert callers(hotline, "trace", "-s", 1) == callers(hotline, "trace", "-s", "probed")
    ours, theirs = (lines(hotline, "vdot", "-s", name)[10] for name in (1, "probed"))
    assert (ours["executions"], ours["branches"]) == (theirs["executions"], theirs["branches"])
    assert hotline.json("report", "-s", 1)["session"]["slowdown"] is None


def test_a_program_too_quick_to_sample_gets_rows_and_text(hotline):
    hotline.run("record", "-F", 1, "--", compile_program("counts/fib.c", "-O0"), 2)
    hotline.run("import", run_with_coverage("counts/fib.c"))

    assert calls(hotline) == {"fib": 13529, "main": 1}
    assert re.search("never .*this line never runs", hotline.run("annotate", "main").stdout)


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("sum += a->e[k] * b->e[k]", "sum += b->e[k] * a->e[k]", "line 11 of vec.h"),
        ("typedef", "\n\ntypedef", "line 5 of vec.h"),
    ],
)
def test_changed_source_is_refused(hotline, ray, old, new, cause):
    header = ray.with_name("vec.h")
    header.write_text(header.read_text().replace(old, new))

    assert cause in refusal(hotline, run_with_coverage(ray, 4))
    assert cause in refusal(hotline, "gmon.out", "--binary", run_with_gprof(ray, 4))


def test_moved_functions_are_noticed_without_any_text(hotline, ray):
    hotline.run("record", "--no-source", "--", "./ray", 500)
    ray.write_text("\n" + ray.read_text())
    data = run_with_coverage(ray, 4)
    shutil.rmtree("src")

    assert re.search(r"source has changed: \w+ is at line \d+ of ray.c", refusal(hotline, data))


def test_source_that_is_newer_than_the_counted_build_is_noted(hotline, ray):
    data = run_with_coverage(ray, 4)
    os.utime(data.with_suffix(".gcno"), (0, ray.stat().st_mtime - 10))
    hotline.run("import", data)
    assert "has changed since the counted build" in notes(hotline)


def test_a_bad_gmon_names_its_cause(hotline, ray):
    program = run_with_gprof(ray, 4)
    whole = Path("gmon.out").read_bytes()

    for contents, cause in (
        (b"", "is empty"),
        (whole[:10], "is truncated"),
        (whole[:100], "is truncated"),
        (whole[:-3], "is truncated"),
        (whole[:20], "has no calls"),
        (whole + b"\x07", "is damaged"),
        (b"gmon\0\0\0\1" + whole[8:], "other byte order"),
        (b"hello", "no counts that hotline can read"),
    ):
        Path("bad").write_bytes(contents)
        assert cause in refusal(hotline, "bad", "--binary", program)

    Path("far").mkdir()
    assert "--binary" in refusal(hotline, shutil.copy("gmon.out", "far"), status=2)
    assert "cannot open missing" in refusal(hotline, "gmon.out", "--binary", "missing")
    assert "cannot read" in refusal(hotline, "gmon.out", "--binary", ray)
    for other in "ray", compile_program(ray, "-O1", "-pg", output="other"):
        assert "does not match" in refusal(hotline, "gmon.out", "--binary", other)


def test_bad_gcov_data_names_its_cause(hotline, ray):
    data = run_with_coverage(ray, 4)
    whole, text = data.read_bytes(), subprocess.check_output(["gcov", "-j", "-t", data])
    shutil.copy(data.with_suffix(".gcno"), "bad.gcno")

    for name, contents, cause in (
        ("bad.gcda", whole[:100], "is truncated"),
        ("bad.gcda", whole[:-4], "is truncated"),
        ("bad.gcda", whole[:8] + b"1234" + whole[12:], "different builds"),
        ("bad.gcda", whole[:4] + b"*99B" + whole[8:], "another compiler"),
        ("lone.gcda", whole, "cannot open lone.gcno"),
        ("bad.json", text[:500], "is truncated"),
        ("bad.json", gzip.compress(text)[:300], "is truncated"),
        ("bad.json", text.replace(b":", b";", 1), "not valid JSON"),
        ("bad.json", text.replace(b'"count"', b'"other"'), "or its count"),
        ("bad.json", b"{}", "not gcov's"),
    ):
        Path(name).write_bytes(contents)
        assert cause in refusal(hotline, name, data), (name, cause)

    Path("bad.gcda").write_bytes(whole)
    os.truncate("bad.gcno", os.stat("bad.gcno").st_size // 2)
    assert "bad.gc" in refusal(hotline, "bad.gcda")


def test_counts_of_another_program_are_refused(hotline, ray):
    assert "no function in common" in refusal(hotline, run_with_coverage("counts/fib.c"))
    assert "has no counts" in refusal(hotline, 1)
    assert "cannot open missing" in refusal(hotline, "missing")

    hotline.run("record", "--count", "^(fib|main)$", "--", compile_program("counts/fib.c", "-O0"))
    assert "no function in common" in refusal(hotline, "-s", 1, 2)


SPIN = "{ for (volatile int i = 0; i < 30000000; i++); }"


def build_tree(name, sources, *flags):
    """Writes and builds a program, with each object beside its source."""
    for path, text in sources.items():
        Path(path).parent.mkdir(exist_ok=True)
        if not Path(path).exists():
            Path(path).write_text(text + "\n")
        subprocess.run(["gcc", *flags, "-c", path, "-o", path[:-1] + "o"], check=True)
    subprocess.run(["gcc", *flags, "-o", name, *(p[:-1] + "o" for p in sources)], check=True)
    if "--coverage" in flags:
        subprocess.run([f"./{name}"], check=True)
    return f"./{name}"


def test_a_match_by_name_only_is_refused_or_noted(hotline):
    own = {"own/main.c": f"void foo(void) {SPIN}\nint main() {{ foo(); foo(); }}"}
    hotline.run("record", "--count", "^foo$", "--", build_tree("timed", own))
    hotline.run("record", "--", "./timed")
    build_tree("counted", own, "--coverage")
    build_tree("similar", {"alike/x.c": "void foo(void) {}\nint main() { foo(); }"}, "--coverage")
    build_tree("other", {"unlike/y.c": "void bar(void) {}\nint main() { bar(); }"}, "--coverage")

    assert "several programs" in refusal(hotline, "own", "alike")
    assert "no function in common but main" in refusal(hotline, "unlike")
    assert "by name only" not in hotline.run("import", 1).stdout + notes(hotline)
    assert "by name only" in hotline.run("import", "own").stdout
    assert "matched to timed by name only" in notes(hotline) and calls(hotline)["foo"] == 2


NAMESAKES = {
    "./main.c": "void a(int), b(int);\nint main() { a(3); b(7); }",
    "a/util.c": f"static void helper(void) {SPIN}\nvoid a(int n) {{ while (n--) helper(); }}",
    "b/util.c": "static void helper(void) {}\nvoid b(int n) { while (n--) helper(); }",
}


def helper_rows(hotline):
    rows = [row for row in hotline.rows() if row["function"] == "helper"]
    return {(row["self_samples"] > 5, row["calls"]) for row in rows}


@pytest.mark.parametrize("options", [[], ["--no-source"]], ids=str)
def test_a_file_is_not_taken_for_its_namesake_in_another_folder(hotline, options):
    hotline.run("record", *options, "--", build_tree("timed", NAMESAKES, "-g"))
    build_tree("counted", NAMESAKES, "--coverage")

    hotline.run("import", "b/util.gcda", "main.gcda")
    assert helper_rows(hotline) == {(True, None), (False, 7)}
    hotline.run("import", ".")
    assert helper_rows(hotline) == {(True, 3), (False, 7)}


def test_namesakes_without_debug_information_are_not_summed(hotline):
    hotline.run("record", "--", build_tree("timed", NAMESAKES))
    build_tree("counted", NAMESAKES, "--coverage")
    hotline.run("import", ".")
    assert helper_rows(hotline) >= {(True, None), (False, 3), (False, 7)}


def test_a_virtual_destructor_is_two_functions_as_in_gcov(hotline):
    source = "counts/deleting.cc"
    data = run_with_coverage(source)
    expected = sorted(n for name, n in gcov_calls(gcov(data)).items() if "BaseD" in name)
    hotline.run("record", "--count", "~Base", "--", compile_program(source, "-O0"))

    for _ in "probed", "imported":
        rows = [row for row in hotline.json("graph")["rows"] if row["function"] == "Base::~Base"]
        assert sorted(row["calls"] for row in rows) == expected == [100, 107]
        assert not any(row["recursive"] for row in rows)
        hotline.run("import", data)


def test_a_callback_is_partial_in_gmon(hotline):
    source = "counts/callback.c"
    expected = gcov_calls(gcov(run_with_coverage(source)))
    hotline.run("record", "--", compile_program(source))
    hotline.run("import", "gmon.out", "--binary", run_with_gprof(source))

    counted = {row["function"]: (row["calls"], row["partial"]) for row in hotline.rows()}
    assert counted["compare"] == (1, True) and counted["spin"] == (expected["spin"], False)
    assert "the counts of compare are partial (≥): gmon.out lacks calls" in notes(hotline)


def work_of(hotline, *arguments):
    return next(row for row in hotline.rows(*arguments) if row["function"] == "work")


@pytest.mark.parametrize("cause", ["ended before", "did not start", "was paused"])
def test_part_of_a_run_has_no_time_a_call(hotline, processes, cause):
    program = compile_program("counts/rounds.c")
    if cause == "ended before":
        hotline.run("record", "-d", "300ms", "--", program, 4 * 10**9)
    elif cause == "did not start":
        hotline.run("record", "-d", "200ms", "-p", processes.start(program, 10**12).pid)
    else:
        command = "sh", "-c", f"read line; exec {program} 100000000"
        recording = hotline.start(processes, "--", *command, stdin=subprocess.PIPE)
        hotline.run("pause")
        hotline.run("resume")
        recording.stdin.close()
        assert recording.wait(120) == 0
    hotline.run("import", run_with_coverage("counts/rounds.c", 10))

    row = work_of(hotline)
    assert (row["calls"], row["partial"]) == (1, False) and row["self_samples"] > 0
    assert row["self_per_call_s"] is row["total_per_call_s"] is None
    assert f"no time a call: this recording {cause}" in notes(hotline)


def test_counts_of_a_session_that_was_cut_short_are_partial_elsewhere(hotline):
    program = compile_program("counts/rounds.c")
    hotline.run("record", "-d", "300ms", "--count", "^work$", "--", program, 4 * 10**9)
    assert work_of(hotline)["self_per_call_s"] and not work_of(hotline)["partial"]

    hotline.run("record", "--", program, 10**8)
    hotline.run("import", 1)
    assert work_of(hotline)["partial"] and work_of(hotline)["self_per_call_s"] is None


def test_what_was_not_counted_is_unknown_and_never_zero(hotline, ray):
    hotline.run("import", "gmon.out", "--binary", run_with_gprof(ray, SIZE))

    assert [row["calls"] for row in hotline.rows() if row["function"] == "main"] == [None]
    for narrowed in ["--time", "0..1h"], ["--process", "ray"], ["--by", "function,thread"]:
        assert hotline.rows(*narrowed) and calls(hotline, *narrowed) == {}
    assert "counts are of the whole recording" in hotline.run("report", "--process", "ray").stdout


def test_callgrind_carries_calls_and_executions(hotline):
    program = compile_program("counts/fib.c", "-O0")
    hotline.run("record", "--count-lines", "^fib$", "--", program)
    hotline.run("export", "--format", "callgrind", "-o", "out")

    command = "callgrind_annotate", "--tree=caller", "--threshold=100", "--show=calls,executions"
    result = subprocess.run([*command, "out"], capture_output=True, text=True, check=True)
    assert result.stderr == ""
    assert re.search(r"< \S+:fib \(13,528x\)", result.stdout)
    assert re.search(r"< \S+:main \(1x\)", result.stdout)
    assert re.search(r"6,765 \(.*\) +return 1;", result.stdout)


@pytest.mark.once
def test_the_page_shows_the_clients_counts(hotline, ray):
    hotline.run("import", run_with_coverage(ray, SIZE))
    hotline.run("export", "-o", "page.html")
    cells = "return [...document.querySelectorAll(arguments[0])].map((c) => c.textContent)"

    with Browser(height=1600) as browser:
        Page(browser, "page.html", "functions")
        shown = browser.run(cells, "#functions .body [data-key=calls]")
        assert {f"{count:,}" for count in calls(hotline).values()} <= set(shown)

        Page(browser, "page.html", "source")
        counted = lines(hotline, hotline.rows()[0]["function"]).values()
        shown = browser.run(cells, "#source-lines .body [data-key=executions]")
        assert [text for text in shown if text != "–"] == [f"{r['executions']:,}" for r in counted]
        assert not browser.problems()
