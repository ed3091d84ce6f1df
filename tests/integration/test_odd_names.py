"""Whatever bytes a name has, it stays text in the text views, JSON, CSV and folded stacks."""

import csv
import io
import re
import unicodedata

import pytest

from support.made_up import Frame, MadeUpSession

pytestmark = pytest.mark.views

# As stored, and as it reads on a terminal.
NAMES = {
    b"esc\x1b[2Jape": r"esc\x1b[2Jape",
    b"two\nlines\r": r"two\x0alines\x0d",
    b"c1\xc2\x9bcontrol": r"c1\x9bcontrol",
    b"<b>&amp;</b>": "<b>&amp;</b>",
    b'say "a,b"': 'say "a,b"',
    b"semi;colon": "semi;colon",
    b"=SUM(A1)": "=SUM(A1)",
    b"100%s%n": "100%s%n",
    "関数の名前がとても長い場合".encode(): "関数の名前がとても長い場合",
    b"caf\xe9\xff": "caf\xe9\xff",
}
VIEWS = [
    "report -s s.hot --by=line,thread",
    "tree -s s.hot",
    "tree -s s.hot --bottom-up",
    "graph -s s.hot",
    "diff s.hot s.hot --all --by=line",
]
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@pytest.fixture(autouse=True)
def session(folder):
    everything = b"".join(NAMES)
    with MadeUpSession("s.hot", name=everything, target=everything) as made:
        for name in NAMES:
            made.add(["main", Frame(name, name, b"/" + name)], 10, process=name, thread=name)
            made.source([name], b"/" + name, name)
        made.insert("notes", text=everything)


@pytest.mark.parametrize("view", [*VIEWS, "info s.hot"])
def test_text_cannot_steer_the_terminal(client, view):
    text = client.run(*view.split()).stdout
    assert not CONTROL.search(text)
    assert all(shown in text.split("\n\n", 1)[1] for shown in NAMES.values())


@pytest.mark.parametrize("view", VIEWS)
def test_wide_characters_are_cut_to_fit(client, view):
    for width in (71, 80):
        for line in client.run(*view.split(), env={"COLUMNS": str(width)}).stdout.splitlines():
            assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) <= width


@pytest.mark.parametrize("view", VIEWS)
def test_json_has_the_names_themselves(client, view):
    expected = {name.decode("latin-1" if b"\xff" in name else "utf-8") for name in NAMES}
    assert {row["function"] for row in client.json(*view.split())["rows"]} - {"main"} == expected


@pytest.mark.parametrize("view", VIEWS)
def test_csv_has_no_controls_and_no_formulas(client, view):
    text = client.run(*view.split(), "--format=csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert not CONTROL.search(text) and len(rows) == text.count("\n") - 1
    expected = {"'" + shown if shown[0] == "=" else shown for shown in NAMES.values()}
    assert {row["function"] for row in rows} - {"main"} == expected


def test_folded_stacks_keep_their_shape(client):
    stacks = client.stacks("-s", "s.hot")
    assert [(len(stack), count) for stack, count in stacks.items()] == [(3, 10)] * len(NAMES)
    assert not CONTROL.search("".join(name for stack in stacks for name in stack))


def test_a_list_of_candidates_is_safe_too(client):
    message = client.run("tree", "-s", "s.hot", ".", status=1).stderr
    assert not CONTROL.search(message) and all(shown in message for shown in NAMES.values())
