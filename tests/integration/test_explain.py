"""`hotline explain`: each kind at its line, and not in the program's fixed twin."""

import csv
import io
import shlex
import sys
import sysconfig
from pathlib import Path

import pytest
from pytest import approx

from support.made_up import Frame, MadeUpSession
from support.marks import once
from support.page import exported_pages
from support.programs import PROGRAMS, compile_program
from support.sampled import assert_sampled
from support.schedules import SLEEP, MadeUpSchedule

pytestmark = pytest.mark.views

SESSION = "made.hot"
MADE = ("-s", SESSION)

# A busy machine causes these, whatever the program does.
OF_THE_MACHINE = {"waiting", "starvation"}


def findings(client, *arguments):
    return client.json("explain", *arguments)["findings"]


def kinds(client, *arguments):
    return [finding["kind"] for finding in findings(client, *arguments)]


def marked_line(source, kind):
    lines = (PROGRAMS / "explain" / source).read_text().splitlines()
    (number,) = [
        n for n, line in enumerate(lines, 1) if line.endswith((f"* {kind} */", f"# {kind}"))
    ]
    return number


def assert_raised(hotline, kind, source):
    """The last recording has the finding at the marked line, and its command works."""
    found = findings(hotline)
    finding = next((each for each in found if each["kind"] == kind), None)
    assert_sampled(finding, found)

    line = marked_line(source, kind)
    assert_sampled((Path(finding["file"] or "").name, finding["line"]) == (source, line), finding)
    assert f"{source}:{line}" in finding["text"] and finding["advice"]
    assert hotline.run(*shlex.split(finding["command"])[1:]).stdout
    return finding


def assert_healthy(hotline):
    found = findings(hotline)
    assert_sampled({finding["kind"] for finding in found} <= OF_THE_MACHINE, found)


@pytest.mark.parametrize(
    "kind", ["allocation", "copying", "math", "syscalls", "page-faults", "startup"]
)
def test_a_habit_is_found_at_its_line_and_its_cure_is_not(hotline, kind):
    program = compile_program("explain/habits.c")

    summary = hotline.run("record", program, kind).stderr
    assert_raised(hotline, kind, "habits.c")
    first = findings(hotline)[0]
    assert f"finding: {first['title']}: {first['text']}" in summary
    narrow = hotline.run("explain", env={"COLUMNS": "40"}).stdout.splitlines()
    advice = next(n for n, line in enumerate(narrow) if line.startswith("   usually: "))
    assert narrow[advice + 1].startswith("     "), "the rest of it hangs under its label"

    hotline.run("record", program, kind, "fixed")
    assert_healthy(hotline)


SLOW_BUILDS = {
    "gcc -O0": "without optimisation",
    "clang -O0": "without optimisation",
    "gcc -fsanitize=address": "with AddressSanitizer",
    "gcc -O0 -flto": "without optimisation",
    "gcc -pg": "for profiling",
    "gcc --coverage": "for coverage",
}


@pytest.mark.parametrize("command", [*list(SLOW_BUILDS)[:3], *once(*list(SLOW_BUILDS)[3:])])
def test_a_slow_build_is_found(hotline, command):
    (compiler, *flags), words = command.split(), SLOW_BUILDS[command]
    program = compile_program("explain/habits.c", *flags, compiler=compiler)
    hotline.run("record", program, "unoptimised", env={"ASAN_OPTIONS": "detect_leaks=0"})

    assert f"built {words} runs" in assert_raised(hotline, "unoptimised", "habits.c")["text"]


@pytest.mark.once
@pytest.mark.parametrize(
    "compiler, flags", [("gcc", "-O0 -Og"), ("clang", "-O2"), ("gcc", "-O0 -include pragma.h")]
)
def test_an_optimised_build_is_not(hotline, compiler, flags):
    Path("pragma.h").write_text('#pragma GCC optimize("O2")\n')
    program = compile_program("explain/habits.c", *flags.split(), compiler=compiler)
    hotline.run("record", program, "unoptimised")

    assert_healthy(hotline)


def test_without_debug_information_only_the_symbols_tell_of_a_build(hotline):
    hotline.run("record", compile_program("explain/habits.c", "-O0", "-g0"), "unoptimised")
    assert_healthy(hotline)
    assert "whether your code was optimised" in str(hotline.json("explain")["not_seen"])

    hotline.run("record", compile_program("explain/habits.c", "-pg", "-g0"), "unoptimised")
    (finding,) = [each for each in findings(hotline) if each["kind"] == "unoptimised"]
    assert (finding["function"], finding["line"]) == ("compute", None)


