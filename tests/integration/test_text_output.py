"""Notes take two lines, bars show total cost, and editors and terminals can follow file names."""

import os
import pty
import re
import shutil
import socket
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from support.made_up import Frame, MadeUpSession

pytestmark = pytest.mark.views

PMU = "no hardware counters (PMU) here: cpu-clock was sampled, so there are no cycles"
WARNINGS = [f"the kernel dropped {number} reports; some code is unknown" for number in (1, 2, 3)]


def write_with_notes(notes, library=None):
    """Besides `notes`, it has one on a library without debug information."""
    with MadeUpSession("s.hot") as made:
        made.add(["main", Frame("inflate", "libz.so", None)], 10)
        made.db.execute("UPDATE binaries SET detail = 'symbols' WHERE name = 'libz.so'")
        if library:
            status = os.stat(library)
            sql = "UPDATE binaries SET path = ?, size = ?, modified_ns = ? WHERE name = 'libz.so'"
            made.db.execute(sql, (str(library), status.st_size, status.st_mtime_ns))
        for note in notes:
            made.insert("notes", text=note)


def note_lines(client, view, **env):
    text = client.run(*view.split(), env=env).stdout
    return "".join(re.findall(r"(?m)^note: .*\n(?:  .*\n)*", text)).splitlines()


@pytest.mark.parametrize("view", ["report -s s.hot", "annotate main -s s.hot", "diff s.hot s.hot"])
def test_notes_take_two_lines_with_the_most_important_first(client, view):
    write_with_notes([PMU, WARNINGS[0]])
    first, second = note_lines(client, view)[:2]
    assert first == f"note: {WARNINGS[0]}"
    assert re.fullmatch(
        r"note: libz.so .* no debug information.* \(\+1 in `hotline info`\)", second
    )
    assert PMU not in client.run(*view.split()).stdout


def test_info_and_json_have_all_notes_and_a_narrow_terminal_fewer(client):
    write_with_notes([PMU, WARNINGS[0]])
    assert len(note_lines(client, "info s.hot")) == 3
    assert len(client.json("report", "-s", "s.hot")["session"]["notes"]) == 3
    assert note_lines(client, "report -s s.hot", COLUMNS="90") == [
        f"note: {WARNINGS[0]} (+2 in `hotline info`)"
    ]


def test_no_warning_is_left_out(client):
    write_with_notes([PMU, *WARNINGS])
    lines = note_lines(client, "report -s s.hot")
    assert len(lines) == 2 and all(warning in "".join(lines) for warning in WARNINGS)


def debug_note(client, **env):
    return note_lines(client, "report -s s.hot", **env)[0]


def test_the_note_on_debug_information_names_the_package_of_the_very_file(client, folder):
    write_with_notes([], Path(shutil.which("ls")).resolve())
    assert "; install coreutils-dbgsym and run `hotline symbolize`" in debug_note(client)

    # On a machine with rpm. The stand-in answers only for the right file.
    (folder / "rpm").write_text('#!/bin/sh\n[ "$1 $4" = "-qf /usr/bin/ls" ] && echo core\n')
    (folder / "rpm").chmod(0o755)
    env = dict(DPKG_ADMINDIR=str(folder), PATH=str(folder))
    assert "install core-debuginfo and" in debug_note(client, **env)

    with closing(sqlite3.connect("s.hot")) as db, db:
        db.execute("UPDATE binaries SET size = size + 1")
    assert "install its debug package" in debug_note(client)


@pytest.fixture(name="source")
def source_fixture(folder):
    source = folder / "my file.c"
    source.write_text("")
    with MadeUpSession("s.hot") as made:
        made.add([Frame("main", file=str(source), line=2)], 20)
        made.add([Frame("main", file=str(source), line=2), Frame("work", file="work.c")], 30)
        made.add([Frame("main", file=str(source), line=3), Frame("read", "libc.so", None)], 50)
    return source


