"""hotline diff: what is matched with what, and what counts as a change."""

import csv
import io
import random
import shutil
from collections import Counter
from xml.etree import ElementTree

import pytest

from support.made_up import Frame, MadeUpSession
from support.programs import PROGRAMS, compile_program
from support.sampled import assert_sampled, assert_within, seconds_tolerance

pytestmark = pytest.mark.views


def write(path, counts, *, sql="", source=(), **session):
    with MadeUpSession(path, **session) as made:
        for leaf, count in counts.items():
            module = leaf.module if isinstance(leaf, Frame) else "program"
            made.add([Frame("main", module), leaf], count)
        made.source(source)
        made.db.executescript(sql)


def compare(client, *options):
    return client.json("diff", "a.hot", "b.hot", *options)


def changes(document, key="function"):
    rows = (row for row in document["rows"] if row["significant"])
    return {row[key]: round(row["after_s"] - row["before_s"], 3) for row in rows}


def test_it_compares_absolute_cost_with_the_largest_change_first(client):
    write("a.hot", {"same": 1000, "slower": 500, "gone": 300})
    write("b.hot", {"new": 200, "slower": 1500, "same": 1010})

    document = compare(client)
    assert list(changes(document).items()) == [("slower", 1), ("gone", -0.3), ("new", 0.2)]
    assert document["rows"][-1].items() >= dict(function="same", module="program").items()
    assert (document["total"]["before_s"], document["total"]["after_s"]) == (1.8, 2.71)

    text = client.run("diff", "a.hot", "b.hot").stdout
    assert text.count("100% whole stacks") == 2 and "1.80 s before, 2.71 s after (+51%)" in text
    assert "500 ms 1.50 s +1.00 s +200% slower program" in " ".join(text.split())
    assert "same" not in text and "same" in client.run("diff", "a.hot", "b.hot", "--all").stdout

    table = client.run("diff", "a.hot", "b.hot", "--format=csv", "--limit=2").stdout
    assert [row["after_s"] for row in csv.DictReader(io.StringIO(table))] == ["1.5", "0"]


def test_normalize_compares_shares(client):
    write("a.hot", {"x": 1000, "y": 3000})
    write("b.hot", {"x": 2000, "y": 6000})
    assert changes(compare(client)) == {"x": 1, "y": 3}
    assert changes(compare(client, "--normalize")) == {}


def test_a_change_must_be_beyond_noise_and_one_percent_of_the_total(client):
    write("a.hot", {"bulk": 90_000, "sure_but_small": 100, "large": 5000})
    write("b.hot", {"bulk": 91_100, "sure_but_small": 900, "large": 6100})
    assert changes(compare(client)) == {"large": 1.1}


@pytest.mark.parametrize("other_rows, expected", [(0, {"x": 0.05}), (100, {})])
def test_more_rows_raise_the_bar(client, other_rows, expected):
    others = {f"other{number}": 1 for number in range(other_rows)}
    write("a.hot", {"x": 100, **others})
    write("b.hot", {"x": 150, **others})
    assert changes(compare(client)) == expected


@pytest.mark.once
def test_draws_from_one_distribution_raise_no_alarm(client, folder):
    chance = random.Random(1)
    names, weights = [f"f{n}" for n in range(40)], [1 / (n + 1) for n in range(40)]
    for run in range(21):
        write(f"{run}.hot", Counter(chance.choices(names, weights, k=600)))
    for run in range(20):
        assert changes(client.json("diff", f"{run}.hot", f"{run + 1}.hot")) == {}


def test_sessions_with_different_rates_compare_in_seconds(client):
    write("a.hot", {"x": 1000, "y": 1000})
    write("b.hot", {"x": 110, "y": 200}, sql="UPDATE samples SET weight = weight * 10")
    assert changes(compare(client)) == {"y": 1}


def test_events_that_are_not_time_compare_only_with_their_like(client):
    write("a.hot", {"x": 100}, events=["page-faults"])
    write("b.hot", {"x": 400}, events=["page-faults"])
    write("c.hot", {"x": 400})

    row = compare(client)["rows"][0]
    assert (row["before_s"], row["after_events"], row["significant"]) == (None, 400 * 10**6, True)
    assert "counts page-faults" in client.run("diff", "a.hot", "c.hot", status=1).stderr
    client.run("diff", "a.hot", "c.hot", "--normalize")


def test_a_renamed_module_is_known_by_its_functions(client):
    write("a.hot", {Frame("x", "libv.so.1"): 500, Frame("y", "libv.so.1"): 500})
    write("b.hot", {Frame("x", "libv.so.2"): 500, Frame("y", "libv.so.2"): 900})
    document = compare(client)
    assert changes(document) == {"y": 0.4}
    assert document["notes"] == ["libv.so.1 is compared with libv.so.2"]


def test_functions_of_one_name_in_two_modules_stay_apart(client):
    write("a.hot", {Frame("copy", "one.so"): 900, Frame("copy", "two.so"): 100})
    write("b.hot", {Frame("copy", "one.so"): 100, Frame("copy", "two.so"): 900})
    assert changes(compare(client), "module") == {"one.so": -0.8, "two.so": 0.8}


