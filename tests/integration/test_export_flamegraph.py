"""The flame graph, as it is used in a browser, and of two sessions."""

import pytest
from selenium.webdriver.common.keys import Keys

from support.exports import flame_boxes
from support.made_up import Frame, MadeUpSession
from support.programs import wait_for

pytestmark = pytest.mark.exports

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


@pytest.fixture
def page(client, browser):
    with MadeUpSession("made.db") as session:
        session.add(["main", "parse", "parse", "read"], 4000)
        session.add(["main", "parse", MARKUP], 1000)
        session.add(["main", "draw", "read"], 2000)
        session.add(["main", "draw", LONG], 1000)
        session.add(["main", *["deep"] * 100], 1999)
        session.add(["main", "draw", LONG, "speck"], 1)
    client.run("export", "-s", "./made.db", "-o", "flame.svg")
    browser.resize(1280, 800)
    browser.open("flame.svg")
    yield browser
    assert not browser.problems()


def box(page, name):
    script = """return Array.from(document.querySelectorAll("#boxes title"))
        .find((title) => title.textContent.split("\\n")[0] === arguments[0]).nextSibling"""
    return page.run(script, name)


def shown(page):
    return dict(page.run(SHOWN))


@pytest.mark.once
def test_a_click_zooms_and_the_way_back_is_the_same(page):
    whole = shown(page)
    assert whole["draw"] == 30 and LONG not in whole and not page.find("#reset").is_displayed()
    assert any(label.endswith("…") and LONG.startswith(label[:-1]) for label in whole)

    box(page, "draw").click()
    assert shown(page) == {"all": 100, "main": 100, "draw": 100, "read": 67, LONG: 33}
    page.find("#reset").click()
    assert shown(page) == whole

    box(page, MARKUP).click()
    assert shown(page) == {"all": 100, "main": 100, "parse": 100, MARKUP: 100}
    box(page, "parse").click()
    assert shown(page)["read"] == 80
    page.press(Keys.ESCAPE)
    assert shown(page) == whole


@pytest.mark.once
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


@pytest.mark.once
def test_search_says_when_boxes_were_left_out(client, page):
    with MadeUpSession("wide.db") as session:
        session.add(["main", "work"], 100_000)
        session.add(["main", "speck", "work"], 1)
    client.run("export", "-s", "./wide.db", "-o", "flame.svg")
    page.open("flame.svg")

    page.press("/", "work")
    assert page.find("#matched").text.startswith("Matched at least ")


@pytest.mark.once
def test_pointing_at_a_box_gives_its_name_and_cost(page):
    page.actions().move_to_element(box(page, MARKUP)).perform()
    parts = page.find("#status").get_property("textContent").split("  ·  ")
    assert parts == [MARKUP, "1.00 s, 10.0%, 1,000 samples", "self: 10.0%", "in program"]


@pytest.mark.once
def test_the_picture_fits_the_window_and_the_search_stays_in_view(page):
    page.resize(700, 500)
    page.run("scrollTo(0, 1000)")
    script = """const [field, root] = ["#search", "#boxes rect"]
        .map((selector) => document.querySelector(selector).getBoundingClientRect());
        return field.top >= 0 && root.top < 0 && root.right > 600 && root.right <= 700"""
    wait_for(lambda: page.run(script))


def draw_difference(client, before, after, *options):
    """The sessions share no module, and no id."""
    for name, costs in (("before", before), ("after", dict(reversed(after.items())))):
        with MadeUpSession(f"{name}.db") as session:
            for function, samples in costs.items():
                session.add([Frame("main", name), Frame(function, name)], samples)
    client.run("diff", "./before.db", "./after.db", "-o", "flame.svg", *options)
    return {stack[-1]: box for stack, box in flame_boxes("flame.svg").items() if stack}


def tint(box):
    red, _, blue = bytes.fromhex(box.fill[1:])
    return "red" if red > blue + 10 else "blue" if blue > red + 10 else "grey"


BEFORE = dict(same=1000, slower=1000, faster=2000, gone=500, rare=1)
AFTER = dict(same=1030, slower=3000, faster=1000, new=466, rare=3)


def test_a_differential_graph_colours_what_changed_beyond_noise(client):
    boxes = draw_difference(client, BEFORE, AFTER)

    tints = dict(same="grey", rare="grey", slower="red", new="red", faster="blue", gone="blue")
    assert {name: tint(boxes[name]) for name in tints} == tints
    assert (boxes["slower"].width, boxes["gone"].width) == pytest.approx((40, 5))
    assert boxes["slower"].details[:3] == [
        "before: 1.00 s, 22.2%, 1,000 samples",
        "after: 3.00 s, 54.6%, 3,000 samples",
        "+200.0%",
    ]
    assert boxes["gone"].details[1] == "after: no samples"


@pytest.mark.parametrize("options, expected", [((), "red"), (("--normalize",), "grey")])
def test_a_longer_run_differs_in_cost_and_not_in_shares(client, options, expected):
    boxes = draw_difference(client, dict(a=1000, b=3000), dict(a=5000, b=15000), *options)
    assert [tint(box) for box in boxes.values()] == [expected] * 3


def test_a_cost_too_small_to_keep_is_not_given_as_none(client):
    boxes = draw_difference(client, dict(a=100_000, b=2), dict(a=100_000, b=5000))
    assert boxes["b"].details[0] == "before: under 0.01%" and tint(boxes["b"]) == "red"


@pytest.mark.parametrize("options", [(), ("--normalize",)])
def test_everything_is_new_after_an_empty_session(client, options):
    assert draw_difference(client, {}, dict(a=100), *options)["a"].width == 100


@pytest.mark.once
def test_search_in_a_differential_graph_gives_both_shares(client, page):
    draw_difference(client, BEFORE, AFTER)
    page.open("flame.svg")

    page.press("/", "slower")
    assert page.find("#matched").text == "Matched 22.2% before, 54.6% after"
