"""What the manual points to exists: pages, headings, options and messages."""

import re
import subprocess
from functools import cache

import pytest

from support.manual import CODE, PAGES, name_of, text_of
from support.programs import ROOT
from support.sources import files

pytestmark = pytest.mark.lint


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!\w+:)([^)]+)\)", CODE.sub("", text_of(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", text_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    def resolves(path, anchor):
        return path.exists() and (not anchor or anchor in anchors(path))

    found = [(name_of(page), link) for page in PAGES for link in links(page)]
    assert len(found) > 100
    assert [(page, link) for page, link in found if not resolves(*link)] == []


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {path for path, _ in links(readme)} == {readme}


def test_every_page_that_the_source_names_exists():
    sources = files("*.[ch]", "*.py", "*.js", "*.sh", "*.sql", "*.scd", "systemd/*", "scripts/*")
    texts = ((ROOT / path).read_text(errors="replace") for path in sources)
    named = {page for text in texts for page in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_every_message_of_the_troubleshooting_guide_is_in_the_source():
    code = "".join((ROOT / path).read_text() for path in files("*.[ch]", outside=("tests/",)))
    code = re.sub(r'"\s*\n\s*"', "", code)  # A long string is written in pieces.

    cells = re.findall(r"(?m)^\| (`.*?`) \|", text_of(ROOT / "docs/guides/troubleshooting.md"))
    messages = re.findall(r"`(.*?)`", "".join(cells))
    patterns = (".{1,30}".join(map(re.escape, message.split("…"))) for message in messages)
    assert len(messages) > 30
    assert [pattern for pattern in patterns if not re.search(pattern, code)] == []


@pytest.mark.once
def test_every_command_that_is_shown_has_the_options_that_it_is_given(build):
    @cache
    def options_of(command):
        shown = subprocess.run([build / "hotline", command, "--help"], capture_output=True)
        return re.findall(r"(?<!\w)--?[\w-]+", shown.stdout.decode())

    given = set()
    for page in PAGES:
        for line, span in CODE.findall(text_of(page)):
            # What follows `--`, a wide gap or a sign of the shell's is not hotline's.
            code = re.split(r" -- |  | \| |\$\(|&&", line or span)[0]
            if found := re.match(r"(?:\$ )?(?:sudo )?(?:\w+=\S+ )*hotline ([a-z]+)(.*)", code):
                options = re.findall(r"[ \[](--?[a-zA-Z][\w-]*)", found[2])
                given |= {(name_of(page), found[1], option) for option in options}

    assert len(given) > 100
    assert [entry for entry in given if entry[2] not in options_of(entry[1])] == []
