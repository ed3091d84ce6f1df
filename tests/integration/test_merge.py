"""Several -s, and the sums that any merge must keep."""

import random
import shutil
import sqlite3
import zlib
from collections import Counter
from contextlib import closing

import pytest
from pytest import approx

from support.made_up import Frame, MadeUpSession, made_up_part

pytestmark = pytest.mark.sessions

START = 1_798_164_000
SECOND = 10**9
BOTH = ("-s", "./a", "-s", "./b")


def totals(client, *arguments, keys=("function", "module"), value="self_s"):
    sums = Counter()
    for row in client.rows(*arguments):
        sums[tuple(row[key] for key in keys)] += row[value]
    return +sums


def fill_at_random(session, chance, duration_s):
    """Each session meets its functions in another order, so that no ids agree."""
    for _ in range(150):
        stack = [
            Frame(
                f"f{chance.randrange(6)}",
                chance.choice(["program", "libm.so", "[kernel]"]),
                line=chance.randint(1, 3),
                inlined=chance.random() < 0.2,
            )
            for _ in range(chance.randint(1, 5))
        ]
        pid = chance.randrange(100, 103)
        session.add(
            stack,
            chance.randint(1, 50),
            event=chance.choice(list(session.events)),
            time=chance.randrange(duration_s),
            cpu=chance.randrange(2),
            truncated=chance.random() < 0.1,
            **dict(process=f"p{pid}", pid=pid, tid=pid + 10 * chance.randrange(2)),
            unit=chance.choice([None, "a.service", "b.service"]),
        )


@pytest.mark.parametrize("seed", range(3))
def test_merged_totals_are_the_sums_of_the_sessions(client, seed):
    chance = random.Random(seed)
    paths = ["./a", "./b", "./c"]
    for path in paths:
        settings = dict(host=path, cpu_time_ns=chance.randrange(SECOND, 9 * SECOND))
        with MadeUpSession(path, [chance.choice(["cycles", "cpu-clock"])], **settings) as session:
            session.db.execute("UPDATE events SET lost = ?", (chance.randrange(100),))
            fill_at_random(session, chance, 10)

    merged = [word for path in paths for word in ("-s", path)]
    client.run("save", *merged, "-o", "saved")
    view = dict(keys=("host", "pid", "tid", "unit", "cpu", "function", "line"))
    by = ("--by", "host,thread,unit,cpu,line")
    expected = sum((totals(client, "-s", path, *by, **view) for path in paths), Counter())
    stacks = sum((client.stacks("-s", path) for path in paths), Counter())

    for choice in merged, ["-s", "./saved"]:
        assert totals(client, *choice, *by, **view) == approx(expected, rel=1e-5)
        assert client.stacks(*choice) == stacks


@pytest.mark.parametrize("seed", range(3))
def test_a_series_gives_the_same_answers_with_and_without_its_sums(client, folder, seed):
    chance = random.Random(seed)
    summed, plain = folder / "summed/1.series", folder / "plain/1.series"
    for start in range(START, START + 60, 10):
        with made_up_part(summed, start, 10, events=("cycles", "instructions")) as part:
            part.db.execute("UPDATE session SET cpu_time_ns = ?", (chance.randrange(9 * SECOND),))
            fill_at_random(part, chance, 10)
    shutil.copytree(summed, plain)
    for path in plain.iterdir():
        with closing(sqlite3.connect(path)) as db:
            db.executescript("DELETE FROM stack_sums; DELETE FROM time_sums")

    parts = sum((client.stacks("-s", path) for path in plain.iterdir()), Counter())
    assert client.stacks("-s", summed) == parts

    cut = ("--since", f"@{START + chance.randrange(20)}", "--until", f"@{START + 45}")
    for view in [], cut, ["--time", "15s..42s"], ["--cpu", 1], ["--event", "instructions"]:
        answers = [
            (
                client.json("report", "-s", series, "--by", "thread,unit,line", *view),
                client.json("info", series, *view)["cpu_use"],
            )
            for series in (summed, plain)
        ]
        assert answers[0][0] == answers[1][0]
        if answers[0][1]:
            assert answers[0][1]["cpus"] == approx(answers[1][1]["cpus"])

    # Without callers, as info reads it, a stack is still whole or not.
    assert client.session(summed).items() >= client.json("tree", "-s", summed)["session"].items()

    # The sums are indeed what is read.
    with closing(sqlite3.connect(summed / f"{START}.hotline")) as db, db:
        db.execute("DELETE FROM samples")
    assert client.stacks("-s", summed) == parts


def test_equal_pids_on_two_hosts_are_two_processes_and_two_builds_two_modules(client):
    for name, build_id, count in ("a", "aa", 30), ("b", "bb", 10):
        with MadeUpSession(name, host=name) as session:
            session.add(["work"], count)
            session.add([Frame("copy", "libc.so")], 1)
            sql = "UPDATE binaries SET path = name, build_id = iif(name = 'program', ?, 'cc')"
            session.db.execute(sql, (build_id,))

    rows = client.rows(*BOTH, "--by", "process,host")
    assert [(row["host"], row["pid"], row["self_samples"]) for row in rows] == [
        ("a", 100, 31),
        ("b", 100, 11),
    ]
    assert [row["host"] for row in client.rows(*BOTH, "--by", "process")] == ["a", "b"]
    assert totals(client, *BOTH, value="self_samples") == {
        ("work", "program #1"): 30,
        ("work", "program #2"): 10,
        ("copy", "libc.so"): 2,
    }
    assert client.session(*BOTH, "--host", "b")["selected_samples"] == 11
    assert client.session(*BOTH)["notes"] == []


