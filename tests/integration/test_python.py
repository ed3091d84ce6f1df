"""CPython's frames, against faulthandler and against programs whose stacks are known."""

import re
from collections import Counter
from pathlib import Path

import pytest

from support.interpreters import PYTHONS, SCRIPTS, installed, percent_among, script_stacks
from support.programs import compile_program
from support.sampled import (
    assert_above,
    assert_below,
    assert_sampled,
    assert_samples,
    assert_seconds,
)
from support.service import ALICE
from support.stacks import having, user_stacks

pytestmark = pytest.mark.interpreters

PYTHON = "/usr/bin/python3"


def read_faulthandler(path):
    """Its stacks from `work` on. It escapes what is not ASCII, and gives no class."""
    stacks = Counter()
    for dump in Path(path).read_text().encode().decode("unicode_escape").split("Stack (")[1:]:
        steps = [(name, int(line)) for line, name in re.findall(r"line (\d+) in (.*)", dump)][::-1]
        if steps[1:] and steps[1][0] == "work":
            stacks[tuple(steps[1:])] += 1
    return stacks


def in_burn(stacks):
    """Without the line in burn(), where faulthandler is too slow to see them all."""
    kept = Counter()
    for stack, count in stacks.items():
        kept[stack[:-1] if stack[-1][0] == "burn" else stack] += count
    return kept


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("unwind", ["auto", "copy"])
def test_stacks_agree_with_faulthandler(hotline, python, unwind):
    command = [*installed(python), SCRIPTS / "shapes.py", 0.1, "oracle"]
    hotline.run("record", "--unwind", unwind, "-o", "s.hot", "--", *command)

    ours = script_stacks("s.hot", "work", lambda step: (step.function.split(".")[-1], step.line))
    theirs = read_faulthandler("oracle")
    assert ours.most_common(1)[0][0][-1] == theirs.most_common(1)[0][0][-1] == ("burn", 15)
    assert len(in_burn(theirs)) >= 5

    assert_above(percent_among(in_burn(ours), in_burn(theirs)), 99)
    assert_above(percent_among(in_burn(theirs), in_burn(ours)), 99)
    assert_samples(ours.total(), 0.5)


@pytest.mark.parametrize("python", PYTHONS)
def test_threads_and_processes_keep_their_frames_around_native_code(hotline, python):
    extension = compile_program("interpreters/extension.c", "-shared", "-fPIC")
    hotline.run("record", "--", *installed(python), SCRIPTS / "parallel.py", extension)

    stacks = having(user_stacks(hotline), "native_work")
    callers = [r"first;native;", r"second;.*;call_back;.*;native;", "forked;native;"]
    callers += ["spawned;native;"]
    counts = [having(stacks, f";{caller}.*native_work").total() for caller in callers]
    assert not having(stacks, r";(first|second);.*_PyEval_EvalFrame")

    assert_above(100 * sum(counts) / stacks.total(), 99)
    for count in counts:
        assert_samples(count, 0.15)


@pytest.mark.parametrize("python", PYTHONS)
def test_functions_that_are_freed_never_take_each_others_names(hotline, python):
    hotline.run("record", "-o", "s.hot", "--", *installed(python), SCRIPTS / "recompiled.py")

    stacks = script_stacks("s.hot", "<module>", lambda step: (step.function, step.line))
    pairs = {(*stack[-2], stack[-1][0]) for stack in stacks if "witness" in stack[-1][0]}
    assert pairs == {(f"made_{n}", n + 1, f"witness_{n}") for n in range(3)}


def test_names_modules_and_text_stay_when_the_files_have_gone(hotline):
    Path("tools/inner").mkdir(parents=True)
    for name in ("tools/__init__.py", "tools/inner/__init__.py"):
        Path(name).touch()
    Path("tools/inner/grid.py").write_text(
        "class Grid:\n    def refine(self):\n        sum(range(10**7))  # slow\n"
    )
    Path("main é.py").write_text(
        "import fractions, tools.inner.grid\n"
        "tools.inner.grid.Grid().refine()\n"
        "sum(fractions.Fraction(1, n) for n in range(1, 6000))\n"
    )
    hotline.run("record", PYTHON, "-B", "main é.py")
    Path("tools/inner/grid.py").unlink()

    rows = {(row["function"], row["module"], row["language"]) for row in hotline.rows()}
    assert rows >= {
        ("<module>", "main é.py", "python"),
        ("Grid.refine", "tools", "python"),
        ("Fraction._add", "fractions", "python"),
    }
    assert re.search(
        r"3 +sum\(range\(10\*\*7\)\)  # slow", hotline.run("annotate", "refine").stdout
    )


