"""Counting by patches: the counts, and the target's behaviour."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.counts import callers, calls, notes
from support.patching import PATCHING, PLUGIN_ORDER, callers_of_tasks
from support.patching import check_first_bytes, check_plugins
from support.programs import WORKLOADS, compile_program
from support.sampled import assert_above, assert_sampled

pytestmark = pytest.mark.counts

RAY = WORKLOADS / "ray/ray.c"
RAY_CALLS = {
    "vdot": 114741035,
    "vsub": 56653588,
    "hit_ball": 55978560,
    "nearest": 2332440,
    "vunit": 1675028,
    "vmadd": 1332440,
}


def edges(hotline, *arguments):
    """By caller and callee."""
    return {
        (edge["function"], row["function"]): edge["calls"]
        for row in hotline.json("graph", "-n", 0, *arguments)["rows"]
        for edge in row["callers"]
        if edge["calls"]
    }


def is_exact(hotline):
    return not any(row["partial"] for row in hotline.rows())


@pytest.mark.once
def test_the_ray_tracer_has_its_known_counts(hotline):
    ray = compile_program(RAY, "-O0")
    assert hotline.run("record", "--count-all", ray).stdout == "0.246478\n"

    assert calls(hotline) == {**RAY_CALLS, "trace": 1657412, "render": 1, "main": 1}
    assert is_exact(hotline)
    by_calls = [row["function"] for row in hotline.rows("--sort", "calls")]
    assert by_calls[:5] == list(RAY_CALLS)[:5]

    hotline.run("export", "-o", "calls.dot")
    assert f"calls {RAY_CALLS['vdot']:,}" in Path("calls.dot").read_text()


@pytest.mark.once
def test_the_edges_are_gprofs_also_under_openmp(hotline):
    subprocess.run([compile_program(RAY, "-O0", "-pg", output="pg"), "150"], check=True)
    graph = subprocess.check_output(["gprof", "-b", "-q", "pg"], text=True).split("Index by")[0]
    expected = {}
    for entry in graph.split("-----\n"):
        if own := re.search(r"(?m)^\[\d+\].* (\w+) \[\d+\]$", entry):
            above = re.findall(r"(\d+)(?:/\d+)? +(\w+) \[\d+\]", entry[: own.start()])
            expected.update({(caller, own[1]): int(count) for count, caller in above})
    assert len(expected) > 10

    for flags in ([], ["-fopenmp"]):
        ray = compile_program(RAY, "-O0", *flags)
        hotline.run("record", "--count-all", ray, 150, env={"OMP_NUM_THREADS": "4"})

        # OpenMP moves the loop of `render` to a function of its own.
        ours = {
            (re.sub(r"^render\W.*", "render", caller), callee): count
            for (caller, callee), count in edges(hotline).items()
        }
        assert {edge: ours.get(edge) for edge in expected} == expected


def test_recursion_is_told_apart(hotline):
    fib = compile_program("counts/fib.c", "-O0")
    hotline.run("record", "--count", "^fib$", "--count-by", "patch", fib)

    assert calls(hotline) == {"fib": 13529}
    assert "1+13528" in hotline.run("graph", "fib").stdout


def build_mixed(compiler, level):
    if compiler == "rustc":
        options = ["-g", "-C", f"opt-level={level}", "-o", "mixed"]
        subprocess.run(["rustc", *options, PATCHING / "mixed.rs"], check=True)
        return Path("mixed").resolve()
    if compiler == "gfortran":
        return compile_program(PATCHING / "mixed.f90", f"-O{level}", "-fno-inline")
    return compile_program(PATCHING / "mixed.c", f"-O{level}", compiler=compiler)


@pytest.mark.once
@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("compiler", ["gcc", "clang", "gfortran", "rustc"])
def test_patches_and_probes_agree(hotline, compiler, level):
    program = build_mixed(compiler, level)
    results = []
    for method in ("probe", "patch"):
        run = hotline.run("record", "--count", "(^|::)my_", "--count-by", method, program)
        results.append((run.stdout, calls(hotline), edges(hotline)))

    assert results[0] == results[1]
    assert len(results[1][1]) >= 3 and len(results[1][2]) >= 4


@pytest.mark.parametrize(
    "end, status", [("return", 0), ("_exit", 3), ("crash", 139), ("kill", 137)]
)
def test_every_task_is_counted_however_it_ends(hotline, end, status):
    tasks = compile_program(PATCHING / "tasks.c")
    rounds = 3_000_000 if end == "return" else 1000
    hotline.run("record", "--count-all", tasks, end, rounds, status=status)

    assert callers(hotline, "counted") == callers_of_tasks(rounds)
    assert calls(hotline)["counted"] == sum(callers_of_tasks(rounds).values())
    assert is_exact(hotline)


def test_children_outgrow_the_counters_of_their_parent(hotline):
    """Each child takes a thousand counters, and one file has room for half a million."""
    hotline.run("record", "--count-all", compile_program(PATCHING / "many_forks.c", "-O0"), 600)

    assert calls(hotline) == {"main": 1, "in_child": 600, "counted": 600_000}
    assert is_exact(hotline)


@pytest.mark.once
@pytest.mark.parametrize("flags", [["-O0"], ["-fcf-protection"], ["-no-pie", "-fno-pie"]])
def test_the_target_behaves_as_before(hotline, flags):
    vectors = ["-mavx"] if " avx " in Path("/proc/cpuinfo").read_text() else []
    program = compile_program(PATCHING / "manners.cc", "-Wno-psabi", *vectors, *flags)
    before = program.read_bytes()
    alone = subprocess.check_output([program], text=True).splitlines()
    *patched, busy = hotline.run("record", "--count-all", program).stdout.splitlines()

    assert patched == alone[:-1]
    assert program.read_bytes() == before
    expected = {"thrower": 3, "relay": 3, "leap": 4, "many": 2, "variadic": 2, "of_vectors": 2}
    assert calls(hotline).items() >= {**expected, "busy": int(busy)}.items()
    assert callers(hotline, "thrower") == {"relay": 3}


@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-Wl,-z,pack-relative-relocs"]])
def test_only_what_is_safe_is_patched(hotline, flags):
    program = compile_program(PATCHING / "first_bytes.c", "-O0", PATCHING / "first_bytes.S", *flags)
    names = hotline.run("record", "--count-all", program).stdout.split()

    check_first_bytes(names, calls(hotline))
    listed = hotline.json(
        "sql",
        "SELECT name FROM function_counts JOIN locations USING (frame_id) "
        "JOIN functions ON functions.id = function_id WHERE calls IS NULL",
    )["rows"]
    refused = {name for name in names if name.startswith("no_")}
    assert {row["name"] for row in listed} - {"no_reads_flags"} == refused
    assert f"{len(listed)} functions of first_bytes cannot be patched" in notes(hotline)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the functions are written for x86-64")
@pytest.mark.parametrize("flags", [[], ["-no-pie"]])
def test_probes_take_no_loop_through_a_table_for_calls(hotline, flags):
    program = compile_program(PATCHING / "first_bytes.c", "-O0", PATCHING / "first_bytes.S", *flags)
    hotline.run("record", "--count", "^(no_table_to_.*|no_absolute_table|dispatches)$", program)

    assert calls(hotline) == {"no_absolute_table": 10, "dispatches": 10}
    assert notes(hotline).count("a table of jumps may lead back to its first instruction") == 2


def test_a_stripped_program_is_named_beside_its_counted_libraries(hotline, folder):
    host = build_plugins(folder / "plugins")
    subprocess.run(["gcc", "-s", "-x", "c", "-", "-o", "bare"], input=b"int main() {}", check=True)
    hotline.run("record", "--count-all", "sh", "-c", f"{host}; ./bare")
    assert "nothing in bare is counted: it has no symbols" in notes(hotline)


def build_plugins(folder, compiler="gcc"):
    folder.mkdir()
    for name in ("one", "two", "linked"):
        flags = ["-O0", "-shared", "-fPIC", f"-DNAME={name}"]
        output = folder / f"lib{name}.so"
        compile_program(PATCHING / "plugin.c", *flags, output=output, compiler=compiler)

    flags = ["-O0", "-rdynamic", f"-Wl,--no-as-needed,-rpath,$ORIGIN/{folder.name}"]
    flags += ["-L", folder, "-llinked"]
    return compile_program(PATCHING / "plugin_host.c", *flags, compiler=compiler)


def test_libraries_are_patched_before_their_constructors(hotline, folder):
    hotline.run("record", "--count-all", build_plugins(folder / "plugins"), *PLUGIN_ORDER)

    check_plugins(calls(hotline))
    assert calls(hotline)["linked_step"] == 5
    assert callers(hotline, "in_host") == {"one_work": 20, "two_work": 10}
    assert is_exact(hotline) and "missed" not in notes(hotline)


@pytest.mark.once
def test_a_program_of_musls_is_patched_too(hotline, folder):
    host = build_plugins(folder / "plugins", compiler="musl-gcc")
    hotline.run("record", "--count-all", host, *PLUGIN_ORDER[:2])

    assert calls(hotline).items() >= {"linked_step": 5, "one_step": 15, "in_host": 20}.items()


@pytest.mark.once
def test_a_mex_file_is_counted(hotline):
    Path("twice.c").write_text(
        '#include "mex.h"\n'
        "static double twice(double x) { return 2 * x; }\n"
        "void mexFunction(int n, mxArray *out[], int m, const mxArray *in[])\n"
        "{ out[0] = mxCreateDoubleScalar(twice(twice(mxGetScalar(in[0])))); }\n"
    )
    subprocess.run("CFLAGS='-g -O0' mkoctfile --mex twice.c", shell=True, check=True)
    script = "s = 0; for i = 1:50, s += twice(i); end; disp(s)"
    run = hotline.run("record", "--count-all", "octave-cli", "-q", "--eval", script)

    assert run.stdout.split() == ["5100"]
    assert calls(hotline) == {"mexFunction": 50, "twice": 100} and is_exact(hotline)


REAL_WORK = {
    "/usr/bin/python3": [
        "-c",
        "import decimal, json, re, threading, zlib\n"
        "rows = [{'n': i, 'r': str(decimal.Decimal(i).sqrt())} for i in range(2000)]\n"
        "text = re.sub(r'(\\d)\\1', '#', json.dumps(sorted(rows, key=lambda r: r['r'][::-1])))\n"
        "threading.Thread(target=lambda: print(zlib.crc32(zlib.compress(text.encode())))).start()",
    ],
    "sqlite3": [
        ":memory:",
        "CREATE TABLE t AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c "
        "WHERE n < 20000) SELECT n, printf('%x', n * 7919 % 1000) AS k FROM c; "
        "CREATE INDEX i ON t(k); "
        "SELECT k, sum(n), avg(n), rank() OVER (ORDER BY sum(n)) FROM t GROUP BY k LIMIT 20",
    ],
    "Rscript": [
        "--default-packages=stats",
        "-e",
        "set.seed(1); x <- rnorm(500); print(coef(lm(x^2 ~ x))); "
        "print(tryCatch(stop('no'), error = conditionMessage)); print(sum(solve(diag(4) + 1)))",
    ],
}


@pytest.mark.once
@pytest.mark.parametrize("program", REAL_WORK, ids=lambda program: Path(program).name)
def test_real_programs_work_with_every_function_patched(hotline, program):
    command = [program, *REAL_WORK[program]]
    options = ["--no-source", "--count", ".", "--count-by", "patch"]
    alone = subprocess.check_output(command, text=True)

    assert hotline.run("record", *options, "--", *command).stdout == alone != ""
    counts = calls(hotline)
    assert sum(count > 0 for count in counts.values()) > 300 and counts["malloc"] > 100
    assert "missed" not in notes(hotline)


@pytest.mark.parametrize("unwind, level", [("auto", "-O2"), ("auto", "-O0"), ("copy", "-O2")])
def test_counting_is_one_row_with_whole_stacks(hotline, unwind, level):
    program = compile_program(PATCHING / "tiny_calls.c", level)
    run = hotline.run("record", "--count-all", "--unwind", unwind, program, 0.5)

    report = hotline.json("report")
    rows = {row["function"]: row for row in report["rows"]}
    assert rows["leaf"]["calls"] == int(run.stdout)
    assert not any(row["module"].startswith("hotline-") for row in report["rows"])
    assert rows["[call counting]"]["module"] == "[hotline]"

    share = rows["[call counting]"]["self_pct"] / 100
    assert report["session"]["slowdown"] == pytest.approx(1 / (1 - share), rel=0.1)
    said = re.search(r"counting: slowdown [\d.]+x( or far less)?", hotline.run("report").stdout)
    assert bool(said[1]) == (report["session"]["slowdown"] >= 1.5)

    chain = ["main", "outer", "middle", "leaf"]
    paths = [
        [frame for frame in stack if frame in (*chain, "[call counting]")]
        for stack in hotline.stacks()
        if "middle" in stack or "leaf" in stack
    ]
    expected = [chain[:3], chain, [*chain[:3], "[call counting]"]]
    assert_sampled(all(path in expected for path in paths) and expected[2] in paths, paths)
    assert_above(share, 0.1)
    assert_above(report["session"]["complete_pct"], 98)


def test_the_heap_is_sampled_meanwhile(hotline):
    program = compile_program(PATCHING / "tasks.c")
    hotline.run("record", "--count-all", "--heap-every", 1, program, "return", 1000)

    assert callers(hotline, "counted") == callers_of_tasks(1000)
    allocating = {row["function"] for row in hotline.rows("--measure", "allocations")}
    assert "main" in allocating and "[call counting]" not in allocating


def test_runs_add_up(hotline):
    hotline.run("record", "--count-all", "--repeat", 3, compile_program("counts/fib.c", "-O0"))
    assert calls(hotline) == {"fib": 3 * 13529, "main": 3}


@pytest.mark.once
def test_a_library_of_the_system_is_left_alone_unless_it_is_named(hotline):
    program = compile_program(PATCHING / "mixed.c")
    hotline.run("record", "--count-all", program)
    assert "qsort" not in calls(hotline)

    hotline.run("record", "--count", "^(qsort|getpwnam)$", "--count-by", "patch", program)
    assert calls(hotline) == {"qsort": 1, "getpwnam": 0}
    assert callers(hotline, "qsort") == {"main": 1}

    hotline.run("record", "--count-all", shutil.which("true"))
    assert "nothing was counted" in notes(hotline)


@pytest.mark.once
def test_the_patcher_calls_nothing_that_could_be_patched(build):
    symbols = subprocess.check_output(["nm", "-D", build / "hotline-patcher.so"], text=True)
    names = {line.split()[-1].split("@")[0].lstrip("_") for line in symbols.splitlines()}
    assert names == {"environ", "getauxval"}


def test_filters_keep_the_counts_of_what_they_show_and_the_row_of_counting(hotline):
    Path("rare.cc").write_text(
        "#include <algorithm>\n"
        "int work(int n) { return std::max(n, 1); }\n"
        "int work(double x) { return work((int)x); }\n"
        "void often() {}\n"
        "int main() { for (int i = 0; i < 50000000; i++) often(); return work(1.0) - 1; }\n"
    )
    program = compile_program(Path("rare.cc").resolve(), "-O0", compiler="g++")
    summary = hotline.run("record", "--count-all", program).stderr
    assert "outside your own code" not in summary

    everything = hotline.shares()
    for option in "--mine", "--hide=^std::":
        rows = hotline.rows(option)
        counted = sorted((row["function"], row["calls"]) for row in rows if row["calls"])
        assert counted == [("main", 1), ("often", 50000000), ("work", 1), ("work", 1)]
        assert_above(hotline.shares(option)["[call counting]"], everything["[call counting]"] - 2)

        graph = hotline.run("graph", option).stdout.partition("\nindex")[2]
        assert "work" in graph and "std::max" not in graph

    text = hotline.run("report", "--sort", "calls").stdout
    assert sorted(re.findall(r"(?m) work .*rare\.cc:(\d)", text)) == ["2", "3"]
