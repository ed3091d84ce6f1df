"""Looks addresses up in any binary, by having `hotline symbolize` name a made-up session."""

import re
import sqlite3
import subprocess
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Optional

from .made_up import MadeUpSession
from .programs import PROGRAMS
from .sampled import assert_percent

SHARES = PROGRAMS / "names/shares.c"


class Location(NamedTuple):
    function: str
    symbol: str
    file: Optional[str]
    line: Optional[int]


def tool(*command, **options):
    """Returns the output of a command that must succeed."""
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def line_of(text, source=SHARES):
    (number,) = (n for n, line in enumerate(source.read_text().split("\n"), 1) if text in line)
    return number


def build_id(binary):
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", binary))[1]


def symbols(binary):
    """The addresses of each function, by its symbol."""
    rows = re.findall(r"^(\w+) (?:(\w{16}) )?[tTW] (.*)", tool("nm", "-S", binary), re.MULTILINE)
    return {name: range(int(at, 16), int(at, 16) + int(size or "1", 16)) for at, size, name in rows}


def split_debug_file(binary, debug_file):
    """Strips `binary`, and returns the file that has what it lost."""
    debug_file = Path(debug_file)
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", binary, debug_file)
    tool("strip", binary)
    return debug_file


def code_shift(binary):
    """What to add to an address of code to get its place in the file."""
    offset, address = re.search(
        r"LOAD +(\w+) (\w+) .* R E ", tool("readelf", "-lW", binary)
    ).groups()
    return int(offset, 16) - int(address, 16)


def add_frames(session, binary, offsets):
    status = Path(binary).stat()
    row = dict(kind="elf", name=Path(binary).name, path=str(Path(binary).resolve()), loaded_ns=0)
    binary_id = session.insert(
        "binaries", **row, size=status.st_size, modified_ns=status.st_mtime_ns
    )
    unknown = session.insert("functions", binary_id=binary_id, name="[unknown]", is_named=0)
    for offset in offsets:
        frame = session.insert("frames", binary_id=binary_id, file_offset=offset)
        session.insert("locations", frame_id=frame, depth=0, is_inlined=0, function_id=unknown)


def look_up_all(client, binaries, addresses, shift):
    """For each binary, the locations of each address, innermost first."""
    path = Path("look-up.hotline")
    path.unlink(missing_ok=True)
    with MadeUpSession(path) as session:
        for binary in binaries:
            add_frames(session, binary, [address + shift for address in addresses])
    client.run("symbolize", "-s", path)

    found = [defaultdict(list) for _ in binaries]
    with closing(sqlite3.connect(path)) as db:
        db.text_factory = lambda text: text.decode(errors="replace")
        for binary_id, offset, *location in db.execute(
            "SELECT frames.binary_id, file_offset, name, coalesce(symbol, name), path, l.line"
            " FROM frames JOIN locations l ON frame_id = frames.id"
            " JOIN functions ON functions.id = function_id LEFT JOIN files ON files.id = l.file_id"
            " ORDER BY frames.id, depth"
        ):
            found[binary_id - 1][offset - shift].append(Location(*location))
    return found


def look_up(client, binary, addresses):
    return look_up_all(client, [binary], addresses, code_shift(binary))[0]


def assert_has_the_shares(hotline, *options, heavy="heavy"):
    """The session has the functions, and the lines, of names/shares.c."""
    rows = {row["function"]: row for row in hotline.rows(*options)}
    assert heavy in rows and "light" in rows, list(rows)
    assert rows["light"]["inlined"] and not rows[heavy]["inlined"]

    lines = [row["line"] for row in hotline.rows("--by", "line", *options) if row["line"]]
    assert lines[0] == line_of("SPIN(0.15)") and line_of("SPIN(0.05)") in lines

    both = rows[heavy]["self_samples"] + rows["light"]["self_samples"]
    assert_percent(100 * rows[heavy]["self_samples"] / both, 75, both)
