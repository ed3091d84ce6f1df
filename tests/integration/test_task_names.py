"""Each sample has the names that its thread and its process had as it was taken."""

from collections import Counter

import pytest

from support.programs import compile_program
from support.sampled import assert_below, assert_seconds

pytestmark = pytest.mark.recording


def seconds_by(hotline, key, *arguments):
    seconds = Counter()
    for row in hotline.rows(*arguments):
        seconds[row[key]] += row["self_s"] or 0
    return seconds


def assert_jobs(hotline, seconds, longer="parse", shorter="render"):
    assert_seconds(seconds[longer], 0.4, hotline.stolen_s())
    assert_seconds(seconds[shorter], 0.2, hotline.stolen_s())


def test_a_thread_has_a_row_for_each_name_under_which_it_ran(hotline):
    hotline.run("record", compile_program("names/renaming.c"), "threads")

    assert {row["thread"] for row in hotline.rows("--by", "thread", "--thread", "parse")} == {
        "parse"
    }
    seconds = seconds_by(hotline, "thread", "--by", "thread")
    assert_jobs(hotline, seconds)
    assert_below(seconds["done"], 0.01)


def test_a_renamed_thread_is_one_thread_whose_waits_have_the_name_of_their_time(hotline):
    hotline.run("record", "--threads", compile_program("names/renaming.c"), "threads")

    names = [row["name"] for row in hotline.json("threads")["threads"]]
    assert sorted(names) == ["parse", "renaming"]
    assert seconds_by(hotline, "thread", "--by", "thread", "--measure", "wait")["asleep"] > 0.29
    assert_jobs(hotline, seconds_by(hotline, "thread", "--by", "thread"))


def test_a_forked_child_goes_by_the_name_that_it_had_at_each_sample(hotline):
    hotline.run("record", compile_program("names/renaming.c"), "child")

    assert hotline.session()["processes"] == 2
    assert_jobs(hotline, seconds_by(hotline, "process", "--by", "process"))


@pytest.mark.parametrize("unwind", ["auto", pytest.param("fp", marks=pytest.mark.once)])
def test_workers_have_their_own_titles_and_not_their_masters(hotline, unwind):
    program = compile_program("names/renaming.c")
    hotline.run("record", "--unwind", unwind, program, "room-for-a-title")

    rows = hotline.rows("--by", "process")
    assert hotline.session()["command"] == f"{program} room-for-a-title"
    assert hotline.session()["processes"] == 3
    assert "server: idle worker" in {row["arguments"] for row in rows}
    assert len([row for row in rows if row["arguments"] == "server: master"]) == 1

    seconds = seconds_by(hotline, "arguments", "--by", "process")
    hotline.run("save", "-o", "cut.hotline")
    saved = seconds_by(hotline, "arguments", "--by", "process", "-s", "cut.hotline")
    assert +saved == pytest.approx(+seconds)
    assert_jobs(hotline, seconds, "server: SELECT", "server: UPDATE")
