"""Whatever gcov and gprof read, `hotline import` reads, and it counts what it leaves out."""

import re
import shutil
import sqlite3
import struct
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from support.counts import callers, calls, gcov, gcov_calls, lines, notes
from support.programs import PROGRAMS
from support.shared_recording import folder_fixture, module_folder_fixture  # noqa: F401
from support.shared_recording import record_once_fixture  # noqa: F401

pytestmark = pytest.mark.counts


def make(name, *flags, compiler="gcc"):
    """Builds the program with its library. Returns the command that runs it."""
    common = [compiler, "-g", *flags]
    subprocess.run([*common, "-shared", "-fPIC", "library.c", "-o", f"lib{name}.so"], check=True)
    link = ["-L.", f"-l{name}", "-Wl,-rpath,$ORIGIN"]
    subprocess.run([*common, "parser.c", "-o", name, *link], check=True)
    return f"./{name}"


def run(name, *flags, **options):
    subprocess.run([make(name, *flags, **options)], check=True)


@pytest.fixture(autouse=True)
def timed(hotline, record_once):
    def record():
        shutil.copytree(PROGRAMS / "importing", ".", dirs_exist_ok=True)
        hotline.run("record", "--", make("timed", "-O1"))

    record_once(record, "parser.c", "library.c", "rules.y", "body.h", "store/0")


def test_every_line_and_call_is_gcovs(hotline):
    run("counted", "--coverage")
    files = gcov("counted-parser.gcda") | gcov("libcounted.so-library.gcda")
    assert len(files) == 4

    # A second import replaces the first, and does not add to it.
    hotline.run("import", "counted-parser.gcda")
    said = hotline.run("import", ".").stdout
    assert "another file than their function: 4;" in said and "branches are left out: 1;" in said

    assert calls(hotline) == gcov_calls(files)
    for name, file in files.items():
        ours = {number: row["executions"] for number, row in lines(hotline, name).items()}
        assert ours == {line["line_number"]: line["count"] for line in file["lines"]}

    counted = hotline.json("annotate", "parse")["rows"]
    assert {(Path(row["file"]).name, row["line"], row["executions"]) for row in counted} >= {
        ("rules.y", 3, 30000000),
        ("parser.c", 13, 3),
    }

    # gcov has only the sum for the two functions that include it.
    rows = hotline.json("annotate", "first")["rows"]
    assert not any(row["executions"] for row in rows if row["file"].endswith("body.h"))


def test_a_shared_body_goes_to_no_function_though_only_one_was_sampled_on_a_line(hotline):
    """The session is edited so that both functions are on line 2, and `first` alone on line 3."""
    with closing(sqlite3.connect(hotline.session()["path"])) as db:
        db.executescript(
            """
            CREATE TEMP VIEW body AS SELECT id FROM files WHERE path LIKE '%body.h';
            UPDATE locations SET line = 2 WHERE file_id IN body;
            UPDATE locations SET line = 3, file_id = (SELECT id FROM body),
                function_id = (SELECT id FROM functions WHERE name = 'first')
                WHERE function_id IN (SELECT id FROM functions WHERE name = 'parse');
            """
        )
    run("counted", "--coverage")
    hotline.run("import", "counted-parser.gcda")

    rows = [row for row in hotline.json("annotate", "first")["rows"] if "body.h" in row["file"]]
    assert {2, 3} <= {row["line"] for row in rows}
    assert not any(row["executions"] for row in rows)


def gprof_arcs(program):
    """Calls by callee and caller, from gprof's call graph."""
    text = subprocess.check_output(["gprof", "-b", "-q", program], text=True)
    arcs = {}
    for entry in text.split("-----\n"):
        above, *own = re.split(r"(?m)^\[\d+\].* (\w+) \[\d+\]$", entry)
        if own:
            found = re.findall(r"(\d+)/\d+ +(\w+) \[", above)
            arcs[own[0]] = {caller: int(count) for count, caller in found}
    return {callee: found for callee, found in arcs.items() if found}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_every_arc_is_gprofs_and_the_program_is_found(hotline, compiler):
    run("profiled", "-pg", compiler=compiler)
    expected = gprof_arcs("profiled")
    assert expected["second"] == {"main": 5}

    said = hotline.run("import", "gmon.out").stdout
    assert "fit ./profiled" in said and "shared libraries, left out: 1;" in said
    assert {name: callers(hotline, name) for name in calls(hotline)} == expected


def test_one_record_that_does_not_fit_is_left_out(hotline):
    run("profiled", "-pg")
    whole = Path("gmon.out").read_bytes()
    arcs = [struct.unpack("=BQQI", whole[-21 * back :][:21]) for back in (1, 2)]
    _, caller, callee, _ = min(arcs, key=lambda arc: arc[2])
    Path("gmon.out").write_bytes(whole + struct.pack("=BQQI", 1, caller, callee + 2, 9))

    hotline.run("import", "gmon.out", "--binary", "profiled")
    assert calls(hotline) == {"parse": 3, "first": 1, "second": 5}
    assert "do not fit the program, left out: 1;" in notes(hotline)


def test_rounded_and_negative_counts_are_marked(hotline):
    run("counted", "--coverage")
    text = subprocess.check_output(["gcov", "-bjt", "counted-parser.gcda"], text=True)
    as_gcc_9 = re.sub(r'(?<=count": )\d+', lambda count: f"{int(count[0]):g}", text)
    Path("old.json").write_text("\ufeff" + as_gcc_9.replace('"count": 6,', '"count": -6,'))

    hotline.run("import", "old.json")
    assert lines(hotline, "rules.y")[2]["executions"] == 30000000
    assert calls(hotline)["second"] == 5 and 32 not in lines(hotline, "main")
    assert re.search("counts that are rounded: .*\n.*negative counts, left out: 1;", notes(hotline))


def test_clangs_coverage_is_refused_as_clangs(hotline):
    run("counted", "--coverage", compiler="clang")
    assert "is clang's coverage data" in hotline.run("import", ".", status=1).stderr
