"""hotline report, and how annotate finds its subject, on sessions whose every number is known."""

import csv
import io
import re
import subprocess

import pytest

from support.made_up import PERIOD, Frame, MadeUpSession

pytestmark = pytest.mark.views

MAIN = Frame("main", line=5)
SOLVE = Frame("math::solve", "libmath.so.2", "/source/math.cc", 10)
DOT = Frame("dot", "libmath.so.2", "/source/vec.h", 3, inlined=True)
READ = Frame("vfs_read", "[kernel]", None)
OTHER = dict(process="other", pid=200, cpu=1)


@pytest.fixture
def report(client):
    """1,000 samples of cycles in 2 s of CPU time, and 911 of instructions."""
    with MadeUpSession("s.hot", ("cycles", "instructions"), cpu_time_ns=2 * 10**9) as session:
        for stack, cycles, instructions, where in [
            ([MAIN, SOLVE], 400, 100, {}),
            ([MAIN, SOLVE._replace(line=11)], 100, 200, dict(thread="worker", tid=101, time=3)),
            ([MAIN, SOLVE, DOT], 300, 600, dict(OTHER, time=3)),
            ([MAIN, READ], 150, 10, dict(OTHER, time=6)),
            ([MAIN], 50, 1, {}),
        ]:
            session.add(stack, cycles, **where)
            session.add(stack, instructions, event="instructions", **where)
        session.source([f"text {line}" for line in range(1, 13)], SOLVE.file, SOLVE.module)
    return lambda *options: client.rows("-s", "s.hot", *options)


def column(rows, key, value="self_pct"):
    return [(row[key], row[value]) for row in rows if row["self_samples"]]


@pytest.mark.parametrize(
    "by, expected",
    [
        ("function", [("math::solve", 50), ("dot", 30), ("vfs_read", 15), ("main", 5)]),
        ("line", [(10, 40), (3, 30), (None, 15), (11, 10), (5, 5)]),
        ("file", [(SOLVE.file, 50), (DOT.file, 30), (None, 15), (MAIN.file, 5)]),
        ("module", [("libmath.so.2", 80), ("[kernel]", 15), ("program", 5)]),
        ("process", [("program", 55), ("other", 45)]),
        ("thread", [("program", 45), ("other", 45), ("worker", 10)]),
        ("cpu", [(0, 55), (1, 45)]),
    ],
)
def test_rows_come_hottest_first(report, by, expected):
    assert column(report("--by", by), by) == expected


def test_addresses_and_lists_of_dimensions(report):
    addresses = column(report("--by=address"), "address")
    assert [share for _, share in addresses] == [40, 30, 15, 10, 5]
    assert [text[:3].rstrip("0123456789abcdef") for text, _ in addresses] == [
        "0x",
        "0x",
        "+0x",
        "0x",
        "0x",
    ]

    rows = report("--by=process,module", "--limit=2")
    assert [(row["pid"], row["module"], row["self_s"]) for row in rows] == [
        (100, "libmath.so.2", 1),
        (200, "libmath.so.2", 0.6),
    ]


@pytest.mark.parametrize(
    "option, expected",
    [
        ("--process=other", {"dot": 200 / 3, "vfs_read": 100 / 3}),
        ("--process=200,nobody", {"dot": 200 / 3, "vfs_read": 100 / 3}),
        ("--thread=worker", {"math::solve": 100}),
        ("--thread=101", {"math::solve": 100}),
        ("--module=libmath", {"math::solve": 62.5, "dot": 37.5}),
        ("--module=kernel,program", {"vfs_read": 75, "main": 25}),
        ("--cpu=1-3", {"dot": 200 / 3, "vfs_read": 100 / 3}),
        ("--time=2s..6s", {"dot": 75, "math::solve": 25}),
        ("--time=6..", {"vfs_read": 100}),
    ],
)
def test_selecting_filters_choose_what_100_percent_is(report, option, expected):
    assert dict(column(report(option), "function")) == pytest.approx(expected)


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--no-inline", {"math::solve": 80, "vfs_read": 15, "main": 5}),
        ("--focus=solve", {"math::solve": 50, "dot": 30}),
        ("--focus=vec.h", {"dot": 30}),
        ("--focus=solve --ignore=dot", {"math::solve": 50}),
        ("--ignore=libmath", {"vfs_read": 15, "main": 5}),
        ("--hide=libmath", {"main": 85, "vfs_read": 15}),
        ("--show=solve", {"math::solve": 80}),
    ],
)
def test_pprofs_filters_leave_the_percentages_alone(report, options, expected):
    assert dict(column(report(*options.split()), "function")) == expected


def test_another_event_gives_other_shares_and_no_seconds(report):
    row = report("--event=instructions")[0]
    assert (row["function"], row["self_samples"], row["self_s"]) == ("dot", 600, None)


@pytest.mark.parametrize(
    "by, expected",
    [
        ("process", {"program": 550 / 301, "other": 450 / 610}),
        ("module", {"libmath.so.2": 800 / 900, "[kernel]": None, "program": None}),
        ("function", {"math::solve": 500 / 300, "dot": 0.5, "vfs_read": None, "main": None}),
        ("line", {10: 4, 11: 0.5, 3: 0.5, None: None, 5: None}),
    ],
)
def test_cpi_is_summed_cycles_over_summed_instructions(report, by, expected):
    rows = report("--by", by)
    assert dict(column(rows, by, "cpi")) == pytest.approx(expected)
    assert sum(row["cycles"] for row in rows) == 1000 * PERIOD
    assert sum(row["instructions"] for row in rows) == 911 * PERIOD