def test_a_pid_that_is_used_again_in_a_series_is_another_process(client, folder):
    for start, born in (0, None), (10, 0), (20, 5), (30, None):
        with made_up_part(folder / "1.series", START + start, 10) as part:
            part.add(["main"], 1 + start)
            part.db.execute("UPDATE processes SET start_ns = ?", (born,))

    rows = client.rows("-s", "1.series", "--by", "process")
    assert [row["self_samples"] for row in rows] == [21 + 31, 1 + 11]


def test_nothing_counts_twice(client):
    with MadeUpSession("a") as session:
        session.add(["work"], 30)
    shutil.copy("a", "b")

    assert client.session("-s", "./a", "-s", "a")["samples"] == 30
    assert "would count twice" in client.run("report", *BOTH, status=1).stderr

    with closing(sqlite3.connect("b")) as db, db:
        db.execute("UPDATE session SET started_ns = started_ns + 3600e9")
    session = client.session(*BOTH)
    assert (session["samples"], session["duration_s"]) == (60, 20)

    client.run("save", *BOTH, "-o", "saved")
    assert "twice" in client.run("report", "-s", "./saved", "-s", "./b", status=1).stderr


def test_a_saved_merge_keeps_its_gaps(client):
    for name, hour in ("a", 0), ("between", 1), ("b", 2):
        with MadeUpSession(name, started_ns=(START + 3600 * hour) * SECOND) as session:
            session.add(["work"], 30)
    client.run("save", *BOTH, "-o", "saved")

    assert client.session("./saved")["duration_s"] == 20
    inside = ("--since", f"@{START + 60}", "--until", f"@{START + 120}")
    assert "with a gap there" in client.run("report", "-s", "./saved", *inside, status=1).stderr

    with_between = ("-s", "./saved", "-s", "./between")
    assert client.session(*with_between)["samples"] == 90
    assert "twice" in client.run("report", *with_between, "-s", "./b", status=1).stderr


def test_other_events_and_rates_merge_by_cpu_time(client):
    with MadeUpSession("a", ["cycles", "instructions"], host="a", cpu_time_ns=SECOND) as session:
        session.add(["counted"], 900)
        session.add(["counted"], 300, event="instructions")
    with MadeUpSession("b", host="b", frequency=19, cpu_time_ns=3 * SECOND) as session:
        session.add(["clocked"], 57)
    with MadeUpSession("c", ["page-faults"], host="c") as session:
        session.add(["faulted"], 5)
    shutil.copy("a", "d")
    with closing(sqlite3.connect("d")) as db, db:
        db.execute("UPDATE session SET host = 'd', cpu_time_ns = 4 * cpu_time_ns")

    assert client.shares(*BOTH) == approx({"counted": 25, "clocked": 75})
    notes = "\n".join(client.session(*BOTH)["notes"])
    for words in "cycles and of cpu-clock", "1000 Hz and at 19 Hz", "instructions are left out":
        assert words in notes
    assert "no measure" in client.run("report", "-s", "./a", "-s", "./c", status=1).stderr

    # The same cycles took longer on the slower machine.
    rows = client.rows("-s", "./a", "-s", "./d", "--by", "host")
    assert [(row["host"], row["self_s"], row["cpi"]) for row in rows] == [
        ("d", approx(4), 3),
        ("a", approx(1), 3),
    ]


def test_waits_and_counts_are_noted_or_refused(client):
    with MadeUpSession("a", host="a", lost_switches=0) as session:
        session.add(["work"], 30)
    with MadeUpSession("b", host="b") as session:
        session.add(["work"], 10)
        source = session.insert("count_sources", kind="probes", probe_hits=5)
        flags = dict(is_partial=0, omits_inlined=0)
        session.insert("function_counts", source_id=source, frame_id=1, calls=5, **flags)

    report = client.json("report", *BOTH)
    assert {row["calls"] for row in report["rows"]} == {None}
    waits, counts = report["session"]["notes"]
    assert "waits of ./a are left out" in waits and "counts of ./b are left out" in counts
    for view in ["threads"], ["report", "--time-kind", "wall"], ["export", "-o", "x.trace"]:
        assert "cannot be merged" in client.run(*view, *BOTH, status=1).stderr


@pytest.mark.parametrize("other", ["x86_64", "aarch64"])
def test_code_is_never_decoded_as_another_architectures(client, other):
    for name, architecture in ("a", "x86_64"), ("b", other):
        with MadeUpSession(name, host=name, architecture=architecture) as session:
            session.add([f"in_{name}"], 30)
            code = dict(file_offset=0, size=16, deflated=zlib.compress(b"\x90" * 16))
            session.insert("code", binary_id=1, **code)
    client.run("save", *BOTH, "-o", "saved")

    for choice in BOTH, ("-s", "./saved"):
        result = client.run("annotate", "in_b", "--asm", *choice, status=int(other != "x86_64"))
        assert "nop" in result.stdout if other == "x86_64" else "architectures" in result.stderr
