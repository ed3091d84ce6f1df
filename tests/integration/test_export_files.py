"""Whatever the names, the session or the place to write to, an export is whole or is not there."""

import os
import pty
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from support.exports import (
    callgrind_functions,
    dot_graph,
    flame_boxes,
    pprof,
    pprof_top,
    read,
    svg_texts,
)
from support.made_up import Frame, MadeUpSession
from support.programs import ROOT

pytestmark = pytest.mark.exports

SESSION = ("-s", "./made.db")
FORMATS = ["folded", "pprof", "callgrind", "dot", "svg", "pdf", "flamegraph", "html"]

# As they are stored, and as they are to be shown.
NAMES = {
    "\x1b[31mred\x07": r"\x1b[31mred\x07",
    "two\nfn=(1) lines\r": r"two\x0afn=(1) lines\x0d",
    "<script>alert(1)</script>": None,
    "]]></title><!--": None,
    "a &lt; b && c &#65;": None,
    'say "hi" \\N \\': None,
    "it's; {a|b}": None,
    "=SUM(A1)": None,
    "(7) numbered": None,
    "std::map<int, 值>::operator()": None,
    "计算函数": None,
    b"caf\xe9 \xff": "café ÿ",
    "turn\u202eround": r"turn\u202eround",
}
SHOWN = {shown or name for name, shown in NAMES.items()}


@pytest.fixture
def export(client):
    with MadeUpSession("made.db") as session:
        session.add(["main", "work"], 30)
        session.add(["lost"], 10, truncated=True)
    return lambda *arguments, **options: client.run("export", *SESSION, *arguments, **options)


def export_all(client, *arguments):
    """Each into a file with the format's name. Returns what was said."""
    return {
        client.run("export", *SESSION, "--format", name, "-o", name, *arguments).stderr
        for name in FORMATS
    }


def test_every_format_is_tested_here_and_is_in_the_manual(client):
    listing = client.run("export", "--help").stdout.split("Formats:\n")[1].split("\n\n")[0]
    offered = {line.split()[0] for line in listing.splitlines()}
    cells = re.findall(r"(?m)^\| (`\w.*?) \|", (ROOT / "docs/reference/exports.md").read_text())

    assert offered == {*FORMATS, "trace"}  # A trace needs --threads, and is tested with that.
    assert offered <= set(re.findall(r"\w+", "".join(cells)))


def test_odd_names_stay_text(client):
    with MadeUpSession("made.db", target="\n".join(map(str, NAMES))) as session:
        for name in NAMES:
            session.insert("notes", text=name)
            session.add([Frame(name)], 1, process=name)
            session.add(["main", Frame("plain", module=name, file=name)], 1)
    export_all(client)

    assert set(pprof_top("pprof")[0]) == SHOWN | {"plain"}
    assert all(name in pprof("pprof", "-tags") for name in ("café ÿ", r"\x1b[31mred"))
    assert SHOWN < set(callgrind_functions("callgrind"))
    assert (
        callgrind_functions("callgrind").total() == dot_graph("dot").own.total() == 2 * len(NAMES)
    )
    assert SHOWN < set(svg_texts("svg"))
    assert {(name,) for name in SHOWN} < set(flame_boxes("flamegraph"))
    assert {(name.replace(";", ":"),) * 2 for name in SHOWN} < set(client.stacks(*SESSION))
    for name in ("folded", "callgrind", "dot", "svg", "flamegraph"):
        assert not set(Path(name).read_bytes().decode()) & set("\x1b\x07\r\u202e")


def test_names_that_are_empty_huge_or_not_xml_break_no_reader(client):
    names = ["", " ", "x" * 100_000, "e" + "\u0301" * 20_000, "not\uffffxml"]
    with MadeUpSession("made.db") as session:
        for name in names:
            session.add(["main", name], 1)
    export_all(client)

    assert pprof_top("pprof")[1]["main"] == len(names)
    assert callgrind_functions("callgrind", "--inclusive=yes")["main"] == len(names)
    assert "not\ufffdxml" in svg_texts("svg")
    assert len(flame_boxes("flamegraph")) == len(names) + 2


def test_the_trust_line_travels_with_the_export(client, export):
    export_all(client)

    trust = client.run("report", *SESSION).stdout.splitlines()[1]
    assert trust == "75.0% whole stacks, 100% named, 0 lost"
    assert trust in pprof("pprof", "-top")
    assert trust in read("callgrind_annotate", "callgrind")
    assert trust in svg_texts("svg") and trust in svg_texts("flamegraph")
    assert pprof_top("pprof")[1]["[truncated]"] == 10
    assert dot_graph("dot").edges["[truncated]", "lost"][0] == 10


@pytest.mark.parametrize(
    "samples, message", [(0, "the session has no samples"), (5, "no samples match the filters")]
)
def test_no_samples_make_a_valid_file_and_a_message(client, samples, message):
    with MadeUpSession("made.db") as session:
        if samples:
            session.add(["main"], samples)
    assert export_all(client, "--focus", "absent") == {f"hotline: {message}\n"}

    assert Path("folded").read_text() == ""
    assert "Total samples = 0" in pprof("pprof", "-top")
    assert not callgrind_functions("callgrind") and not dot_graph("dot").total
    assert list(flame_boxes("flamegraph")) == [()]
    for picture in ("svg", "flamegraph"):
        assert any(text and text.startswith("no samples") for text in svg_texts(picture))