def test_a_script_that_is_edited_between_two_runs_keeps_both_texts(hotline):
    run = (
        "printf 'def f():\\n    sum(range(10**7))  # %s\\nf()\\n' $v >job.py; $0 job.py; sleep 1.2"
    )
    hotline.run("record", "sh", "-c", f"for v in old new; do {run}; done", PYTHON)

    rows = [row for row in hotline.rows("--by", "line") if row["function"] == "f"]
    assert {(row["module"], row["source"][-3:]) for row in rows if row["line"] == 2} == {
        ("job.py #1", "old"),
        ("job.py #2", "new"),
    }


def test_a_module_that_is_edited_and_reloaded_keeps_both_texts(hotline):
    Path("tools").mkdir()
    Path("tools/__init__.py").touch()
    Path("main.py").write_text(
        "import importlib, time\n"
        "for version in ('old', 'newer'):\n"
        "    with open('tools/job.py', 'w') as file:\n"
        "        file.write(f'def f():\\n    sum(range(10**7))  # {version}\\n')\n"
        "    time.sleep(0.6)\n"
        "    importlib.reload(importlib.import_module('tools.job')).f()\n"
        "    time.sleep(1.2)\n"
    )
    hotline.run("record", PYTHON, "-B", "main.py")

    rows = hotline.json("annotate", "tools/job.py")["rows"]
    assert [row["source"].split()[-1] for row in rows if row["self_samples"]] == ["old", "newer"]


def test_diff_keeps_apart_functions_of_one_name_in_a_package(hotline):
    Path("app/tests").mkdir(parents=True)
    Path("app/__init__.py").touch()
    for name in "ab":
        Path(f"app/{name}.py").write_text("def run(n): sum(range(n * 10**6))\n")
    for session, a, b in ("before", 12, 1), ("after", 1, 12):
        script = f"import sys; sys.path[0] = '{Path.cwd()}/app/tests/../..'; import app.a, app.b"
        script += f"; app.a.run({a}); app.b.run({b})"
        hotline.run("record", "--name", session, PYTHON, "-B", "-c", script)

    diff = hotline.json("diff", "before", "after")
    rows = [row for row in diff["rows"] if row["function"] == "run"]
    assert [row["module"] for row in rows] == ["app", "app"]
    assert not [note for note in diff["notes"] if "is compared with" in note]
    assert_sampled(all(row["significant"] for row in rows), rows)


def test_a_process_that_makes_up_names_without_end_costs_only_its_own(hotline):
    flood = """if True:
        import itertools, time
        for n in itertools.takewhile(lambda _: time.process_time() < 0.5, itertools.count()):
            calls = "".join(f"def f{n}_{i}(): f{n}_{i + 1}()\\n" for i in range(100))
            code = f"{calls}def f{n}_100(): sum(range(200000))\\nf{n}_0()"
            exec(compile(code, "x" * 3000, "exec"), {})
    """
    after = f"{PYTHON} -c \"$0\"; sleep 1.2; {PYTHON} {SCRIPTS / 'shapes.py'} 0.05"
    hotline.run("record", "sh", "-c", after, flood)

    assert any("more Python functions" in note for note in hotline.session()["notes"])
    assert_samples(having(user_stacks(hotline), ";work;.*;burn").total(), 0.25)


@pytest.mark.parametrize("unwind", ["auto", "copy"])
def test_a_brief_script_has_its_frames(hotline, unwind):
    script = "import time\nwhile time.process_time() < 0.3: sum(range(1000))"
    hotline.run("record", "--unwind", unwind, PYTHON, "-c", script)

    session = hotline.session()
    assert_below(session["scripts_missed"], 0.1 * session["samples"])
    assert_above(hotline.shares("--frames", "script", key="language")["python"], 80)


def test_an_interpreter_that_is_seen_before_its_exec_has_ended_has_its_frames(hotline):
    """So many arguments keep the exec busy once it has mapped the program."""
    Path("spin.py").write_text(
        "import time\n"
        "def work(end):\n"
        "    while time.process_time() < end: sum(range(1000))\n"
        "work(time.process_time() + 0.1)\n"
    )
    script = f"set -- $(seq 100000); for run in $(seq 8); do {PYTHON} -S spin.py $@; done"
    hotline.run("record", "sh", "-c", script)

    with_frames = len(hotline.rows("--by", "process", "--focus", "^work$"))
    assert_sampled(with_frames == 8, f"only {with_frames} processes have script frames")


