"""hotline diff as a check in CI: what it judges by, and what it says that it could not tell."""

import random
import re
from math import sqrt
from pathlib import Path

import pytest
from pytest import approx

from support.made_up import Frame, MadeUpSession
from support.programs import compile_program
from support.sampled import assert_sampled

pytestmark = pytest.mark.views

PAIR = ("diff", "a.hot", "b.hot")


def write(path, *runs, sleep_ms=0, is_measured=True):
    """Each run has the milliseconds of each function, and a process of its own."""
    Path(path).unlink(missing_ok=True)
    cpu_ns = [round(sum(run.values()) * 1e6) for run in runs]
    with MadeUpSession(path, cpu_time_ns=sum(cpu_ns) if is_measured else None) as session:
        for number, (run, ns) in enumerate(zip(runs, cpu_ns), 1):
            start = number * 10**10
            times = dict(start_ns=start, end_ns=start + ns + sleep_ms * 10**6)
            session.insert("runs", **times, cpu_time_ns=ns if is_measured else None)
            for function, ms in run.items():
                session.add([function], round(ms), pid=100 + number)
        session.db.execute("UPDATE processes SET run_id = pid - 100")


def even(ms):
    return dict.fromkeys("abcd", ms / 4)


def gate(client, *options, status=None):
    return client.run(*PAIR, "--fail-above", 5, *options, status=status)


@pytest.mark.once
def test_twenty_pairs_of_noisy_runs_are_judged_right(client):
    """The runs vary by 4%, which is several times their sampling noise."""
    chance = random.Random(17)

    def fails(ms):
        for path, mean in ("a.hot", 20_000), ("b.hot", ms):
            write(path, *(even(chance.gauss(mean, 0.04 * mean)) for _ in range(5)))
        return gate(client).returncode

    assert sum(fails(20_000) for _ in range(20)) <= 1
    assert sum(fails(23_000) for _ in range(20)) >= 19


@pytest.mark.parametrize(
    "before_runs, after_runs, t", [(5, 5, 2.896), (5, 2, 3.365), (3, 1, 6.965)]
)
def test_the_resolution_of_runs_is_that_of_students_table(client, before_runs, after_runs, t):
    offsets = {1: [0], 2: [-50, 50], 3: [-50, 0, 50], 5: [-100, -50, 0, 50, 100]}
    write("a.hot", *(even(1000 + ms) for ms in offsets[before_runs]))
    write("b.hot", *(even(1100 + ms) for ms in offsets[after_runs]))
    squares = sum(ms**2 for ms in offsets[before_runs] + offsets[after_runs])
    error = sqrt(squares / (before_runs + after_runs - 2) * (1 / before_runs + 1 / after_runs))

    document = client.json(*PAIR)
    assert (document["before_runs"], document["after_runs"]) == (before_runs, after_runs)
    assert (document["total"]["before_s"], document["total"]["after_s"]) == approx((1, 1.1))
    assert sum(row["after_s"] for row in document["rows"]) == approx(1.1)
    assert document["resolution_pct"] == approx(t * error / 10, abs=0.02)

    result = gate(client, status=0)
    assert "coarser than --fail-above 5" in result.stderr and "more runs" in result.stderr
    assert f"between {before_runs} and {after_runs} runs" in result.stdout


def test_a_row_is_judged_by_its_own_spread(client):
    write("a.hot", *({"steady": 2000, "erratic": ms} for ms in (1000, 5000, 3000)))
    write("b.hot", *({"steady": 2600, "erratic": ms} for ms in (2000, 6000, 4000)))

    rows = client.json(*PAIR)["rows"]
    assert {row["function"]: row["significant"] for row in rows} == dict(steady=True, erratic=False)
    assert gate(client, status=1).stderr.startswith("hotline: steady grew from 2.00 s to 2.60 s")
    assert not any(row["significant"] for row in client.json(*PAIR, "--normalize")["rows"])


def test_a_measured_total_is_not_judged_as_if_it_were_sampled(client):
    write("a.hot", even(500))
    write("b.hot", even(575))
    assert "the total grew" in gate(client, status=1).stderr
    assert client.json(*PAIR)["resolution_pct"] == approx(1, abs=0.02)
    assert "record --repeat" in client.run(*PAIR).stdout

    # A filter leaves only samples to go by.
    assert "coarser" in gate(client, "--ignore", "^a$", status=0).stderr

    write("b.hot", even(575), is_measured=False)
    result = gate(client, status=0)
    assert "coarser" in result.stderr and "higher -F" in result.stdout
    assert "of the 4 compared, the largest would have had to change by" in result.stdout


