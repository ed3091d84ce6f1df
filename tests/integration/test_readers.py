"""What all readers share: finding sessions, refusing bad ones, formats and terminals."""

import csv
import fcntl
import io
import json
import os
import pty
import random
import signal
import sqlite3
import struct
import subprocess
import termios
from contextlib import closing, suppress

import pytest

from support.made_up import PERIOD, Frame, MadeUpSession

pytestmark = pytest.mark.sessions

LONG_NAME = "space::" + "very_long_" * 12 + "name"
VIEWS = ["report", "report --by=line", "report --by=process", "tree", "tree --bottom-up", "graph"]
READERS = [*VIEWS, "annotate work", "info", "diff"]


def write(path, **row):
    with MadeUpSession(path, ("cycles", "instructions"), cpu_time_ns=10**9, **row) as session:
        for event in ("cycles", "instructions"):
            session.add(
                ["main", Frame("work", line=2), Frame("dot", inlined=True)], 300, event=event
            )
            session.add(["main", Frame(LONG_NAME, "libwith_a_long_name.so.1")], 100, event=event)
            session.add(["work", Frame("read", "[kernel]", None)], 100, event=event, truncated=True)
        session.source(["int dot();", "\twork(" + "argument, " * 20 + ");"])


def words(reader, path="s.hot"):
    return ["diff", path, path, "--all"] if reader == "diff" else [*reader.split(), "-s", path]


def change(sql, path="s.hot"):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(sql)


@pytest.fixture
def session(folder):
    write("s.hot")
    return folder / "s.hot"


@pytest.fixture
def store(client):
    """Sessions 1, 2 (named `two`) and 3."""
    mine = client.store / str(os.getuid())
    mine.mkdir(parents=True)
    for number, name in ((1, None), (2, "two"), (3, None)):
        write(mine / f"{number}.hotline", number=number, name=name)
    return mine


def listed(client):
    return [row["id"] for row in client.json("list")["rows"]]


def test_a_session_is_found_by_id_name_or_path_and_is_the_newest_by_default(client, store):
    assert client.session()["id"] == 3
    assert client.session("1")["id"] == 1
    assert client.session("-s", "two")["id"] == 2
    assert client.session(client.json("list")["rows"][0]["path"])["id"] == 1
    assert "no session 'four'" in client.run("report", "-s", "four", status=1).stderr


def test_rm_removes_all_that_it_is_given_or_nothing(client, store, folder):
    (folder / "notes.txt").write_text("not a session")
    client.run("rm", "1", "9", status=1)
    client.run("rm", "1", "notes.txt", status=1)
    assert listed(client) == [1, 2, 3] and (folder / "notes.txt").exists()
    client.run("rm", "1", "two")
    assert listed(client) == [3]


def test_a_damaged_session_is_listed_and_can_be_removed(client, store):
    (store / "1.hotline").write_text("rubbish")
    assert [row["state"] for row in client.json("list")["rows"]] == [
        "unreadable",
        "complete",
        "complete",
    ]
    client.run("rm", "1")
    assert listed(client) == [2, 3]


def test_an_empty_store_says_how_to_fill_it(client):
    assert listed(client) == [] and "hotline record" in client.run("list").stdout
    assert client.run("list", "--format=csv").stdout.startswith("id,name,")
    assert "hotline record" in client.run("report", status=1).stderr


def test_json_has_the_promised_keys(client, store):
    costs = "self_samples self_pct cycles instructions cpi"
    promised = {
        "list": "id name path state started target duration_s samples bytes",
        "report": f"function inlined module file line total_samples total_pct self_s calls {costs}",
        "report --by=address,thread,cpu": "address process pid thread tid cpu",
        "annotate work": f"file line source executions {costs}",
        "diff 1 2": "function module before_s after_s significant",
    }
    for command, keys in promised.items():
        assert client.json(*command.split())["rows"][0].keys() >= set(keys.split())

    expected = dict(id=3, name=None, state="complete", duration_s=10, samples=500, lost=0)
    expected.update(complete_pct=80, named_pct=100, events=["cycles", "instructions"], notes=[])
    for command in ("report", "tree", "graph", "annotate work", "info", "sql VALUES(1)"):
        assert client.json(*command.split())["session"].items() >= expected.items()