@pytest.mark.parametrize(
    "name, mark",
    [
        ("a.folded", b"program;main;work 30"),
        ("a.pb.gz", b"\x1f\x8b"),
        ("a.pprof", b"\x1f\x8b"),
        ("a.callgrind", b"# callgrind format"),
        ("./callgrind.out.7", b"# callgrind format"),
        ("a.gv", b"digraph"),
        ("a.svg", b"Generated by graphviz"),
        ("A.PDF", b"%PDF-"),
        ("a.flame.svg", b"<title>Flame graph"),
        ("a.htm", b"<html"),
    ],
)
def test_the_format_follows_from_the_name(export, name, mark):
    export("-o", name)
    assert mark in Path(name).read_bytes()[:300]


@pytest.mark.parametrize("arguments", [(), ("-o", "a.xyz"), ("--format", "xyz", "-o", "a.svg")])
def test_an_unknown_format_gets_the_list(export, arguments):
    complaint = export(*arguments, status=2).stderr
    assert all(name in complaint for name in FORMATS)
    assert not list(Path().glob("a.*"))


@pytest.mark.parametrize("name, status", [("pprof", 2), ("pdf", 2), ("folded", 0)])
def test_only_text_goes_to_a_terminal(export, name, status):
    screen, terminal = pty.openpty()
    result = export(
        "--format",
        name,
        status=status,
        capture_output=False,
        stdout=terminal,
        stderr=subprocess.PIPE,
    )
    os.write(terminal, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)

    assert (shown == b"end") == ("is a binary format" in result.stderr) == (status == 2)


def test_a_binary_format_goes_down_a_pipe(export):
    export("-o", "a.pprof")
    assert export("--format", "pprof", encoding=None).stdout == Path("a.pprof").read_bytes()


@pytest.mark.parametrize(
    "script, complaint",
    [
        (None, "Install the graphviz package"),
        ("echo half; echo 'no such plugin' >&2; exit 1", "dot failed: no such plugin\n"),
        ("echo half; kill -KILL $$", "ended by a signal"),
        ("exit 0", "drew nothing"),
    ],
)
def test_a_missing_or_broken_graphviz_leaves_the_old_file(export, folder, script, complaint):
    if script:
        Path("dot").write_text(f"#!/bin/sh\n{script}\n")
        Path("dot").chmod(0o755)
    Path("a.svg").write_text("old")

    assert complaint in export("-o", "a.svg", env={"PATH": str(folder)}, status=1).stderr
    assert Path("a.svg").read_text() == "old"
    assert export("--format", "pdf", env={"PATH": str(folder)}, status=1).stdout == ""
    export("-o", "a.dot", env={"PATH": str(folder)})


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("restores, status", [(True, -signal.SIGPIPE), (False, 0)])
def test_a_closed_pipe_ends_in_silence(export, name, restores, status):
    """Python ignores SIGPIPE, and so does a child unless its signals are restored."""
    reader, writer = os.pipe()
    os.close(reader)
    streams = dict(capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    assert export("--format", name, status=status, restore_signals=restores, **streams).stderr == ""
    os.close(writer)


@pytest.mark.parametrize("name", FORMATS)
def test_a_full_disk_is_reported(export, name):
    complaint = export("--format", name, "-o", "/dev/full", status=1).stderr
    assert complaint == "hotline: cannot write /dev/full: No space left on device\n"
    assert Path("/dev/full").is_char_device()


@pytest.mark.parametrize("name", FORMATS)
def test_a_write_that_fails_half_way_leaves_the_old_file(export, folder, name):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    Path("old").write_text("old")
    before = set(folder.iterdir())
    result = export(
        "--format", name, "-o", "old", status=1, preexec_fn=limit_files, restore_signals=False
    )

    assert "File too large" in result.stderr
    assert Path("old").read_text() == "old" and set(folder.iterdir()) == before


@pytest.mark.parametrize(
    "path, complaint",
    [
        ("absent/a", "No such file"),
        (".", "Is a directory"),
        ("made.db/a", "Not a directory"),
        ("made.db", "is the session itself"),
    ],
)
def test_a_place_that_cannot_be_written_is_refused(export, path, complaint):
    before = Path("made.db").read_bytes()
    assert complaint in export("--format", "pprof", "-o", path, status=1).stderr
    assert Path("made.db").read_bytes() == before


def test_a_file_is_replaced_through_its_link_and_keeps_its_mode(export):
    Path("real").write_text("old")
    Path("real").chmod(0o640)
    Path("link.dot").symlink_to("real")
    export("-o", "link.dot")

    assert Path("link.dot").is_symlink() and Path("real").read_text().startswith("digraph")
    assert Path("real").stat().st_mode & 0o777 == 0o640
