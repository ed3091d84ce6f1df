"""record --heap: the agent, and the measures of allocations."""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.memory import MB, MEMORY, assert_near, totals, whole
from support.programs import PIPES, compile_program
from support.sampled import assert_above, assert_below
from support.service import ALICE, recorder_stopped, service_fixture  # noqa: F401

pytestmark = pytest.mark.memory

PYTHON = "/usr/bin/python3"
KEEPERS = ("in_main", "in_thread", "in_fork", "in_exec")
SITES = re.findall(r"(?m)^SITE\((\w+),", (MEMORY / "interface.cc").read_text())


def notes(hotline):
    return "\n".join(hotline.session()["notes"])


@pytest.mark.parametrize("unwind", ["auto", "copy", pytest.param("fp", marks=pytest.mark.once)])
def test_known_sites_on_threads_and_across_fork_and_exec(hotline, unwind):
    sites = compile_program(MEMORY / "sites.c", "-fno-omit-frame-pointer")
    hotline.run("record", "--heap", "--unwind", unwind, sites, 100)
    allocated, calls, short, leaked, peak = (
        totals(hotline, name)
        for name in ("allocated", "allocations", "short-lived", "leaked", "heap-peak")
    )

    assert allocated["spike"] == peak["spike"] == 100 * MB and calls["spike"] == 1
    assert leaked["spike"] == leaked["churn"] == peak["churn"] == peak["late"] == 0
    for site in KEEPERS:
        assert short[site] == 0
        assert_near(calls[site], 25000)
        for measure in (allocated, leaked, peak):
            assert_near(measure[site], 100 * MB)
    assert_near(allocated["churn"], 100 * MB)
    assert_near(calls["churn"], 100000)
    assert_near(short["churn"], 100000)


def test_a_killed_target_keeps_its_profile_and_its_cpu_time(hotline):
    hotline.run("record", "--heap", compile_program(MEMORY / "sites.c"), 50, "kill", status=137)

    assert hotline.session()["measure"]["name"] == "cpu" and hotline.rows()

    # Only 61 samples fall in 4 MB.
    assert_near(totals(hotline, "leaked")["late"], 4 * MB, percent=25)


@pytest.mark.parametrize("library", [None, "jemalloc", "tcmalloc_minimal", "mimalloc"])
def test_every_function_is_counted_once_under_its_caller(hotline, library):
    flags = ["-Wl,--no-as-needed", f"-l{library}"] if library else []
    hotline.run("record", "--heap-every", 1, compile_program(MEMORY / "interface.cc", *flags))

    for measure, each in (("allocations", 100), ("allocated", 102400), ("leaked", 1024)):
        rows = hotline.rows("--measure", measure, "--no-inline")
        own = Counter({row["function"]: row["self_value"] for row in rows})
        assert {site: own[site] for site in SITES} == dict.fromkeys(SITES, each)
        assert not [row for row in rows if "hotline" in row["module"]]


def test_every_allocation_gives_valgrinds_totals(hotline):
    program = compile_program(MEMORY / "interface.cc")
    log = subprocess.run(
        ["valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no", program],
        capture_output=True,
        text=True,
    ).stderr.replace(",", "")
    pattern = r"in use at exit: (\d+) bytes.*usage: (\d+) allocs \d+ frees (\d+) bytes"
    theirs = tuple(map(int, re.search(pattern, log, re.S).groups()))

    hotline.run("record", "--heap-every", 1, program)
    assert tuple(whole(hotline, name) for name in ("leaked", "allocations", "allocated")) == theirs


@pytest.mark.parametrize("library", [None, "jemalloc"])
def test_failures_pass_through_and_a_block_outlives_a_failed_realloc(hotline, library):
    flags = ["-Wl,--no-as-needed", f"-l{library}"] if library else []
    program = compile_program(MEMORY / "interface.cc", *flags)

    output = hotline.run("record", "--heap-every", 1, program, "fail").stdout
    assert output == "caught after 2 tries\nnothrow gives (nil)\n"

    leaked = totals(hotline, "leaked")
    assert leaked["fail_to_resize"] == leaked["by_new"] == 1024


@pytest.mark.parametrize("preloaded", ["", "libjemalloc.so.2"])
def test_cxx_in_a_c_host_and_jemallocs_functions_with_or_without_it(hotline, preloaded):
    plugin = compile_program(MEMORY / "interface.cc", "-shared", "-fPIC", output="plugin.so")
    host = compile_program(MEMORY / "host.c")
    with_agent = f'LD_PRELOAD="$LD_PRELOAD {preloaded}" exec {host} {plugin}'

    output = hotline.run("record", "--heap-every", 1, "sh", "-c", with_agent).stdout
    assert output.startswith("caught after 2 tries\n")

    allocated, leaked = totals(hotline, "allocated"), totals(hotline, "leaked")
    assert (allocated["by_new_aligned"], leaked["by_new_aligned"]) == (102400, 1024)
    assert (allocated["by_mallocx"], leaked["by_mallocx"]) == (3500, 500)