def test_lost_samples_are_shown_and_keep_their_share_of_the_time(client, session):
    change("UPDATE events SET lost = 500; UPDATE session SET state = 'recording'")
    for reader in READERS:
        lines = client.run(*words(reader)).stdout.splitlines()
        assert lines[1] == "80.0% whole stacks, 100% named, 500 lost"

        # A diff has the notes of both sides after their headings.
        note = lines[6 if reader.startswith("diff") else 2]
        assert note.startswith("note: the recording was interrupted")
    assert sum(row["self_s"] for row in client.rows("-s", session)) == pytest.approx(0.5)


def test_info_says_why_stacks_are_short_and_where_samples_fell(client, session):
    info = client.json("info", session)
    assert [(row["name"], row["pct"]) for row in info["truncations"]] == [("loop", 20)]
    assert [row["samples"] for row in info["modules"]] == [300, 100, 100]


@pytest.mark.parametrize("reader", [*VIEWS, "diff"])
def test_nothing_to_show_is_said_and_is_no_failure(client, session, reader):
    with MadeUpSession("empty.hot"):
        pass
    titles = client.run(*words(reader), "--format=csv").stdout.splitlines()[0]

    for command, message in (
        (words(reader, "empty.hot"), "no samples"),
        ([*words(reader), "--focus=nothing"], "no samples match the filters"),
        ([*words(reader), "--process=nobody"], "no samples match the filters"),
    ):
        assert message in client.run(*command).stdout
        assert client.json(*command)["rows"] == []
        assert client.run(*command, "--format=csv").stdout == titles + "\n"


@pytest.mark.parametrize(
    "row, line",
    [
        (dict(cpu_time_ns=400_000), "no samples: what was recorded used 0.4 ms of CPU time"),
        (dict(cpu_time_ns=5 * 10**9), "no samples"),
        (dict(cpu_time_ns=None), "no samples"),
        (
            dict(state="interrupted", duration_ns=0, cpu_time_ns=0),
            "no samples were saved before the recording was interrupted",
        ),
    ],
)
def test_no_samples_has_only_a_cause_that_the_session_shows(client, row, line):
    with MadeUpSession("empty.hot", **row):
        pass

    assert line in client.run("report", "-s", "empty.hot").stdout.splitlines()


@pytest.mark.parametrize("reader", READERS)
def test_a_closed_pipe_is_silent_and_a_full_disk_is_not(client, session, reader):
    theirs, ours = os.pipe()
    os.close(theirs)
    streams = dict(capture_output=False, stderr=subprocess.PIPE)
    with open(ours, "w") as pipe:
        result = client.run(*words(reader), stdout=pipe, status=-signal.SIGPIPE, **streams)
        assert result.stderr == ""
        result = client.run(*words(reader), stdout=pipe, restore_signals=False, **streams)
        assert result.stderr == ""
    with open("/dev/full", "w") as full:
        assert "No space" in client.run(*words(reader), stdout=full, status=1, **streams).stderr


@pytest.mark.parametrize("reader", READERS)
def test_text_fits_a_narrow_terminal(client, session, reader):
    for width in (40, 60, 80, 120):
        text = client.run(*words(reader), env={"COLUMNS": str(width)}).stdout
        assert max(map(len, text.splitlines())) <= width, text
        assert "%" in text.split("\n\n", 1)[1]


def test_names_are_whole_where_there_is_no_terminal(client, session):
    for reader in ("report", "tree", "graph", "diff"):
        text = client.run(*words(reader)).stdout
        assert LONG_NAME in text and "\033" not in text


def on_terminal(client, *arguments, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 70, 0, 0))
    env = {"TERM": "xterm", "NO_COLOR": "", "HOTLINE_PAGER": "", **env}
    client.run(*arguments, env=env, capture_output=False, stdin=theirs, stdout=theirs)
    os.close(theirs)

    output = b""
    with open(ours, "rb", buffering=0) as screen, suppress(OSError):
        while chunk := screen.read(4096):
            output += chunk
    return output.decode()


def test_colour_and_the_pager_are_for_text_on_a_terminal(client, session):
    report, pager = words("report"), dict(HOTLINE_PAGER="sed s/^/paged:/")
    assert "\033[31m█" in on_terminal(client, *report, "--by=cpu")
    assert "\033" not in on_terminal(client, *report, TERM="dumb")
    plain = on_terminal(client, *report, NO_COLOR="1")
    assert "\033" not in plain and 60 < max(map(len, plain.splitlines())) <= 70

    assert on_terminal(client, *report, **pager).startswith("paged:")
    assert on_terminal(client, *report, HOTLINE_PAGER="true") == ""
    assert json.loads(on_terminal(client, *report, "--format=json", **pager))["rows"]
    assert "paged:" not in client.run(*report, env=pager).stdout


