"""A reader says what its numbers are: what a filter matched, which session, and of what."""

import os
import re
import time
from pathlib import Path

import pytest

from support.made_up import Frame, MadeUpSession
from support.programs import compile_program
from support.sampled import assert_within

pytestmark = pytest.mark.views


@pytest.fixture
def users(client):
    """A report of a program whose folder has the name of one of its functions."""
    with MadeUpSession("s.hot") as made:
        main = Frame("main", file="/home/user1/a.c")
        made.add([main, main._replace(function="find_user")], 30)
        made.add([main, Frame("__memmove_avx", "libc.so.6", None)], 70)
        made.db.execute("UPDATE functions SET aliases = 'memmove\nmemcpy' WHERE name LIKE '__mem%'")
    return lambda *options: client.run("report", "-s", "s.hot", *options).stdout


def test_a_filter_says_what_it_matched(users):
    wide = users("--focus", "user")
    assert "--focus matches the function find_user and the file /home/user1/a.c; " in wide
    assert "--match function" in wide and "70.0%" in wide and "make up" not in wide

    narrow = users("--focus", "user", "--match", "function")
    assert "the stacks that match make up 30.0%" in narrow and "a.c;" not in narrow
    assert "--hide matches the module libc.so.6" in users("--hide", "libc")
    assert "--ignore matches nothing" in users("--ignore", "libc", "--match", "function,file")


def test_a_filter_matches_aliases(users):
    assert "the stacks that match make up 70.0%" in users("--focus", "^memcpy$")


def test_what_ignore_leaves_is_not_said_to_match(users):
    assert "the stacks that are left make up 70.0%" in users("--ignore", "find_user")


def test_a_bare_reader_says_how_old_its_session_is_after_a_recording_to_a_file(hotline):
    hotline.run("record", "--", "true")
    assert " ago" not in hotline.run("report").stdout

    # The file's time comes from a clock that moves in steps.
    time.sleep(0.05)
    hotline.run("record", "-o", "s.hot", "--", "true")
    assert re.search(r"which ended \S+ m?s ago; .* -s FILE", hotline.run("report").stdout)
    assert " ago" not in hotline.run("report", "-s", 1).stdout
    assert " ago" in hotline.run("export", "-o", "a.svg").stderr
    assert " ago" not in Path("a.svg").read_text()


def test_a_bare_reader_says_that_its_session_is_old(client):
    (client.store / str(os.getuid())).mkdir(parents=True)
    started_ns = time.time_ns() - (3 * 3600 + 20) * 10**9
    with MadeUpSession(client.store / f"{os.getuid()}/1.hotline", started_ns=started_ns) as made:
        made.add(["main"], 1)
    assert "which ended 3 h" in client.run("tree").stdout


@pytest.mark.parametrize(
    "view, shown",
    [
        ("report", r"80\.0%.* 40\.0 k .*big"),
        ("tree", r"80\.0%.* 40\.0 k .*big"),
        ("graph", r"80\.0% +40\.0 k .*big"),
        ("annotate big", r"page-faults: 50\.0 k"),
        ("export --format folded -o -", r";big 40000\n"),
        ("export --format flamegraph -o -", r"big\n40\.0 k, 80\.0%"),
        ("export --format dot -o -", r"self 80\.0% \(40\.0 k\)"),
        ("export --format callgrind -o -", r" 40000\n"),
    ],
)
def test_an_event_is_shown_as_often_as_it_happened(client, view, shown):
    with MadeUpSession("s.hot", ["page-faults"]) as made:
        made.add(["main", "big"], 1079, weight=40000)
        made.add(["main", "small"], 2000, weight=10000)

    text = client.run(*view.split(), "-s", "s.hot").stdout
    assert re.search(shown, text)
    assert not re.search(r"1,079(?! samples| of them)", text)


@pytest.mark.once
def test_recorded_faults_are_the_pages_that_were_touched(hotline):
    hotline.run("record", "-e", "page-faults", "--", compile_program("lookup/touching.c"))
    faults = sum(count for stack, count in hotline.stacks().items() if "touch" in stack)
    assert_within(faults, 40000, 4000)