def test_a_sampled_total_is_significant_just_beyond_its_resolution(client):
    write("a.hot", even(4000), is_measured=False)
    write("b.hot", even(4000), is_measured=False)
    least_ms = 4000 * (1 + client.json(*PAIR)["resolution_pct"] / 100)

    for ms, expected in (least_ms - 6, False), (least_ms + 6, True):
        write("b.hot", even(ms), is_measured=False)
        assert client.json(*PAIR)["total"]["significant"] == expected


def test_wall_time_is_always_shown_and_can_be_the_gate(client):
    write("a.hot", even(500))
    write("b.hot", even(500), sleep_ms=200)

    result = gate(client, status=0)
    assert "wall time: 500 ms before, 700 ms after (+40.0%)" in result.stdout
    assert "only with --measure wall" in result.stderr
    assert "wall time grew from 500 ms to 700 ms" in gate(client, "--measure=wall", status=1).stderr

    document = client.json(*PAIR, "--measure=wall")
    assert document["wall"]["after_s"] == document["total"]["after_s"] == 0.7
    for narrowing in ("--focus", "a"), ("--time", "1s..2s"), ("--normalize",):
        assert "--threads" in gate(client, "--measure=wall", *narrowing, status=1).stderr


def test_by_module_sums_its_functions(client):
    write("a.hot", {Frame(name, "libz.so"): 500 for name in "xy"} | {"main": 1000})
    write("b.hot", {Frame(name, "libz.so"): 800 for name in "xz"} | {"main": 400})

    rows = client.json(*PAIR, "--by=module")["rows"]
    assert {row["module"]: (row["before_s"], row["after_s"]) for row in rows} == {
        "libz.so": (1, 1.6),
        "program": (1, 0.4),
    }
    assert "function" not in rows[0]
    assert gate(client, "--by=module", status=1).stderr.startswith("hotline: libz.so grew")


def test_markdown_has_the_verdict_and_keeps_names_as_text(client):
    name = "a|b `c` <img src=x>\n[d](e) @f"
    write("a.hot", {name: 1000, "other": 2000})
    write("b.hot", {name: 2000, "other": 1000})

    text = gate(client, "--format=markdown", status=1).stdout
    assert text.startswith("### hotline diff: failed `--fail-above 5`\n")
    assert "- a\\|b \\`c\\` \\<img src=x\\>\\\\x0a\\[d\\](e) @&NoBreak;f grew from" in text
    assert "| `` a\\|b `c` <img src=x>\\x0a[d](e) @f `` | `program` |" in text
    table = [line for line in text.splitlines() if line.startswith("|")]
    assert [len(re.findall(r"(?<!\\)\|", line)) for line in table] == [7] * 4

    gate(client, "-o", "comment.md", status=1)
    assert Path("comment.md").read_text() == text


@pytest.mark.parametrize("path", ["d.html", "d.PDF", "d.pb.gz"])
def test_text_is_not_written_under_the_name_of_another_format(client, path):
    write("a.hot", even(100))
    write("b.hot", even(100))

    assert ".svg" in client.run(*PAIR, "-o", path, status=2).stderr and not Path(path).exists()
    client.run(*PAIR, "-o", path, "--format=text")


@pytest.mark.once
def test_real_runs_fail_the_gate_only_with_more_work_or_a_sleep(hotline):
    program = compile_program("diff/spread_work.c")

    def record(path, *arguments):
        hotline.run("record", "--repeat", 5, "-o", path, program, 10, *arguments)

    record("a.hot", 100)
    record("b.hot", 100)
    document, equal = hotline.json(*PAIR), gate(hotline)
    assert (document["before_runs"], document["total"]["measured"]) == (5, True)
    assert_sampled(equal.returncode == 0, equal.stdout)

    record("b.hot", 130)
    assert_sampled(gate(hotline).returncode == 1, hotline.run(*PAIR).stdout)

    hotline.run("record", "-o", "a.hot", "sleep", 0.01)
    hotline.run("record", "-o", "b.hot", "sleep", 1)
    assert hotline.json(*PAIR)["wall"]["after_s"] >= 1
    assert_sampled(gate(hotline, "--measure=wall").returncode == 1, hotline.run(*PAIR).stdout)