def test_recursion_past_the_limit_is_marked(hotline):
    script = "def down(n): return down(n - 1) if n else sum(range(10**7))\ndown(400)"
    hotline.run("record", PYTHON, "-c", script)

    stack, count = hotline.stacks().most_common(1)[0]
    assert stack == ("python3", "[truncated]", *["down"] * 256)
    assert hotline.json("info")["truncations"][0]["name"] == "script-too-deep"


def test_a_wait_in_an_extension_of_the_standard_library_is_its_callers(hotline):
    Path("job.py").write_text(
        "import concurrent.futures, queue, threading\n"
        "items, pool = queue.SimpleQueue(), concurrent.futures.ThreadPoolExecutor()\n"
        "pool.submit(int); threading.Timer(0.5, items.put, [1]).start()\n"
        "items.get()\n"
    )
    hotline.run("record", "--threads", PYTHON, "job.py")

    text = hotline.run("threads").stdout
    assert "job.py:4" in text and "(thread.py:" in text and "_queue." not in text


def test_waits_have_script_frames_and_the_gil_is_named(hotline):
    hotline.run("record", "--threads", PYTHON, SCRIPTS / "waits.py")

    text = hotline.run("threads").stdout
    assert len(re.findall(r"(?m)^GIL +lock ", text)) == 1, text
    assert "sleep at waits.py:14" in text
    rows = {row["function"]: row for row in hotline.rows("--measure", "wait")}
    assert rows["doze"]["total_s"] >= 0.29
    assert rows["compute"]["total_s"] > 0.05
    assert_seconds(hotline.rows("--focus", "^compute$", "--cum")[0]["total_s"], 0.4)


@pytest.mark.parametrize("fault", ["cycle", "wild", "code"])
def test_an_imitation_costs_only_its_own_script_frames(hotline, fault):
    imitation = compile_program("interpreters/imitation.c", "-rdynamic", "-DMINOR=9")
    both = f"{imitation} {fault} & {PYTHON} {SCRIPTS / 'shapes.py'} 0.05; wait"
    hotline.run("record", "sh", "-c", both)

    own = ("--process", "imitation")
    session = hotline.session()
    assert session["lost"] == 0
    assert "python" not in hotline.shares(*own, key="language")
    assert f"{session['scripts_missed']} without script frames" in hotline.run("report").stdout

    assert_samples(session["scripts_missed"], 0.3)
    whole = having(user_stacks(hotline, *own), r"^_start;.*;main;_PyEval_EvalFrameDefault")
    assert_samples(whole.total(), 0.3)
    assert_samples(having(user_stacks(hotline), ";work;").total(), 0.25)


@pytest.mark.parametrize(
    "minor, reason",
    [
        (15, "it is Python 3.15, and hotline knows up to 3.14"),
        (12, "not laid out as in Python 3.12"),
    ],
)
def test_an_unknown_version_or_layout_gives_native_frames_and_a_note(hotline, minor, reason):
    imitation = compile_program("interpreters/imitation.c", "-rdynamic", f"-DMINOR={minor}")
    hotline.run("record", imitation, "cycle")

    assert any(reason in note for note in hotline.session()["notes"])
    assert_samples(having(user_stacks(hotline), ";main;_PyEval_EvalFrameDefault").total(), 0.3)


def test_a_script_cannot_name_a_file_that_its_user_may_not_read(hotline, folder):
    Path("secret").write_text("the password\n")
    Path("secret").chmod(0o600)
    script = f"import os; os.setuid({ALICE})\n"
    script += f"exec(compile('sum(range(10**7))', '{folder}/secret', 'exec'))"
    hotline.run("record", "-o", "s.hot", PYTHON, "-c", script)

    assert hotline.rows("-s", "s.hot")[0]["file"] == f"{folder}/secret"
    assert b"the password" not in Path("s.hot").read_bytes()


def test_no_scripts_leaves_only_native_frames(hotline):
    hotline.run("record", "--no-scripts", PYTHON, SCRIPTS / "shapes.py", 0.02)

    assert "python" not in hotline.shares("--frames", "all", key="language")
    assert hotline.session()["scripts_missed"] == 0
    assert having(user_stacks(hotline), "_PyEval_EvalFrameDefault")