@pytest.mark.parametrize(
    "command, status, cause",
    [
        ("report --by=colour", 2, "cannot group by 'colour'"),
        ("report --limit=many", 2, "--limit takes"),
        ("report --format=xml", 2, "unknown format"),
        ("report --time=5s..2s", 2, "not a range of time"),
        ("report --cpu=x", 2, "'x'"),
        ("report --focus=(", 2, "not a regular expression"),
        ("report --colour", 2, "no option --colour"),
        ("report extra", 2, "does not expect"),
        ("tree --min-percent=1e3", 2, "takes a percentage"),
        ("annotate", 2, "needs FUNCTION"),
        ("graph --event=cache-misses", 1, "no samples of 'cache-misses'"),
        ("sql SELEC", 1, "syntax error"),
    ],
)
def test_a_mistake_gets_its_cause_and_at_most_a_remedy(client, session, command, status, cause):
    result = client.run(*words(command), status=status)
    assert cause in result.stderr.splitlines()[0]
    assert len(result.stderr.splitlines()) <= 2 and not result.stdout


def test_a_file_that_is_not_a_session_is_refused(client, session, folder):
    (folder / "empty").touch()
    (folder / "text").write_text("not a database\n" * 100)
    change("CREATE TABLE other (x)", "foreign")
    os.mkfifo("fifo")
    for path in ("./empty", "./text", "./foreign", "./fifo", "./"):
        for command in (["report", "-s"], ["rm"]):
            assert (
                "not a hotline session" in client.run(*command, path, status=1, timeout=30).stderr
            )
    assert "No such file" in client.run("report", "-s", "./missing", status=1).stderr

    change("PRAGMA user_version = 99")
    assert "newer version" in client.run(*words("report"), status=1).stderr


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE nodes SET parent_id = id",
        "UPDATE nodes SET parent_id = 2 WHERE id = 1",
        "UPDATE nodes SET frame_id = 4294967297",
        "UPDATE nodes SET truncation_id = 7",
        "UPDATE samples SET node_id = 999",
        "UPDATE samples SET thread_id = 0",
        "UPDATE samples SET event_id = -1",
        "UPDATE samples SET weight = -5",
        "UPDATE locations SET function_id = 999",
        "UPDATE threads SET process_id = 2",
        "UPDATE functions SET id = id + 1000000000",
        "DELETE FROM frames WHERE id = 1",
        "DELETE FROM events",
        "DELETE FROM session",
        "DROP TABLE nodes",
        "ALTER TABLE samples DROP COLUMN cpu",
        "DROP TABLE notes; CREATE VIEW notes AS WITH RECURSIVE r (id, text) AS"
        " (SELECT 1, '' UNION ALL SELECT id + 1, '' FROM r) SELECT * FROM r",
    ],
)
def test_impossible_rows_are_refused(client, session, sql):
    change(sql)
    assert "s.hot is damaged" in client.run(*words("tree"), status=1).stderr


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM locations",
        "UPDATE locations SET is_inlined = 1, line = 4294967295",
        "UPDATE locations SET line = NULL; UPDATE functions SET line = 4294967295",
        "UPDATE samples SET count = 9223372036854775807, weight = 9223372036854775807",
        "UPDATE samples SET weight = 0",
        "UPDATE samples SET count = 0",
        "UPDATE events SET samples = 0, weight = 0",
        "UPDATE functions SET name = '', is_named = 0; UPDATE binaries SET name = ''",
        "UPDATE session SET started_ns = 9223372036854775807, duration_ns = 0, unwind = 'none'",
    ],
)
def test_absurd_rows_do_no_harm(client, session, sql):
    change(sql)
    for reader in [*VIEWS, "info", "diff"]:
        assert client.run(*words(reader)).stdout.startswith(("session 1", "before: session 1"))
        assert "rows" in client.json(*words(reader)) or reader == "info"
    client.run("diff", session, session, "--by=line", "--normalize")