@pytest.mark.once
def test_a_sanitizers_allocator_is_a_cost_of_the_build(hotline):
    program = compile_program("explain/habits.c", "-fsanitize=address")
    hotline.run("record", program, "allocation", env={"ASAN_OPTIONS": "detect_leaks=0"})

    assert_sampled(set(kinds(hotline)) - OF_THE_MACHINE == {"unoptimised"}, findings(hotline))


def test_a_vector_that_is_passed_by_value_is_copying(hotline):
    hotline.run("record", compile_program("explain/by_value.cc"))
    finding = assert_raised(hotline, "copying", "by_value.cc")
    assert finding["text"].startswith("objects are copied")
    assert "vector" in finding["evidence"] and "allocator<" not in finding["evidence"]

    hotline.run("record", compile_program("explain/by_value.cc", "-DFIXED"))
    assert_healthy(hotline)


def test_a_loop_in_a_script_is_found_and_a_builtin_is_not(hotline):
    script = PROGRAMS / "explain/loop.py"

    hotline.run("record", sys.executable, script)
    assert assert_raised(hotline, "interpreter", "loop.py")["function"] == "by_hand"

    hotline.run("record", sys.executable, script, "fixed")
    assert_sampled("interpreter" not in kinds(hotline), findings(hotline))


def test_garbage_is_found_at_the_line_that_makes_it(hotline):
    command = "Rscript", "-e", f"source('{PROGRAMS}/explain/garbage.R', keep.source = TRUE)"

    hotline.run("record", *command)
    assert_raised(hotline, "gc", "garbage.R")

    hotline.run("record", *command, env={"FIXED": "1"})
    assert_sampled(not {"gc", "interpreter"} & set(kinds(hotline)), findings(hotline))


def test_the_reference_blas_is_found_and_one_with_kernels_is_not(hotline, folder):
    reference = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "blas")
    program = compile_program("explain/multiply.c", reference / "libblas.so.3")

    hotline.run("record", program, env={"LD_LIBRARY_PATH": str(reference)})
    assert "dgemm_" in assert_raised(hotline, "blas", "multiply.c")["evidence"]

    compile_program("explain/multiply.c", "-DLIBRARY", "-shared", "-fPIC", output="libblas.so.3")
    hotline.run("record", program, env={"LD_LIBRARY_PATH": str(folder)})
    assert "dgemm_kernel" in hotline.shares()
    assert_healthy(hotline)


def test_a_wait_is_found_and_has_its_line_where_threads_were_recorded(hotline):
    program = compile_program("explain/habits.c")

    hotline.run("record", program, "waiting")
    (finding,) = findings(hotline)
    assert (finding["kind"], finding["line"]) == ("waiting", None)
    assert finding["seconds"] > 0.35 and "--threads" in finding["advice"]

    hotline.run("record", "--threads", program, "waiting")
    finding = assert_raised(hotline, "waiting", "habits.c")
    assert finding["seconds"] > 0.39 and "1 wait in clock_nanosleep" in finding["evidence"]

    hotline.run("record", "--threads", program, "waiting", "fixed")
    assert "waiting" not in kinds(hotline)


def libc(name):
    return Frame(name, "libc.so.6", "/usr/src/glibc/string.c")


def write_session(*stacks, **row):
    """One second on a CPU, of which `compute` has what the stacks leave."""
    row = {"duration_ns": 10**9, "cpu_time_ns": 10**9, "bucket_ns": 10**9, **row}
    with MadeUpSession(SESSION, **row) as session:
        for stack, samples in stacks:
            session.add(["main", *stack], samples)
        session.add(["main", "compute"], 1000 - sum(samples for _, samples in stacks))
        session.db.execute("UPDATE binaries SET path = '/usr/lib/' || name WHERE name LIKE 'lib%'")


def test_findings_need_a_tenth_of_the_time_and_come_costliest_first(client):
    write_session(
        ([Frame("grow", line=5), libc("realloc"), libc("memcpy")], 120),
        ([Frame("pack", line=8), libc("memcpy")], 250),
        ([Frame("pack", line=9), libc("fwrite"), libc("memcpy")], 50),
        ([Frame("wave", line=3), Frame("sin", "libm.so.6", None)], 99),
        ([libc("qsort"), Frame("free", line=30)], 200),
    )
    copying, allocation = found = findings(client, *MADE)

    keys = "kind function file line".split()
    assert [copying[key] for key in keys] == ["copying", "pack", "/source/program.c", 8]
    assert [allocation[key] for key in keys] == ["allocation", "grow", "/source/program.c", 5]
    assert (copying["seconds"], allocation["seconds"]) == (approx(0.3), approx(0.12))
    assert copying["evidence"] == "memcpy 30%; 25% is at program.c:8, 5% at program.c:9"
    assert copying["command"] == f"hotline tree --bottom-up memcpy --mine -s {SESSION}"

    for hiding in (["--mine"], ["--hide", "libc"]):
        assert [each["text"] for each in findings(client, *MADE, *hiding)] == [
            each["text"] for each in found
        ]

    rows = csv.DictReader(io.StringIO(client.run("explain", *MADE, "--format", "csv").stdout))
    assert [row["kind"] for row in rows] == ["copying", "allocation"]
    lines = client.run("explain", *MADE, "--format", "quickfix").stdout.splitlines()
    assert lines[0] == f"/source/program.c:8: {copying['title']}: {copying['text']}"


