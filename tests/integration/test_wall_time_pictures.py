"""The threads' timeline, as a trace for Perfetto and in the web page."""

import json
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import pytest
from pytest import approx
from selenium.webdriver.common.keys import Keys

from support.made_up import MadeUpSession
from support.page import Page
from support.programs import wait_for
from support.schedules import write_hand_over, write_ping_pong

pytestmark = pytest.mark.threads

PATH = 2**22
ODD_NAME = 'a"\\</script>\x1b'


def trace(client, *filters):
    """The events by phase, and the slices by TID. Those of one track must have no gap."""
    client.run("export", "-s", "s.hot", "-o", "s.trace.json", *filters)
    events, tracks = defaultdict(list), defaultdict(list)
    for event in json.loads(Path("s.trace.json").read_text(), parse_float=Decimal)["traceEvents"]:
        events[event["ph"]].append(event)
    for event in events["X"]:
        track = tracks[event["tid"]]
        assert not track or track[-1]["ts"] + track[-1]["dur"] + Decimal("0.001") == event["ts"]
        track.append(event)
    return events, tracks


def outline(track):
    return [(event["name"], round(float(event["dur"]) / 1e6, 3)) for event in track]


def test_a_trace_has_the_states_the_wake_ups_and_the_path(client):
    write_hand_over("s.hot")
    events, tracks = trace(client)

    assert outline(tracks[100]) == [
        ("prepare", 1),
        ("wait: semaphore work_done", 2.5),
        ("runnable", 0.5),
        ("active", 1),
    ]
    wait = tracks[100][1]["args"]
    assert (wait["stack"], wait["waker"]) == ("sem_wait < main", "worker")
    assert wait["line"].endswith(":7") and wait["waker_line"].endswith(":22")
    assert outline(tracks[PATH]) == [
        ("main: prepare", 1),
        ("worker: runnable", 0.5),
        ("worker: solve", 2),
        ("main: runnable", 0.5),
        ("main: active", 1),
    ]

    starts = {event["id"]: event for event in events["s"]}
    arrows = {
        tuple((end["tid"], round(float(end["ts"]) / 1e6, 3)) for end in (starts[last["id"]], last))
        for last in events["f"]
    }
    assert arrows == {((100, 1), (101, 1.5)), ((101, 3.5), (100, 4))}


def test_a_trace_obeys_the_filters_and_keeps_names_as_text(client):
    write_hand_over("s.hot", name=ODD_NAME)
    events, tracks = trace(client, "--thread", "100", "--time", "2s..3.75s")

    assert set(tracks) == {100, PATH} and not events["s"]
    assert outline(tracks[100]) == [
        ('wait: semaphore a"\\</script>\\x1b', 1.5),
        ("runnable", 0.25),
    ]
    assert not any("solve" in event["name"] for event in events["X"])


@pytest.mark.slow
def test_a_trace_of_very_many_switches_is_bounded_and_loses_no_time(client):
    write_ping_pong("s.hot", rounds=100_000)
    events, tracks = trace(client)

    assert len(events["X"]) <= 200_000
    assert any("are mixed" in event["name"] for event in events["i"])
    waited_us = sum(
        event["dur"] if event["cat"] == "wait" else event["args"].get("wait_us", 0)
        for event in tracks[100]
    )
    assert float(waited_us) == approx(400_000, rel=0.001)
    assert len(trace(client, "--time", "10ms..20ms")[0]["s"]) == 2000


def test_a_trace_needs_a_record_of_the_threads(client):
    with MadeUpSession("s.hot") as session:
        session.add(["main"], 1)

    assert "--threads" in client.run("export", "-s", "s.hot", "-o", "s.trace", status=1).stderr
    assert not Path("s.trace").exists()


@pytest.fixture
def export(client, browser):
    def open_page(*filters):
        client.run("export", "-s", "s.hot", "-o", "page.html", *filters)
        return Page(browser, "page.html")

    yield open_page
    assert not browser.problems()


def expect(page, selector, *parts):
    wait_for(lambda: all(part in page.text(selector) for part in parts), timeout=20)


def test_the_keys_follow_a_wait_to_its_waker_and_zoom(export, browser):
    write_hand_over("s.hot", name=ODD_NAME)
    page = export()

    browser.press("w", Keys.RIGHT, Keys.DOWN, Keys.RIGHT)
    assert page.tab == "Thread timeline"
    expect(page, "#lanes-chosen", "</script>\\x1b", "wait 2.50 s", "woken by worker", ":22")
    browser.press("f", Keys.ENTER)
    expect(page, "#lanes-chosen", "solve", "worker (101)", "active 2.00 s")
    expect(page, "#lanes-status", "3.00 s in view")
    browser.press("+")
    expect(page, "#lanes-status", "1.50 s in view")
    browser.press(Keys.ESCAPE)
    expect(page, "#lanes-status", "5.00 s in view")
    assert "20.0%waiting for a CPU" in page.texts("#path-shares li")


@pytest.mark.once
def test_the_timeline_is_painted_in_the_colours_of_the_theme(export, browser):
    write_hand_over("s.hot")
    page = export()
    page.click("#tab-schedule")
    is_painted = """
        const canvas = document.querySelector("#lanes canvas");
        const pen = document.createElement("canvas").getContext("2d");
        if (canvas.width) pen.drawImage(canvas, -Math.round(canvas.width * 0.6), -36);
        const [r, g, b] = pen.getImageData(0, 0, 1, 1).data;
        const hex = ((1 << 24) | (r << 16) | (g << 8) | b).toString(16).slice(1);
        return getComputedStyle(canvas).getPropertyValue("--active").includes(hex) && hex;
    """

    first = wait_for(lambda: browser.run(is_painted), timeout=20)
    page.click("#theme")
    assert wait_for(lambda: browser.run(is_painted), timeout=20) != first


def test_a_range_of_a_page_of_waiting_time_has_the_reports_numbers(export, client):
    write_hand_over("s.hot")
    page = export("--time-kind", "wait")
    page.drag(0.3, 0.8)
    filters = ("--time-kind", "wait", "--time", page.text("#clear-range"))
    wanted = {row["function"]: row["self_s"] for row in client.rows("-s", "s.hot", *filters)}

    assert {row["function"]: row["self_s"] for row in page.table("functions")} == approx(wanted)
    assert page.text("#timeline-title") == "Threads waiting"


def test_samples_with_exact_times_make_no_false_peak(export):
    write_hand_over("s.hot", duration_ns=10**8)
    page = export("--time", "..100ms")

    assert page.text("#peak") == "peak 1.00 CPUs"


def test_a_page_of_very_many_switches_says_what_it_mixed(export):
    write_ping_pong("s.hot", rounds=100_000)
    page = export()
    page.click("#tab-schedule")

    expect(page, "#lanes-status", "1.00 s in view")
    assert "are mixed" in page.text(".verdicts .notes")
