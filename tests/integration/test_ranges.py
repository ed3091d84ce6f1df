"""Reading a series as one session, and ranges of time in it or in a plain session."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from pytest import approx

from support.made_up import MadeUpSession, made_up_part
from support.programs import WORKLOADS, compile_program, wait_for
from support.sampled import assert_seconds
from support.service import service_fixture  # noqa: F401

pytestmark = pytest.mark.series

START = 1_798_164_000  # 2026-12-25 02:00:00 UTC
SECOND = 10**9
SERIES = f"{os.getuid()}/7.series"


@pytest.fixture
def series(client):
    """Session 7: ten-minute parts from 02:00 to 03:00, but for the one at 02:30.

    `steady` keeps a tenth of a CPU busy, and `spike` two CPUs from 02:19 to 02:21."""
    client.env["TZ"] = "UTC"
    folder = client.store / SERIES
    for start in (0, 600, 1200, 2400, 3000):
        with made_up_part(folder, START + start, 600, name="nights") as part:
            part.insert("notes", text="the same in every part")
            for second in range(600):
                part.add(["main", "steady"], 100, time=second, unit="web.service")
                if 1140 <= start + second < 1260:
                    batch = dict(process="batch", pid=200, container="0123456789ab")
                    part.add(["main", "spike"], 2000, time=second, cpu=1, **batch)
            part.source(["the first line"])
    return folder


def at(clock):
    return f"2026-12-25 {clock}"


def between(since, until):
    return "--since", at(since), "--until", at(until)


def seconds(client, *arguments, key="function"):
    rows = client.rows(*arguments)
    return {row[key]: row["self_s"] for row in rows if row["self_samples"]}


def test_a_pause_is_not_taken_for_idle_time(client):
    with made_up_part(client.store / SERIES, START, 40) as part:
        part.insert("gaps", start_ns=25 * SECOND, end_ns=35 * SECOND)
        for second in {*range(40)} - {*range(25, 35)}:
            part.add(["main", "steady"], 1000, time=second)

    halves = [f"@{START + since}..@{START + since + 20}" for since in (0, 20)]
    diff = client.json("diff", *halves)
    assert (diff["before_scale"], diff["total"]["change_pct"]) == approx((0.5, 0))
    assert client.json("info")["cpu_use"]["cpus"] == approx([1] * 25 + [None] * 10 + [1] * 5)


def test_a_series_is_one_session(client, series):
    (row,) = client.json("list")["rows"]
    assert row == dict(
        dict(id=7, name="nights", path=str(series), state="complete", target="the whole machine"),
        started="2026-12-25T02:00:00+00:00",
        duration_s=3000,
        samples=540_000,
        bytes=sum(part.stat().st_size for part in series.iterdir()),
        parts=5,
    )

    shutil.copytree(series, "copy")
    for choice in [], ["-s", 7], ["-s", "nights"], ["-s", series], ["-s", "copy/"]:
        assert seconds(client, *choice) == approx({"steady": 300, "spike": 240})
    assert [row["pid"] for row in client.rows("--by", "process")] == [100, 200]
    assert client.session()["notes"] == [
        "the same in every part",
        "session 7 has nothing from 2026-12-25 02:30:00 to 02:40:00",
    ]

    assert "is a series" in client.run("import", "gmon.out", status=1).stderr
    client.run("rm", "nights")
    assert not series.exists()


def test_a_range_is_half_open_and_in_the_heading(client, series):
    cut = between("02:19:59", "02:20:02")
    assert seconds(client, *cut) == approx({"spike": 6, "steady": 0.3})
    assert seconds(client, "--until", at("02:19")) == approx({"steady": 114})
    assert seconds(client, "--since", f"@{START + 1259}") == approx({"steady": 174.1, "spike": 2})
    assert seconds(client, "--time", "19m..1141s") == approx({"spike": 2, "steady": 0.1})
    assert "2026-12-25 02:19:59 to 02:20:02, 3.00 s" in client.run("report", *cut).stdout


@pytest.mark.once
def test_every_reader_and_export_takes_a_range(client, series):
    views = [["info"], ["tree"], ["graph"], ["annotate", "program.c"], ["sql", "SELECT 1"]]
    for view in views:
        assert client.json(*view, *between("02:20", "02:30"))["session"]["samples"] == 180_000

    for format in "folded", "callgrind", "dot", "flamegraph":
        export = ("export", "--format", format, "-o", "-")
        assert "spike" in client.run(*export, *between("02:20", "02:30")).stdout
        assert "spike" not in client.run(*export, *between("02:21", "02:30")).stdout
    for name in "page.html", "cpu.pb.gz":
        client.run("export", "-o", name, *between("02:20", "02:30"))

    query = "SELECT sum(count) AS n, min(time_ns) AS first FROM samples WHERE cpu = 1"
    rows = client.json("sql", query, *between("02:18", "02:20"))["rows"]
    assert rows == [{"n": 120_000, "first": 60 * SECOND}]


def test_what_a_range_lacks_is_said(client, series):
    covers = "session 7 covers 2026-12-25 02:00:00 to 03:00:00"
    assert covers in client.run("report", "--until", at("02:00"), status=1).stderr
    assert "with a gap" in client.run("report", *between("02:31", "02:39"), status=1).stderr

    notes = client.session(*between("01:00", "04:00"))["notes"]
    assert [note.split("session 7 ")[1] for note in notes[1:]] == [
        "has nothing in it before 2026-12-25 02:00:00",
        "has nothing from 2026-12-25 02:30:00 to 02:40:00",
        "has nothing in it after 2026-12-25 03:00:00",
    ]
    assert client.session(*between("02:05", "02:25"))["notes"] == ["the same in every part"]

    assert "Write 10m" in client.run("report", "--since", 10, status=2).stderr
    assert "empty" in client.run("report", *between("02:20", "02:10"), status=2).stderr
    assert "--time" in client.run("report", "--since", "1d", "--time", "1s..", status=2).stderr


@pytest.mark.root
def test_a_range_prefers_the_series_and_under_sudo_roots(client, series):
    (client.store / "1000").mkdir()
    for owner in 0, 1000:
        with MadeUpSession(client.store / f"{owner}/8.hotline", number=8) as session:
            session.add(["main"], 1)

    for env in {}, {"SUDO_UID": "1000", "SUDO_GID": "1000"}:
        client.env.update(env)
        assert client.session()["id"] == 8
        assert client.session("--since", at("02:00"))["id"] == 7


def test_units_and_containers_group_and_filter(client, series):
    assert seconds(client, "--by", "unit", key="unit") == approx({"web.service": 300, None: 240})
    rows = client.rows("--by", "container,host,function", "--container", "0123")
    assert [(row["container"], row["host"], row["function"]) for row in rows] == [
        ("0123456789ab", "host", "spike"),
        ("0123456789ab", "host", "main"),
    ]
    assert seconds(client, "--unit", "web") == approx({"steady": 300})
    assert seconds(client, "--unit", "we") == seconds(client, "--host", "other") == {}
    assert seconds(client, "--by", "unit", "--focus", "main", key="unit")[None] == approx(240)
    assert seconds(client, "--by", "cpu", key="cpu") == approx({0: 300, 1: 240})


def test_a_cut_of_a_plain_session_has_its_share_of_time_and_losses(client):
    settings = dict(events=["cycles"], started_ns=START * SECOND, cpu_time_ns=8 * SECOND)
    with MadeUpSession("plain", **settings) as session:
        session.add(["early"], 600, time=1.9)
        session.add(["late"], 200, time=2)
        session.db.execute("UPDATE events SET lost = 200")

    cut = ("-s", "./plain", "--since", f"@{START + 2}")
    assert seconds(client, "-s", "./plain") == approx({"early": 4.8, "late": 1.6})
    assert seconds(client, *cut) == approx({"late": 1.6})
    assert [client.session(*cut)[key] for key in ("cpu_s", "lost", "duration_s")] == [2, 50, 8]


def test_a_range_cuts_the_waits_of_one_session(client):
    with MadeUpSession("waits", started_ns=START * SECOND, lost_switches=0, bucket_ns=1) as session:
        life = session.insert("lifetimes", thread_id=session.thread(), start_ns=0, called_exit=0)
        times = dict(start_ns=SECOND, waiting_ns=4 * SECOND, runnable_ns=SECOND)
        session.insert("waits", lifetime_id=life, kind=4, node_id=session.node(["nap"]), **times)

    cut = ("-s", "./waits", "--since", f"@{START + 3}", "--until", f"@{START + 7}")
    (thread,) = client.json("threads", *cut)["threads"]
    assert (thread["lifetime_s"], thread["wait_s"]) == (4, 2)
    assert seconds(client, *cut, "--time-kind", "wait") == approx({"nap": 2})
    assert "are left out" in client.run("save", *cut, "-o", "cut").stderr

    advice = client.run("annotate", "[runnable]", *cut, "--time-kind", "wall").stdout
    assert "[runnable]" in advice and "symbolize" not in advice


def test_diff_scales_ranges_of_unequal_length(client, series):
    quiet, gapped = f"{at('02:00')}..02:05", f"{at('02:25')}..02:55"
    same = client.json("diff", quiet, gapped, "--fail-above", 1)
    assert [(row["before_s"], row["after_s"]) for row in same["rows"]] == [approx((120, 120))]
    assert "multiplied by 4" in same["notes"][0]
    assert "multiplied by 4" in client.run("diff", quiet, gapped, "--format", "flamegraph").stdout

    rows = client.json("diff", "-s", 7, quiet, f"{at('02:19')}..02:21")["rows"]
    assert {row["function"]: row["significant"] for row in rows} == {"spike": True, "steady": False}
    assert "neither" in client.run("diff", "-s", 7, 7, 7, status=2).stderr


@pytest.mark.parametrize("filters, cpus", [((), 2.1), (("--process", "batch"), 2)])
def test_info_finds_the_spike_and_its_command_shows_it(client, series, filters, cpus):
    use = client.json("info", *filters)["cpu_use"]
    peak = use["peak"]
    assert (peak["since"][11:19], peak["until"][11:19]) == ("02:19:00", "02:21:00")
    assert peak["cpus"] == approx(cpus)
    assert use["cpus"].count(None) * use["step_s"] == 600
    assert seconds(client, *peak["command"].split()[2:])["spike"] == approx(240)

    lines = client.run("info", *filters).stdout.splitlines()
    top, axis = (next(n for n, line in enumerate(lines) if mark in line) for mark in "┤└")
    assert lines[top].index("█") + 1 == lines[axis + 1].index("02:20")
    assert f"  {peak['command']}" in lines


def test_a_long_series_is_read_in_less_detail_with_the_same_totals(client, series):
    for part in series.iterdir():
        with closing(sqlite3.connect(part)) as db:
            for table in "samples", "stack_sums", "time_sums":
                db.executescript(f"UPDATE {table} SET count = 20 * count")
            db.executescript("UPDATE events SET samples = 20 * samples")

    cut = between("02:00:07", "02:59")
    whole = client.json("report", *cut)["session"]
    for filters in [], ["--host", "host"]:
        info = client.json("info", *cut, *filters)
        assert info["session"]["samples"] == whole["samples"] == 20 * (540_000 - 6700)
        assert info["session"]["named_pct"] == (100 if filters else None)
        assert info["cpu_use"]["peak"]["since"] == "2026-12-25T02:19:00+00:00"
        assert info["cpu_use"]["peak"]["cpus"] == approx(2.1)
    assert "stacks not read, 0 lost" in client.run("info").stdout


def test_info_draws_a_short_session_by_its_own_time(client):
    with MadeUpSession("plain") as session:
        for tenth in range(100):
            session.add(["main"], 100 if 42 <= tenth < 45 else 10, time=tenth / 10)

    peak = client.json("info", "./plain")["cpu_use"]["peak"]
    assert peak["command"] == "hotline report -s ./plain --time 4.2s..4.5s"
    assert peak["cpus"] == approx(1)


@pytest.mark.root
def test_a_saved_range_stands_alone_with_only_its_own_rows(client, series):
    cut = between("02:05", "02:15")
    expected = client.stacks(*cut)
    owner = {"SUDO_UID": "1000", "SUDO_GID": "1000"}
    client.run("save", *cut, "-o", "cut.hotline", env=owner)

    first = series / f"{START}.hotline"
    assert "would be lost" in client.run("save", "-o", first, status=1).stderr
    assert "twice" in client.run("report", "-s", 7, "-s", "cut.hotline", status=1).stderr
    client.run("save", "--until", at("01:00"), "-o", "cut.hotline", status=1)
    shutil.rmtree(series)

    assert client.stacks("-s", "cut.hotline") == expected
    assert client.rows("-s", "cut.hotline", "--by", "line")[0]["source"] == "the first line"
    assert os.stat("cut.hotline").st_uid == 1000
    with closing(sqlite3.connect("cut.hotline")) as db:
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
        assert db.execute("SELECT name FROM functions").fetchall() == [("main",), ("steady",)]
        times = [time_ns for time_ns, in db.execute("SELECT time_ns FROM samples")]
        assert times == [second * SECOND for second in range(600)]


@contextmanager
def report_held_up(client, processes, part):
    """The reader has seen the heads of the parts before this one, and goes on afterwards."""

    def has_opened_it():
        with suppress(FileNotFoundError):
            return part in [fd.readlink() for fd in Path(f"/proc/{reader.pid}/fd").iterdir()]

    answer = {}
    with closing(sqlite3.connect(part)) as db:
        db.execute("BEGIN EXCLUSIVE")
        command = client.command("report", "-s", 7, "--format", "json")
        reader = processes.start(*command, env=client.env, stdout=subprocess.PIPE)
        wait_for(has_opened_it)
        yield answer
    answer.update(json.load(reader.stdout))


def test_a_part_that_is_dropped_during_the_reading_is_noted(client, processes, series):
    with report_held_up(client, processes, series / f"{START + 3000}.hotline") as report:
        (series / f"{START}.hotline").unlink()

    assert (report["session"]["samples"], report["session"]["duration_s"]) == (480_000, 2400)
    assert "02:00:00 to 02:10:00 was dropped" in "".join(report["session"]["notes"])


def test_a_part_that_is_sealed_during_the_reading_counts_once(client, processes, series):
    live = client.store / "live" / SERIES
    live.mkdir(parents=True)
    moving = (series / f"{START + 2400}.hotline").rename(live / f"{START + 2400}.hotline")
    shutil.copy(series / f"{START + 1200}.hotline", live)
    (live / f"{START + 3600}.hotline").touch()
    (live / "request").write_text("not a part")

    with report_held_up(client, processes, series / f"{START + 3000}.hotline") as report:
        moving.rename(series / moving.name)

    assert (report["session"]["samples"], report["session"]["parts"]) == (540_000, 5)
    assert len(report["session"]["notes"]) == 2
    assert client.session(live)["samples"] == 540_000
    assert len(client.json("list")["rows"]) == 1


def test_a_damaged_part_is_named(client, series):
    (series / f"{START}.hotline").write_text("junk")
    session = client.session()
    assert session["samples"] == 480_000
    assert f"{START}.hotline is not a hotline session" in session["notes"][0]

    with closing(sqlite3.connect(series / f"{START + 600}.hotline")) as db, db:
        db.execute("UPDATE stack_sums SET node_id = 99")
    assert f"{START + 600}.hotline is damaged" in client.run("report", status=1).stderr


def test_a_burst_across_rotations_is_found_by_its_range(service, processes):
    service.start_daemon()
    busy = service.start_busy(
        processes, "ready", "wait", 500, "ready", "wait", 3000, "ready", "wait"
    )
    service.run("start", "-p", busy.pid, "--keep", "1h", "--rotate", "1s", "-F", 997)

    def burst():
        """Returns the first whole second after it, when that has come."""
        busy.stdin.write(b"\n")
        busy.stdin.flush()
        busy.stdout.readline()
        end = int(time.time()) + 1
        wait_for(lambda: time.time() > end + 0.2)
        return end

    since, until = burst(), burst()
    own = ("--since", f"@{since}", "--until", f"@{until}", "--process", busy.pid)
    assert service.session(1)["state"] == "recording"
    assert "still being recorded" in service.run("rm", 1, status=1).stderr
    service.run("pause")
    wait_for(lambda: service.session(1)["state"] == "paused")
    service.run("resume")
    service.run("stop")

    report = service.json("report", *own, "--by", "process")
    (row,) = report["rows"]
    assert report["session"]["parts"] >= 2

    service.run("save", *own[:4], "-o", "burst.hotline")
    service.run("rm", 1)
    saved = ("-s", "burst.hotline", "--process", busy.pid)
    lines = Counter()
    for line in service.rows(*saved, "--by", "line"):
        lines[line["source"]] += line["self_samples"]
    assert lines.total() == row["self_samples"]
    assert any("the hot line" in (text or "") for text in lines)
    assert "; loop 1" in service.run("annotate", "open_work", "--asm", *saved).stdout
    assert_seconds(row["self_s"], 3, service.stolen_s())


def test_a_cut_keeps_the_names_of_what_its_code_calls(hotline):
    hotline.run("record", compile_program(WORKLOADS / "ray/ray.c"), 800)
    hotline.run("save", "--since", "1h", "-o", "cut")

    def targets(*session):
        return re.findall(r"<(\S+)>", hotline.run("annotate", "--asm", "trace", *session).stdout)

    assert targets("-s", "./cut") == targets() != []
