"""A session of format 1 lacks the table `measures` and the column `events.measure_id`."""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.made_up import MadeUpSession, made_up_part
from support.programs import ROOT

pytestmark = pytest.mark.sessions

FORMAT_1 = ROOT / "tests/fixtures/format-1"


def unpack(packed, path):
    Path(path).write_bytes(lzma.decompress(packed.read_bytes()))
    return Path(path)


def query(path, sql):
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as db:
        return db.execute(sql).fetchall()


def shape(path):
    """Its format, each table's columns and references, and its views."""
    each_table = "FROM sqlite_schema AS t, {}(t.name) AS c WHERE t.type = 'table' ORDER BY 1, 2"
    return [
        query(path, "PRAGMA user_version"),
        query(path, "SELECT t.name, c.* " + each_table.format("pragma_table_info")),
        query(
            path, 'SELECT t.name, "from", "table" ' + each_table.format("pragma_foreign_key_list")
        ),
        query(path, "SELECT name, sql FROM sqlite_schema WHERE type = 'view' ORDER BY 1"),
    ]


@pytest.fixture
def old(folder):
    path = unpack(FORMAT_1 / "plain.hotline.xz", "old.hot")
    assert query(path, "PRAGMA user_version") == [(1,)]
    assert not query(path, "SELECT 1 FROM sqlite_schema WHERE sql LIKE '%measure%'")
    return path


@pytest.fixture
def new(folder):
    with MadeUpSession("new.hot") as session:
        session.add(["main", "only_in_new"], 500)
        session.measure("copied", "copied memory", "bytes")
        session.add(["main"], 1, event="copied", weight=4096)
    return Path("new.hot")


def test_old_and_new_merge_and_compare_and_the_old_is_not_changed(client, old, new):
    before = old.read_bytes(), old.stat().st_mtime_ns
    samples = client.session(old)["samples"]

    assert client.json("report", "-s", old, "-s", new)["session"]["samples"] == samples + 500
    assert client.json("report", "-s", new, "-s", old)["session"]["samples"] == samples + 500

    rows = {row["function"]: row for row in client.json("diff", old, new)["rows"]}
    assert (rows["only_in_new"]["before_samples"], rows["only_in_new"]["after_samples"]) == (0, 500)
    assert sum(row["before_samples"] for row in rows.values()) == samples

    client.run("save", "-s", old, "-s", new, "-o", "both.hot")
    assert shape("both.hot") == shape(new)
    assert (old.read_bytes(), old.stat().st_mtime_ns) == before


def test_an_edit_upgrades_the_session_and_keeps_its_rows(client, old, new):
    rows = client.rows("-s", old)

    client.run("import", "-s", old, unpack(FORMAT_1 / "probed.hotline.xz", "probed.hot"))

    assert shape(old) == shape(new)
    keys = ("function", "self_samples", "total_samples")
    sampled = [row for row in client.rows("-s", old) if row["total_samples"]]
    assert sorted([row[key] for key in keys] for row in sampled) == sorted(
        [row[key] for key in keys] for row in rows
    )


def test_a_series_may_hold_both_formats(client, folder):
    series = folder / "7.series"
    series.mkdir()
    for packed in (FORMAT_1 / "series").glob("*.xz"):
        unpack(packed, series / packed.stem)
    samples = client.json("report", "-s", series)["session"]["samples"]

    with made_up_part(series, max(int(part.stem) for part in series.iterdir()) + 600, 10) as part:
        part.add(["main", "only_in_new"], 500)

    assert client.json("report", "-s", series)["session"]["samples"] == samples + 500