@pytest.mark.once
def test_a_library_that_is_opened_later_keeps_its_own_new(hotline):
    Path("own.cc").write_text(
        "#include <cstdlib>\n"
        "void *operator new(size_t size) { return (char *)malloc(size + 16) + 16; }\n"
        'extern "C" void fail_to_allocate() {}\n'
        'extern "C" void by_new_aligned() { char *volatile b = new char; free(b - 16); }\n'
    )
    plugin = compile_program(Path("own.cc").resolve(), "-O0", "-shared", "-fPIC")
    hotline.run("record", "--heap-every", 1, compile_program(MEMORY / "host.c"), plugin)

    assert totals(hotline, "allocated")["by_new_aligned"] == 17


@pytest.mark.once
@pytest.mark.parametrize("command", ["valgrind -q --tool=none ./wander", "./leak-checked"])
def test_a_descendant_under_another_tool_is_unharmed(hotline, command):
    compile_program(MEMORY / "wander.c")
    compile_program(MEMORY / "wander.c", "-fsanitize=leak", output="leak-checked")

    output = hotline.run("record", "--heap", "sh", "-c", f"{command} 1 100 && true").stdout
    assert len(output.split()) == 4


@pytest.mark.once
def test_a_preloaded_library_of_the_users_stays(hotline):
    show = 'echo "$LD_PRELOAD"; grep -c libm.so /proc/$$/maps'
    result = hotline.run("record", "--heap", "sh", "-c", show, env={"LD_PRELOAD": "libm.so.6"})

    preloaded, mappings = result.stdout.split()
    assert preloaded == f"{hotline.build}/hotline-agent.so:libm.so.6" and int(mappings) > 0


@pytest.mark.parametrize("every, rounds", [(1, 2000), (4096, 20000)])
def test_signals_and_forks_among_threads_do_no_harm(hotline, every, rounds):
    program = compile_program(MEMORY / "turmoil.c")
    assert hotline.run("record", "--heap-every", every, program, rounds).stdout == "0 failures\n"

    leaked = totals(hotline, "leaked")
    assert (leaked["work"], leaked["exchange"]) == (8 * 12345, 0)
    if every == 1:
        assert totals(hotline, "allocations")["exchange"] == 2 * (8 * rounds + 20 * 100)


@pytest.mark.once
@pytest.mark.parametrize("source", ["keep.rs", "keep.f90"])
def test_rust_and_fortran(hotline, source):
    compiler = ["rustc", "-g", "-O"] if source.endswith(".rs") else ["gfortran", "-g"]
    subprocess.run([*compiler, MEMORY / source, "-o", "keep"], check=True)
    hotline.run("record", "--heap", "./keep")

    peak = totals(hotline, "heap-peak")
    assert_near(max(peak[name] for name in peak if re.search(r"\bkeep$", name)), 100 * MB)
    assert whole(hotline, "leaked") < MB


def test_a_numpy_array_falls_under_its_python_line(hotline):
    hotline.run("record", "--heap", PYTHON, MEMORY / "keep.py")

    rows = hotline.json("annotate", "--measure", "heap-peak", "keep.py")["rows"]
    array = next(row for row in rows if "numpy.ones" in (row["source"] or ""))
    assert_near(array["total_value"], 100 * MB, percent=1)


@pytest.mark.once
def test_large_vectors_of_r_fall_under_the_functions_that_rprofmem_names(hotline):
    subprocess.run(["Rscript", MEMORY / "keep.R", "log"], check=True)
    theirs = Counter()
    for size, stack in re.findall(r"(?m)^(\d+) :(.*)", Path("log").read_text()):
        for function in re.findall(r'"(widen|square|shuffle)"', stack):
            theirs[function] += int(size)
    assert len(theirs) == 3

    hotline.run("record", "--heap", "Rscript", MEMORY / "keep.R")
    ours = totals(hotline, "allocated", "--frames", "script")
    for function, size in theirs.items():
        assert_near(ours[function], size, percent=5)


@pytest.mark.once
@pytest.mark.parametrize(
    "script",
    [
        f"{PYTHON} -c 'import json, sqlite3; print(json.dumps(list(range(999)))); exit(3)'",
        "Rscript -e 'print(coef(lm(mpg ~ wt, mtcars)))'",
        f"gcc -O2 -S -o - {MEMORY / 'sites.c'}",
        "sqlite3 :memory: 'SELECT sum(value), group_concat(value) FROM generate_series(1, 9999)'",
        "seq 50000 | sort -r | awk '{ seen[$1] } END { print length(seen) }' | xz | md5sum",
    ],
    ids=lambda script: Path(script.split()[0]).name,
)
def test_real_programs_behave_as_they_do_without_the_agent(hotline, script):
    plain = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    result = hotline.run("record", "--heap-every", "4K", "sh", "-c", script, status=None)

    assert (result.returncode, result.stdout) == (plain.returncode, plain.stdout)
    assert "is missing" not in notes(hotline) and whole(hotline, "allocated") > 100000


def test_the_agents_cost_is_one_row(hotline):
    hotline.run("record", "--heap-every", 1, compile_program(MEMORY / "turmoil.c"), 3000)

    rows = hotline.rows()
    assert {row["function"] for row in rows if "hotline" in row["module"]} == {"[heap sampling]"}
    assert_above(hotline.shares()["[heap sampling]"], 30)


