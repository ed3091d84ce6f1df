"""Exact counts, as hotline shows them and as gcov does."""

import json
import subprocess
from pathlib import Path

from .programs import compile_program


def calls(hotline, *arguments):
    """By function, for those that have a count."""
    rows = hotline.rows(*arguments)
    return {row["function"]: row["calls"] for row in rows if row["calls"] is not None}


def callers(hotline, function, *arguments):
    (row,) = hotline.json("graph", function, *arguments)["rows"]
    return {edge["function"]: edge["calls"] for edge in row["callers"] if edge["calls"] is not None}


def lines(hotline, subject, *arguments):
    """The rows of `annotate` that have a count, by line."""
    rows = hotline.json("annotate", subject, *arguments)["rows"]
    return {row["line"]: row for row in rows if row["executions"] is not None}


def notes(hotline, *arguments):
    return "\n".join(hotline.json("report", *arguments)["session"]["notes"])


def run_with_coverage(source, *arguments, flags=()):
    """Builds at -O0 and runs. Returns the .gcda file."""
    program = compile_program(source, "-O0", "--coverage", *flags, output="covered")
    subprocess.run([program, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return Path(f"covered-{Path(source).stem}.gcda")


def gcov(data):
    """gcov's own account of each source file, by its last name."""
    document = json.loads(subprocess.check_output(["gcov", "-b", "-j", "-t", data]))
    return {Path(file["file"]).name: file for file in document["files"]}


def gcov_calls(files):
    return {f["name"]: f["execution_count"] for file in files.values() for f in file["functions"]}


def assert_lines_match(ours, theirs):
    """`ours` is from lines(). DWARF puts a function's entry on its brace, and gcov on its name, and
    a label has no instruction. Which way a branch is "taken" is the compiler's choice."""
    headings = {function["start_line"] for function in theirs["functions"]}
    text = Path(theirs["file"]).read_text().splitlines()
    expected = {
        line["line_number"]: line
        for line in theirs["lines"]
        if line["line_number"] not in headings and not text[line["line_number"] - 1].endswith(":")
    }
    assert {n: ours.get(n, {}).get("executions") for n in expected} == {
        n: line["count"] for n, line in expected.items()
    }

    for number, line in expected.items():
        if len(line["branches"]) == 2 and len(ours[number]["branches"] or []) == 1:
            (branch,) = ours[number]["branches"]
            ways = [branch["taken"], branch["executions"] - branch["taken"]]
            assert sorted(ways) == sorted(arc["count"] for arc in line["branches"]), number
