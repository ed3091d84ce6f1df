"""Each guide is followed from its top to its end, in one shell and in a copy of examples/.

Every line that starts with `$` is run. So is each later command in the text that reads a session
and has nothing to fill in. A command must succeed, unless the guide goes on to show its `echo $?`.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from support.manual import CODE, PAGES, text_of
from support.programs import ROOT, WORKLOADS
from support.sampled import assert_sampled

pytestmark = [pytest.mark.cli, pytest.mark.slow, pytest.mark.once]

README = ROOT / "README.md"
GUIDES = [page for page in PAGES if page.parent.name == "guides" and "\n    $ " in text_of(page)]
READER = re.compile(r"hotline (report|tree|annotate|explain|export|memory|diff|rm) [^A-Z]+")
STATUS_AFTER_OUTPUT = re.compile(r"\n(?:\n|    [^$\n].*\n)*    \$ echo \$\?\n    (\d+)")

PRELUDE = """
sudo() { env "$@"; }
expect() { [ $? = "$1" ] || { echo "wrong exit status: $2"; exit 1; }; }
"""


def steps(page):
    """Each command, with the exit status that it must have."""
    text = text_of(page)
    for found in CODE.finditer(text, text.index("    $ ")):
        line, span = found["line"] or "", found["span"] or ""
        if line.startswith("$ ") and line != "$ echo $?":
            shown = STATUS_AFTER_OUTPUT.match(text, found.end())
            yield line[2:], shown[1] if shown else 0
        elif page != README and READER.fullmatch(span):
            yield span, 0


def follow(page, env):
    """Returns all that was printed."""
    script = "".join(f"{run}\nexpect {status} {shlex.quote(run)}\n" for run, status in steps(page))
    with open("printed", "w") as printed:
        shell = subprocess.Popen(
            ["bash", "-c", PRELUDE + script],
            cwd="." if page == README else "examples",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            start_new_session=True,
        )
    try:
        assert shell.wait(300) == 0, Path("printed").read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return Path("printed").read_text()


def first_place_shown(page):
    """The line of an example that the guide is about, or else just its file."""
    names = "|".join(re.escape(path.name) for path in Path("examples").iterdir())
    output = "\n".join(re.findall(r"(?m)^    (?!\$ ).*", text_of(page)))
    return (re.search(rf"({names}):\d+", output) or re.search(names, output))[0]


@pytest.mark.parametrize("page", [README, *GUIDES], ids=lambda page: page.stem)
def test_a_guide_leads_to_the_line_that_it_shows(hotline, page):
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copytree(WORKLOADS / "ray", "examples", dirs_exist_ok=True)
    place = first_place_shown(page)

    printed = follow(page, {**hotline.env, "PATH": f"{hotline.build}:/usr/bin:/bin"})
    assert_sampled(place in printed, f"{place} is not in:\n{printed}")
