"""The Markdown of the manual, for the tests that check it."""

import re

from .programs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

# A line of an indented block, or a span in backquotes.
CODE = re.compile(r"(?m)^    (?P<line>.*)|(?<!`)`(?P<span>[^`]+)`(?!`)")


def text_of(page):
    """Without its fenced blocks, which hold source code."""
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def name_of(page):
    return str(page.relative_to(ROOT))
