"""The flame graph, as it is used in a browser."""

import pytest
from selenium.webdriver.common.keys import Keys

from support.browser import Browser
from support.made_up import MadeUpSession
from support.programs import wait_for

pytestmark = pytest.mark.once

MARKUP = "<img src=x onerror=alert(1)>operator[]"
LONG = "a_function_with_a_name_that_is_too_long_for_its_box"

# The label and the share of the width of each box that is drawn.
SHOWN = """
const all = document.querySelector("#boxes rect").getBoundingClientRect().width;
return Array.from(document.querySelectorAll("#boxes g"))
  .map((g) => [g.lastChild.textContent, g.children[1].getBoundingClientRect().width / all])
  .filter(([, width]) => width > 0)
  .map(([label, width]) => [label, Math.round(100 * width)]);
"""


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def page(client, chromium):
    with MadeUpSession("made.db") as session:
        session.add(["main", "parse", "parse", "read"], 4000)
        session.add(["main", "parse", MARKUP], 1000)
        session.add(["main", "draw", "read"], 2000)
        session.add(["main", "draw", LONG], 1000)
        session.add(["main", *["deep"] * 100], 1999)
        session.add(["main", "draw", LONG, "speck"], 1)
    client.run("export", "-s", "./made.db", "-o", "flame.svg")
    chromium.resize(1280, 800)
    chromium.open("flame.svg")
    yield chromium
    assert not chromium.problems()


def box(page, name):
    script = """return Array.from(document.querySelectorAll("#boxes title"))
        .find((title) => title.textContent.split("\\n")[0] === arguments[0]).nextSibling"""
    return page.run(script, name)


def shown(page):
    return dict(page.run(SHOWN))


def test_a_click_zooms_and_the_way_back_is_the_same(page):
    whole = shown(page)
    assert whole["draw"] == 30 and LONG not in whole and not page.find("#reset").is_displayed()
    assert any(label.endswith("…") and LONG.startswith(label[:-1]) for label in whole)

    box(page, "draw").click()
    assert shown(page) == {"all": 100, "main": 100, "draw": 100, "read": 67, LONG: 33, "": 0}
    page.find("#reset").click()
    assert shown(page) == whole

    box(page, MARKUP).click()
    assert shown(page) == {"all": 100, "main": 100, "parse": 100, MARKUP: 100}
    box(page, "parse").click()
    assert shown(page)["read"] == 80
    page.press(Keys.ESCAPE)
    assert shown(page) == whole


@pytest.mark.parametrize(
    "text, boxes, message",
    [
        ("read", 2, "Matched 60.0%"),
        ("^(parse|read)$", 4, "Matched 70.0%"),
        ("operator[", 1, "Matched 10.0%"),
        ("operator[]", 1, "Matched 10.0%"),
        ("Read", 0, "No match"),
    ],
)
def test_search_counts_each_stack_once(page, text, boxes, message):
    page.press("/", text)
    assert (len(page.find_all(".match")), page.find("#matched").text) == (boxes, message)

    page.press(Keys.ESCAPE)
    assert (page.find_all(".match"), page.find("#matched").text) == ([], "")


def test_search_says_when_boxes_were_left_out(client, page):
    with MadeUpSession("wide.db") as session:
        session.add(["main", "work"], 100_000)
        session.add(["main", "speck", "work"], 1)
    client.run("export", "-s", "./wide.db", "-o", "flame.svg")
    page.open("flame.svg")

    page.press("/", "work")
    assert page.find("#matched").text.startswith("Matched at least ")


def test_pointing_at_a_box_gives_its_name_and_cost(page):
    page.actions().move_to_element(box(page, MARKUP)).perform()
    parts = page.find("#status").get_property("textContent").split("  ·  ")
    assert parts == [MARKUP, "1.00 s, 10.0%, 1,000 samples", "self: 10.0%", "in program"]


def test_the_picture_fits_the_window_and_the_search_stays_in_view(page):
    page.resize(700, 500)
    page.run("scrollTo(0, 1000)")
    script = """const [field, root] = ["#search", "#boxes rect"]
        .map((selector) => document.querySelector(selector).getBoundingClientRect());
        return field.top >= 0 && root.top < 0 && root.right > 600 && root.right <= 700"""
    wait_for(lambda: page.run(script))
