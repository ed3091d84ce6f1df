"""Text and pictures shorten long names, keep them apart, and take them back as a FUNCTION."""

import random
import re
from xml.etree import ElementTree

import pytest

from support.made_up import Frame, MadeUpSession

pytestmark = pytest.mark.views

STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
LONG = "geometry::mesh<geometry::cell<double, 3>, geometry::storage::contiguous_blocks>"
SHORT = {
    "grid<double>::refine": "grid<double>::refine",
    f"std::vector<{STRING}, std::allocator<{STRING} > >::push_back": (
        "std::vector<std::string>::push_back"
    ),
    f"solver<{LONG}, true>::step<int>": "solver<geometry::mesh<…>, true>::step<int>",
    f"operator<< <{LONG}>": "operator<< <geometry::mesh<…>>",
    f"less<{LONG}>::operator>": "less<geometry::mesh<…>>::operator>",
    f"<app::Tree<{LONG}> as core::ops::Drop>::drop": (
        "<app::Tree<geometry::mesh<…>> as core::ops::Drop>::drop"
    ),
    "slices.Sort[go.shape.struct { NameAndStreetAndTownAndCountry string }]": "slices.Sort[…]",
    "void shop.Cart.add(java.lang.String, java.util.List, java.util.Map)": "void shop.Cart.add(…)",
    "cut_short<" + "a_long_argument," * 9: "cut_short<…",
}


def write(names):
    with MadeUpSession("s.hot") as made:
        for count, name in enumerate(reversed(names), 10):
            made.add([Frame(name, file=None)], count)


def printed(client, view, columns=""):
    """The function of each row, hottest first."""
    text = client.run(*view.split(), "-s", "s.hot", env={"COLUMNS": str(columns)}).stdout
    titles, *rows = text.split("\n\n", 1)[1].splitlines()
    start = re.search("function|callers", titles).start()
    return [re.split("  ", row[start:])[0] for row in rows if re.match(r"[][\d. ]+% ", row)]


def test_arguments_go_first_and_only_from_text(client):
    write(list(SHORT))

    for view in ("report", "tree"):
        assert printed(client, view) == list(SHORT.values())
        assert printed(client, f"{view} --full-names", 80) == list(SHORT)
    assert [row["function"] for row in client.rows("-s", "s.hot")] == list(SHORT)
    assert set(client.stacks("-s", "s.hot")) == {("program", name) for name in SHORT}

    diff = client.run("diff", "s.hot", "s.hot", "--all").stdout
    assert all(name in diff for name in SHORT.values())


def test_names_that_would_be_the_same_keep_what_differs_or_get_a_hash(client):
    first, second = (
        f"fill<geometry::storage::contiguous_blocks<{n}>, geometry::cell<double>>"
        for n in (1111, 2222)
    )
    write(
        [
            first,
            second,
            f"sort<{LONG}, {LONG}, less<less<1>>>",
            f"sort<{LONG}, {LONG}, less<less<2>>>",
        ]
    )

    shown = printed(client, "report")
    assert shown[:2] == [first, second] and shown[2] != shown[3]
    assert all(re.fullmatch(r"sort<.*…>+ #[0-9a-f]{4}", name) for name in shown[2:])


def random_name(dice, depth=0):
    def part():
        word = dice.choice(["std", "vector", "detail", "an_iterator_adaptor", "Matrix"])
        if depth > 2 or dice.random() < 0.5:
            return word
        return f"{word}<{', '.join(random_name(dice, depth + 1) for _ in range(2))} >"

    return "::".join(part() for _ in range(dice.randint(1, 2)))


@pytest.mark.parametrize("columns", ["", 80])
def test_any_name_that_is_printed_is_distinct_ends_as_it_should_and_finds_its_row(client, columns):
    dice = random.Random(1)
    lasts = ["run", "operator<", "~Matrix"]
    names = sorted({f"{random_name(dice)}::{dice.choice(lasts)}" for _ in range(25)})
    write(names)

    for view, command in (("report", "tree"), ("tree", "graph"), ("graph -n 0", "annotate")):
        shown = printed(client, view, columns)
        assert len(set(shown)) == len(names) and any("…" in text for text in shown)
        for name, text in zip(names, shown):
            assert name.rsplit("::")[-1] in text
            rows = client.json(command, text, "-s", "s.hot")["rows"]
            assert {row["function"] for row in rows} == {name}, text


def test_pictures_keep_the_last_part_and_have_the_whole_name_as_a_tooltip(client):
    wide, narrow = f"solver<{LONG}>::step", f"a_namespace::of_some_length::mesh<{LONG}>::refine"
    with MadeUpSession("s.hot") as made:
        made.add([wide], 90)
        made.add([narrow], 10)

    def labels(*options):
        text = client.run("export", "--format=flamegraph", "-s", "s.hot", *options).stdout
        boxes = ElementTree.fromstring(text).findall(".//{*}g")
        return {box[0].text.split("\n")[0]: box[2].text for box in boxes}

    assert labels()[wide] == "solver<geometry::mesh<…>>::step"
    assert labels()[narrow].endswith("refine") and labels("--full-names")[wide] == wide
    dot = client.run("export", "--format=dot", "-s", "s.hot").stdout
    assert "solver&lt;geometry::mesh&lt;…&gt;&gt;::step\\n" in dot and "::refine\\n" in dot


def test_code_without_a_symbol_keeps_the_start_of_its_file_and_its_offset(client):
    write(["_multiarray_umath.cpython-311-x86_64-linux-gnu.so+0x2a6060"])

    (shown,) = printed(client, "report", 70)
    assert re.fullmatch(r"_multiarray.*….*\+0x2a6060", shown)