@pytest.mark.parametrize("build_id", ["aa", "bb"])
def test_offsets_are_compared_only_within_one_build(client, build_id):
    stripped = "UPDATE functions SET is_named = name = 'main'; UPDATE binaries SET build_id = "
    write("a.hot", {"program+0x10": 900, "program+0x20": 100}, sql=stripped + "'aa'")
    write("b.hot", {"program+0x10": 100, "program+0x20": 900}, sql=stripped + f"'{build_id}'")

    document = compare(client)
    if build_id == "aa":
        assert changes(document) == {"program+0x10": -0.8, "program+0x20": 0.8}
    else:
        assert [row["function"] for row in document["rows"]] == ["[unnamed in program]"]
        assert changes(document) == {} and "was rebuilt" in document["notes"][0]


def test_lines_are_followed_by_their_text(client):
    def at(*counts):
        return {Frame("f", line=line): count for line, count in enumerate(counts, 1) if count}

    write("a.hot", at(0, 300, 500, 700), source=["f() {", "a++;", "b++;", "a++;"])
    write("b.hot", at(0, 200, 300, 500, 1400), source=["f() {", "c++;", "a++;", " b++;", "a++;"])
    rows = compare(client, "--by=line")["rows"]
    assert [(r["source"], r["before_line"], r["after_line"], r["significant"]) for r in rows] == [
        ("a++;", 4, 5, True),
        ("c++;", None, 2, True),
        ("b++;", 3, 4, False),
        ("a++;", 2, 3, False),
    ]


def test_lines_without_text_are_counted_from_their_function(client):
    for path, first in (("a.hot", 10), ("b.hot", 11)):
        counts = {Frame("f", line=first + 1): 300, Frame("f", line=first + 2): 900}
        write(path, counts, sql=f"UPDATE functions SET line = {first}")
    rows = compare(client, "--by=line")["rows"]
    assert [(r["before_line"], r["line"], r["change_pct"]) for r in rows] == [
        (12, 13, 0),
        (11, 12, 0),
    ]


@pytest.mark.parametrize(
    "after, limit, culprit",
    [
        ({"x": 5000, "y": 7000}, "10", "the total"),
        ({"x": 5000, "y": 7000}, "25%", None),
        ({"x": 3000, "y": 7000}, "10", "y"),
        ({"x": 500, "y": 7000}, "10", None),
        ({"x": 5000, "renamed": 5000}, "10", None),
        ({"x": 5050, "y": 5080}, "0", None),
    ],
)
def test_fail_above_is_a_gate(client, after, limit, culprit):
    write("a.hot", {"x": 5000, "y": 5000})
    write("b.hot", after)
    result = client.run("diff", "a.hot", "b.hot", "--fail-above", limit, status=int(bool(culprit)))
    assert "total: 10.0 s before" in result.stdout
    assert result.stderr.startswith(f"hotline: {culprit} grew") if culprit else not result.stderr


def test_an_empty_recording_does_not_pass_the_gate(client):
    write("a.hot", {"x": 5000})
    write("b.hot", {})
    assert changes(compare(client)) == {"x": -5}
    assert "no samples" in client.run("diff", "a.hot", "b.hot", "--fail-above=5", status=1).stderr


def test_it_writes_files_but_never_over_a_session(client, folder):
    write("a.hot", {"x": 100})
    write("b.hot", {"x": 300})
    client.run("diff", "a.hot", "b.hot", "-o", "change.svg")
    assert "main" in "".join(ElementTree.parse("change.svg").getroot().itertext())
    client.run("diff", "a.hot", "b.hot", "-o", "change.csv")
    assert (folder / "change.csv").read_text().startswith("before_s,")

    client.run("diff", "a.hot", "b.hot", "--format=flamegraph", "-o", "b.hot", status=1)
    assert changes(compare(client)) == {"x": 0.2}


@pytest.mark.parametrize(
    "option", ["--by=thread", "--format=xml", "--fail-above=-1", "--fail-above=nan", "-n-1"]
)
def test_wrong_usage_is_refused(client, option):
    assert client.run("diff", "a.hot", "b.hot", option, status=2).stderr.startswith("hotline: ")


@pytest.mark.once
def test_real_runs_differ_only_where_the_program_does(hotline, folder):
    source = folder / "phases.c"
    shutil.copy(PROGRAMS / "diff/phases.c", source)
    program = compile_program(source)
    for name in ("one", "two"):
        hotline.run("record", "--name", name, "--", program)

    source.write_text("\n" * 7 + "#define SECOND_MS 1000\n" + source.read_text())
    hotline.run("record", "--name", "slow", "--", compile_program(source, output="rebuilt"))

    # The interrupts that other processes cause are a true difference between two runs.
    own = ("--ignore", r"^\[kernel\]$", "--match", "module")
    for by in ("function", "line"):
        noise = changes(hotline.json("diff", "one", "two", "--by", by, *own))
        assert_sampled(not noise, noise)
        document = hotline.json("diff", "one", "slow", "--by", by, *own)
        grown = changes(document)
        assert_sampled(grown.keys() == {"second"}, grown)

        # The errors of 0.4 s and of 1 s add up.
        assert_within(grown["second"], 0.6, seconds_tolerance(1.4) + hotline.stolen_s())
    assert document["rows"][0]["after_line"] == document["rows"][0]["before_line"] + 8
    hotline.run("diff", "one", "slow", "--fail-above=20", status=1)

    gate = hotline.run("diff", "one", "two", "--fail-above=5", *own, status=None)
    assert gate.returncode == 0 or (gate.returncode == 1 and " grew " in gate.stderr)
    assert_sampled(gate.returncode == 0, gate.stderr)