def test_an_all_clear_says_what_was_looked_at_and_what_was_not_seen(client):
    write_session(duration_ns=2 * 10**9, bucket_ns=2 * 10**9)
    text = client.run("explain", *MADE).stdout

    assert "nothing stands out\nlooked at: 1,000 samples of 1.00 s of CPU time" in text
    for unseen in ("stalls", "why the program was on no CPU for 1.00 s", "what threads wait for"):
        assert f"not seen: {unseen}" in text


def test_a_few_samples_prove_nothing(client):
    with MadeUpSession(SESSION, duration_ns=10**7, cpu_time_ns=10**7) as session:
        session.add(["main", libc("malloc")], 10)

    view = client.json("explain", *MADE)
    assert (view["findings"], view["looked_at"]) == ([], None)
    assert "too little was recorded" in client.run("explain", *MADE).stdout


def test_samples_that_tell_no_time_are_refused(client):
    with MadeUpSession(SESSION, events=("page-faults",)) as session:
        session.add(["main", libc("malloc")], 100)

    assert "explain goes by time" in client.run("explain", *MADE, status=1).stderr


@pytest.mark.parametrize("instructions, is_raised", [(100, True), (800, False)])
def test_hot_code_with_a_high_cpi_stalls(client, instructions, is_raised):
    row = dict(duration_ns=10**9, cpu_time_ns=10**9, bucket_ns=10**9)
    with MadeUpSession(SESSION, events=("cycles", "instructions"), **row) as session:
        for stack, cycles, retired in (
            (["main", Frame("chase", line=12)], 400, instructions),
            (["main", Frame("rare", line=20)], 90, 30),
            (["main", Frame("gomp_barrier_wait", "libgomp.so.1", None)], 200, 40),
            (["main", "compute"], 310, 900),
        ):
            session.add(stack, cycles, event="cycles")
            session.add(stack, retired, event="instructions")

    found = [(each["kind"], each["function"], each["line"]) for each in findings(client, *MADE)]
    assert found == [("stalls", "chase", 12)] * is_raised
    assert ("a CPI of 4.0" in client.run("explain", *MADE).stdout) == is_raised


def test_the_findings_of_threads_are_included_and_an_idle_thread_is_none(client):
    with MadeUpSchedule(SESSION, 0.5) as session:
        session.life(0, 0.5)
        session.life(0, 0.5, thread="worker", tid=101)
        session.wait(session.life(0, 0.5, thread="idler", tid=102), SLEEP, 0, 0.5)
        session.run(["main", "solve"], 0, 0.5)
        session.run(["work", libc("pthread_spin_lock")], 0, 0.5, thread="worker", tid=101)

    own = client.json("threads", *MADE)["findings"]
    assert own and own == [{key: each[key] for key in own[0]} for each in findings(client, *MADE)]


def test_names_from_the_target_stay_text(client):
    write_session(([Frame("\x1b[2Jodd'; rm x", file="/a\nb.c"), libc("memcpy")], 500))

    assert "\x1b" not in client.run("explain", *MADE).stdout
    assert findings(client, *MADE)[0]["function"] == "\x1b[2Jodd'; rm x"


@pytest.fixture(name="export")
def export_fixture(client, browser):
    yield from exported_pages(client, browser, SESSION)


@pytest.mark.once
def test_the_page_has_every_finding_and_leads_to_its_line(client, export):
    write_session(
        ([Frame("pack", line=8), libc("memcpy")], 300), ([Frame("<b>", line=5), libc("free")], 200)
    )
    found, page = findings(client, *MADE), export()

    assert page.texts(".summary .found .text") == [finding["text"] for finding in found]
    assert found[1]["evidence"] in page.texts(".summary .found dd")
    page.click(".summary .found .to-line")
    assert page.tab == "Source" and page.address.endswith("line=8")