@pytest.mark.once
def test_what_is_freed_during_a_pause_is_no_leak(hotline):
    Path("job.py").write_text(
        "import os\n"
        "def early(): return bytearray(50_000_000)\n"
        "def unseen(): return bytearray(50_000_000)\n"
        "block = early()\n"
        f"os.system('{hotline.build}/hotline pause')\n"
        "block = unseen()\n"
        f"os.system('{hotline.build}/hotline resume')\n"
        "os._exit(0)\n"
    )
    hotline.run("record", "--heap", PYTHON, "job.py")

    assert "allocated while sampling was paused" in notes(hotline)
    assert_near(whole(hotline, "heap-peak"), 50 * MB)
    assert_below(whole(hotline, "leaked"), 10 * MB)


@pytest.mark.parametrize("seed", range(3))
def test_the_peak_is_what_each_site_held_at_the_highest_moment(hotline, seed):
    wander = compile_program(MEMORY / "wander.c")
    output = hotline.run("record", "--heap-every", 1, wander, seed, 20000).stdout

    peak = totals(hotline, "heap-peak")
    assert [peak[f"site_{number}"] for number in range(4)] == list(map(int, output.split()))


def test_what_a_stopped_recorder_misses_is_counted(service, processes):
    service.start_daemon()
    wander = compile_program(MEMORY / "wander.c")
    recording = service.start(processes, "--heap-every", "4K", wander, 0, 250000, **PIPES)
    recording.stdout.readline()

    with recorder_stopped(service):
        recording.stdin.write("\n")
        recording.stdout.readline()
    assert recording.wait() == 0

    report = service.json("report", "--measure", "allocations")
    session = report["session"]
    assert session["samples"] + session["lost"] == pytest.approx(250000, abs=2)
    assert (
        session["lost"] > 0 < service.json("report", "--measure", "leaked")["session"]["lost_frees"]
    )


def build_unsuited(kind):
    Path("own.c").write_text(
        "#include <stddef.h>\n"
        "static char arena[1 << 20], *next = arena;\n"
        "void *malloc(size_t size) { char *b = next; next += size / 16 * 16 + 16; return b; }\n"
        "void free(void *block) {}\n"
        "int main(void) { return 0; }\n"
    )
    Path("plain.c").write_text("int main(void) { return 0; }\n")
    if kind == "go":
        env = {**os.environ, "HOME": os.getcwd()}
        Path("main.go").write_text("package main\nfunc main() {}\n")
        subprocess.run(["go", "build", "-o", kind, "main.go"], env=env, check=True)
    elif kind == "setuid":
        shutil.copy("/usr/bin/true", kind)
        os.chown(kind, ALICE, ALICE)
        os.chmod(kind, 0o4755)
    else:
        flags = {"static": ["-static"], "sanitized": ["-fsanitize=address"], "own": []}[kind]
        compile_program(
            Path("own.c" if kind == "own" else "plain.c").resolve(), *flags, output=kind
        )
    return f"./{kind}"


@pytest.mark.parametrize(
    "kind, refusal, note",
    [
        ("static", "linked statically", "the agent did not start"),
        ("setuid", "is setuid", "the agent did not start"),
        ("own", "a malloc() of its own", "a malloc() of its own"),
        ("sanitized", "built with a sanitizer", None),
        pytest.param("go", "written in Go", "the agent did not start", marks=pytest.mark.once),
    ],
)
def test_a_program_that_the_agent_cannot_see_into(hotline, kind, refusal, note):
    """It is refused as the command. As a descendant it runs unharmed, and is noted."""
    program = build_unsuited(kind)
    message = hotline.run("record", "--heap", program, status=1).stderr
    assert refusal in message and "--memory" in message

    hotline.run("record", "--heap", "sh", "-c", f"{program} && true")
    assert (f"the heap of {kind} is missing: " in notes(hotline)) == bool(note)
    assert (note or "") in notes(hotline)


@pytest.mark.once
def test_a_program_of_musls_is_seen_too(hotline):
    hotline.run("record", "--heap", compile_program(MEMORY / "sites.c", compiler="musl-gcc"), 50)
    assert_near(totals(hotline, "leaked")["in_main"], 50 * MB)


@pytest.mark.parametrize(
    "options, words",
    [
        (["--heap", "-p", 1], "Use --memory"),
        (["--heap-every", 0, "true"], "from 1 up"),
        (["--heap-every", "2G", "true"], "above 1G"),
        (["--heap", "--repeat", 2, "true"], "one run"),
        (["--memory", "-a"], "whole machine"),
        (["--memory", "--unwind", "none", "true"], "needs stacks"),
    ],
)
def test_what_cannot_be_recorded_is_refused(client, options, words):
    assert words in client.run("record", *options, status=2).stderr


@pytest.mark.once
def test_the_agent_needs_only_libc(build):
    dynamic = subprocess.check_output(["readelf", "-d", build / "hotline-agent.so"], text=True)
    assert re.findall(r"NEEDED.*\[(.*)\]", dynamic) == ["libc.so.6"]