def test_damaged_bytes_give_a_result_or_a_refusal(client, session):
    chance, whole = random.Random(1), session.read_bytes()
    used = [offset for offset, byte in enumerate(whole) if byte and offset >= 3 * 4096]
    refusals = 0
    for attempt in range(100):
        data = bytearray(whole)
        for offset in chance.sample(used, 2):
            data[offset] = chance.randrange(256)
        session.write_bytes(data[: chance.randrange(len(data))] if attempt % 10 == 0 else data)

        result = client.run(*words(chance.choice(READERS)), status=None, timeout=60)
        assert result.returncode == 0 or result.stderr.startswith("hotline: "), result
        assert result.returncode in (0, 1)
        refusals += result.returncode
    assert 10 < refusals < 100


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM samples",
        "DELETE FROM samples RETURNING *",
        "DROP TABLE samples",
        "SELECT 1; DELETE FROM samples",
        "PRAGMA user_version = 5",
        "VACUUM INTO 'other.db'",
        "ATTACH 'other.db' AS other",
        "SELECT take_row(1)",
        "",
    ],
)
def test_sql_changes_nothing(client, session, folder, sql):
    before = session.read_bytes()
    client.run("sql", "-s", session, sql, status=1)
    assert session.read_bytes() == before and not (folder / "other.db").exists()


def test_sql_keeps_types_and_columns(client, session):
    query = "SELECT -1 AS a, 0.5 AS a, NULL AS c, 'x,y' AS d, x'00ff' AS e"
    expected = {"a": -1, "a:2": 0.5, "c": None, "d": "x,y", "e": "00ff"}
    assert client.json("sql", "-s", session, query)["rows"] == [expected]
    table = client.run("sql", "-s", session, query, "--format=csv").stdout
    assert list(csv.reader(io.StringIO(table)))[1] == ["-1", "0.5", "", "x,y", "00ff"]


def test_the_views_agree_with_the_report_in_the_sqlite_shell(client, folder):
    with MadeUpSession("s.hot", ("cycles", "instructions")) as session:
        for number, module in enumerate(("program", "build1", "copy1", "build2"), 1):
            inner = Frame("dot", module, "/source/vec.h", 7, inlined=True)
            for stack in ([Frame("f", module, line=2)], [Frame("f", module, line=3), inner]):
                session.add(["main", *stack], 70 * number * len(stack), truncated=number == 4)
                session.add(["main", *stack], 90, event="instructions")
        session.add(["main", Frame("read", "[kernel]", None)], 30)
    change(
        "UPDATE binaries SET name = 'lib.so', build_id = substr(name, -1) WHERE name GLOB '*[12]'"
    )

    def shell(query):
        return json.loads(
            subprocess.check_output(["sqlite3", "-json", "-readonly", "s.hot", query])
        )

    for view, by in (("hot_functions", "function"), ("hot_lines", "line")):
        rows = [row for row in client.rows("-s", "s.hot", "--by", by) if row["self_samples"]]
        ours = {(row["module"], row[by]): row for row in rows if row[by]}
        theirs = {(row["module"], row[by]): row for row in shell(f"SELECT * FROM {view}")}
        assert theirs.keys() == ours.keys() and any(key[0] == "lib.so #2" for key in ours)
        for key, row in theirs.items():
            assert row == pytest.approx({name: ours[key][name] for name in row})

    rows = shell("SELECT * FROM stacks WHERE event = 'cycles'")
    stacks = {(row["process"], *row["stack"].split(";")): row["samples"] for row in rows}
    assert {stack: n * PERIOD for stack, n in stacks.items()} == client.stacks("-s", "s.hot")


@pytest.mark.parametrize("page_size", [512, 65536])
def test_a_file_reads_alike_with_a_log_and_with_any_page_size(client, page_size):
    with MadeUpSession("pages") as session:
        for number in range(3000):
            stack = [f"f{number % 50}", Frame(f"g{number}", line=number**2 + 1, inlined=True)]
            session.add(stack, 1, cpu=number % 3, time=number / 300)
        session.db.execute("UPDATE samples SET count = 1 << rowid % 52, weight = 3 << rowid % 51")
    with closing(sqlite3.connect("pages")) as db:
        db.executescript(f"PRAGMA page_size = {page_size}; VACUUM; VACUUM INTO 'logged'")
        ((total,),) = db.execute("SELECT sum(count) FROM samples")
    with closing(sqlite3.connect("logged")) as db:
        db.execute("PRAGMA journal_mode = WAL")

    view = ("report", "--by", "line,cpu", "--time", "1s..")
    report = client.json(*view, "-s", "./pages")
    assert report == client.json(*view, "-s", "./logged")
    assert (report["session"]["samples"], len(report["rows"]) > 2700) == (total, True)