def test_cpi_comes_from_periods_and_needs_an_error_within_20_percent(client):
    counts = {"enough": (50, 50), "short": (50, 49), "lopsided": (9000, 25), "unseen": (0, 90)}
    with MadeUpSession("s.hot", ("cycles", "instructions")) as session:
        for name, (cycles, instructions) in counts.items():
            session.add([name], cycles)
            session.add([name], instructions, event="instructions")
        session.db.execute("UPDATE samples SET weight = weight * 4 WHERE event_id = 2")

    expected = {"enough": 0.25, "short": None, "lopsided": None, "unseen": None}
    for command in (["report"], ["sql", "SELECT * FROM hot_functions"]):
        rows = client.json(*command, "-s", "s.hot")["rows"]
        assert {row["function"]: row["cpi"] for row in rows} == expected


def test_what_was_not_measured_is_null_or_left_out(client):
    with MadeUpSession("s.hot") as session:
        session.add(["main"], 10)
    row = client.rows("-s", "s.hot")[0]
    assert [row[key] for key in ("cycles", "instructions", "cpi", "calls")] == [None] * 4
    assert not re.search("cycles|instr|CPI|calls", client.run("report", "-s", "s.hot").stdout)


def test_text_and_csv_have_the_numbers_of_json(client, report):
    lines = client.run("report", "-s", "s.hot").stdout.splitlines()
    assert lines[0].endswith("10.0 s, 1,000 samples of cycles and instructions")
    assert lines[1] == "100% whole stacks, 100% named, 0 lost"
    assert (
        " ".join(lines[5].split())
        == "30.0% ██████ 600 ms 30.0% 300 M 600 M 0.50 dot (inlined) libmath.so.2 vec.h:3"
    )

    table = client.run("report", "-s", "s.hot", "--format=csv").stdout
    for cells, row in zip(csv.DictReader(io.StringIO(table)), report(), strict=True):
        assert list(cells) == list(row)
        assert (cells["function"], float(cells["total_pct"])) == (row["function"], row["total_pct"])


@pytest.mark.once
def test_cum_has_the_columns_of_pprof(client, report):
    client.run("export", "-s", "s.hot", "--format=pprof", "-o", "s.pb.gz")
    command = ["go", "tool", "pprof", "-top", "-cum", "-symbolize=none", "s.pb.gz"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    theirs = re.findall(r"([\d.]+)% +([\d.]+)% +\S+ +([\d.]+)% +(\S+)", text)

    assert [(*map(float, shares), name) for *shares, name in theirs] == [
        (row["self_pct"], row["sum_pct"], row["total_pct"], row["function"])
        for row in report("--cum")
    ]


def test_a_long_command_line_keeps_its_source_file(client):
    words = "/usr/lib/gcc/x86_64-linux-gnu/12/cc1 -quiet -imultiarch x86_64-linux-gnu -MD unit7.d"
    words += " deep/in/the/tree/unit7.c -quiet -dumpbase-ext .c -mtune=generic -o /tmp/ccAb12.s"
    with MadeUpSession("s.hot") as session:
        session.add(["main"], 10, process="cc1")
        session.db.execute("UPDATE processes SET arguments = ?", [words])

    for width in (50, 80, 120, 160):
        text = client.run(
            "report", "-s", "s.hot", "--by=process", env={"COLUMNS": str(width)}
        ).stdout
        assert "unit7.c" in text and max(map(len, text.splitlines())) <= width


def test_annotate_gives_each_line_its_cost_and_text(client, report):
    rows = client.json("annotate", "solve", "-s", "s.hot")["rows"]
    assert [
        (r["line"], r["source"], r["self_pct"], r["cpi"]) for r in rows if r["self_samples"]
    ] == [
        (10, "text 10", 40, 4),
        (11, "text 11", 10, 0.5),
    ]
    rows = client.json("annotate", "vec.h", "-s", "s.hot")["rows"]
    assert column(rows, "line") == [(3, 30)]


@pytest.fixture
def names(client):
    with MadeUpSession("s.hot") as session:
        for name in "run a::run a::stop b::stop pkg.load sort<a::key> scan(int) rerun".split():
            session.add([name], 10)


@pytest.mark.parametrize("command", ["annotate", "tree", "graph"])
def test_a_function_is_an_exact_name_then_a_short_one_then_a_pattern(client, names, command):
    meant = {"run": "run", "load": "pkg.load", "sort": "sort<a::key>", "scan": "scan(int)"}
    for query, name in {**meant, "scan(int)": "scan(int)", "^re": "rerun"}.items():
        assert client.json(command, query, "-s", "s.hot")["rows"][0]["function"] == name

    def refusal(query, status=1):
        return client.run(command, query, "-s", "s.hot", status=status).stderr.splitlines()

    if command == "tree":
        assert [line.strip() for line in refusal("stop")[2:]] == ["a::stop", "b::stop"]
    else:
        rows = client.json(command, "stop", "-s", "s.hot")["rows"]
        assert [row["function"] for row in rows] == ["a::stop", "b::stop"]
    assert refusal("pkg.lood")[2].strip() == "pkg.load"
    assert "not a regular expression" in refusal("(", status=2)[0]