def test_a_bar_in_annotate_goes_on_faintly_to_the_total(client, source):
    text = client.run("annotate", "main", "-s", "s.hot").stdout
    assert re.findall("[█░]+", text) == ["████░░░░░░", "░░░░░░░░░░"]


def test_quickfix_has_a_place_on_each_line(client, source):
    def quickfix(*words, status=0):
        return client.run(*words, "-s", "s.hot", "--format=quickfix", status=status)

    assert quickfix("report").stdout.splitlines() == [
        "work.c:1: 30.0% self, 30.0% total, in work",
        f"{source}:2: 20.0% self, 50.0% total, in main",
    ]
    assert quickfix("report", "--mine", "-n", 1).stdout.startswith(f"{source}:3: 50.0% self")
    assert quickfix("annotate", "main").stdout.splitlines() == [
        f"{source}:2: 20.0% self, 50.0% total",
        f"{source}:3: 0.0% self, 50.0% total",
    ]
    assert "no row has a line" in quickfix("annotate", "read").stderr
    assert "needs rows with lines" in quickfix("report", "--by=module", status=2).stderr
    assert "unknown format" in quickfix("tree", status=2).stderr


def on_terminal(client, view, **env):
    ours, theirs = pty.openpty()
    unknown = dict(TERM="xterm", NO_COLOR="", HOTLINE_PAGER="", HOTLINE_LINKS="")
    for name in ("VTE_VERSION", "KONSOLE_VERSION", "WT_SESSION", "TERM_PROGRAM"):
        client.env.pop(name, None)
    words = [*view.split(), "-s", "s.hot"]
    client.run(*words, env={**unknown, **env}, capture_output=False, stdout=theirs)
    os.close(theirs)

    output = b""
    with open(ours, "rb", buffering=0) as screen, suppress(OSError):
        while chunk := screen.read(4096):
            output += chunk
    return output.decode()


@pytest.mark.parametrize("view", ["report", "annotate main"])
def test_a_file_that_is_here_is_a_link_on_a_terminal_that_has_them(client, source, view):
    address = f"file://{socket.gethostname()}{str(source).replace(' ', '%20')}"
    text = on_terminal(client, view, TERM="foot")
    assert re.findall("\033]8;;(.*?)\033\\\\", text) == [address, ""]

    assert "\033]" not in on_terminal(client, view)
    assert "\033]" not in on_terminal(client, view, TERM="foot", HOTLINE_LINKS="0")
    assert "\033]" in on_terminal(client, view, HOTLINE_LINKS="1")
    assert "\033" not in client.run(*view.split(), "-s", "s.hot", env={"TERM": "foot"}).stdout


def test_a_report_is_sorted_by_self_total_or_calls(client, source):
    def order(*words):
        return [row["function"] for row in client.rows("-s", "s.hot", *words)]

    assert order("--sort=self") == order() == ["read", "work", "main"]
    assert order("--sort=total") == order("--cum") == ["main", "read", "work"]
    assert "no counts" in client.run("report", "-s", "s.hot", "--sort=calls", status=1).stderr

    with closing(sqlite3.connect("s.hot")) as db, db:
        db.execute("INSERT INTO count_sources (id, kind) VALUES (1, 'probes')")
        db.execute(
            "INSERT INTO function_counts SELECT 1, min(frame_id), iif(name = 'work', 90, 1), 0, 0,"
            " NULL FROM locations JOIN functions ON id = function_id WHERE name != 'read'"
            " GROUP BY name"
        )
    assert order("--sort=calls") == ["work", "main", "read"]
    client.run("report", "-s", "s.hot", "--sort=calls", "--by=line", status=2)
    client.run("report", "-s", "s.hot", "--sort=calls", "--cum", status=2)


def test_the_files_of_one_function_share_the_scale_of_their_bars(client):
    with MadeUpSession("two.hot") as session:
        session.add([Frame("main", line=1)], 99)
        session.add([Frame("main", file=None)], 1)
        session.db.execute("UPDATE locations SET function_id = 1")

    assert client.run("annotate", "-s", "two.hot", "main").stdout.count("█") == 10
