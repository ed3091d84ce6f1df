"""R's frames, against Rprof."""

import re
from collections import Counter
from pathlib import Path

import pytest

from support.interpreters import RS, SCRIPTS, installed, percent_among, script_stacks
from support.programs import WORKLOADS
from support.sampled import assert_above, assert_below, assert_sampled, assert_within

pytestmark = pytest.mark.interpreters


def with_lines(path):
    return ["-e", f"source('{path}', keep.source = TRUE)"]


def read_rprof(path):
    """Samples by stack, from the root. A step is a name and a line, which Rprof puts before it."""
    stacks = Counter()
    for sample in Path(path).read_text().split("\n")[1:]:
        steps = re.findall(r'(?:\d+#(\d+) )?"(.*?)"(?= |$)', sample)
        if steps and not sample.startswith("#"):
            stacks[tuple((name, int(line) if line else None) for line, name in steps[::-1])] += 1
    return stacks


@pytest.mark.parametrize("r", RS)
@pytest.mark.parametrize("unwind", ["auto", "copy"])
def test_names_and_lines_agree_with_rprof(hotline, r, unwind):
    command = [*installed(r), *with_lines(SCRIPTS / "shapes.R")]
    env = {"ROUNDS": "8e6", "ORACLE": "oracle"}
    hotline.run("record", "--unwind", unwind, "-o", "s.hot", "--", *command, env=env)

    ours = script_stacks("s.hot", "work", lambda step: (step.function, step.line))
    theirs = Counter()
    for stack, count in read_rprof("oracle").items():
        names = [name for name, _ in stack]
        if "work" in names:
            theirs[stack[names.index("work") :]] += count
    assert len(theirs) >= 7
    listing = hotline.run("annotate", "-s", "s.hot", "shapes.R").stdout
    assert listing.count("lazy(burn())") == 1
    assert not any("source references" in note for note in hotline.session("s.hot")["notes"])

    assert_above(percent_among(ours, theirs), 99)
    assert_above(percent_among(theirs, ours), 97)


@pytest.mark.parametrize("r", RS)
def test_builtins_the_collector_and_forked_workers_are_named(hotline, r):
    hotline.run("record", "-o", "s.hot", "--", *installed(r), SCRIPTS / "builtins.R")

    def stacks(below):
        return set(script_stacks("s.hot", below, lambda step: f"{step.module}:{step.function}"))

    assert ("builtins.R:collect", "base:gc", "R:<GC>") in stacks("collect")
    assert stacks("summarise") >= {("builtins.R:summarise", f"base:{f}") for f in ("sum", "max")}
    assert ("builtins.R:<top level>",) in stacks("<top level>")
    assert any("keep.source = TRUE" in note for note in hotline.session("s.hot")["notes"])

    workers = hotline.rows("-s", "s.hot", "--by", "process,function", "--focus", "^summarise$")
    assert len({row["pid"] for row in workers if row["function"] == "summarise"}) == 2
    session = hotline.session("s.hot")
    assert_below(session["scripts_missed"], 0.02 * session["samples"])


def test_a_script_may_have_spaces_in_its_name_or_be_named_from_home(hotline, folder):
    Path("my job.R").write_text("f <- function() for (i in 1:5e6) i  # slow\nf()\n")
    Path("it's mine").write_text(Path("my job.R").read_text())

    for command, module in (
        (["Rscript", "my job.R"], "my job.R"),
        (["Rscript", "it's mine"], "it's mine"),
        (["R", "-f", "it's mine"], "it's mine"),
        (["R", "-f", "my job.R"], "my job.R"),
        (["Rscript", "-e", "source('my job.R')", "--file=data.csv"], "[R script]"),
    ):
        hotline.run("record", *command)
        assert {row["module"] for row in hotline.rows("--mine") if row["function"] == "f"} == {
            module
        }

    hotline.run("record", "Rscript", *with_lines("~/my job.R"), env={"HOME": str(folder)})
    assert "# slow" in hotline.run("annotate", "f").stdout


@pytest.mark.parametrize("r", RS)
def test_a_function_whose_arguments_were_edited_keeps_its_lines(hotline, r):
    """`formals<-` drops the function's srcref, and leaves those of its body."""
    Path("edited.R").write_text(
        "f <- function(n) {\n"
        "    for (i in 1:n) sqrt(i)\n"
        "}\n"
        "formals(f)$n <- 1e7\n"
        "stopifnot(is.null(attr(f, 'srcref')))\n"
        "f <- compiler::cmpfun(f)\n"
        "f()\n"
    )
    hotline.run("record", "-o", "s.hot", "--", *installed(r), *with_lines("edited.R"))

    lines = script_stacks("s.hot", "f", lambda step: step.line)
    assert_above(100 * sum(n for stack, n in lines.items() if stack[0] == 2) / lines.total(), 90)


@pytest.mark.once
def test_a_real_job_has_rprofs_totals(hotline):
    job = f"job <- function() source('{WORKLOADS / 'rboot/bootstrap.R'}')"
    script = f"{job}; Rprof('oracle', 0.004); job(); Rprof(NULL)"
    hotline.run("record", "-o", "s.hot", "Rscript", "-e", script)

    def totals(stacks):
        percents = Counter()
        for stack, count in stacks.items():
            percents.update(dict.fromkeys(stack, 100 * count / stacks.total()))
        return percents

    ours = totals(script_stacks("s.hot", "job"))
    theirs = totals(Counter({tuple(n for n, _ in s): c for s, c in read_rprof("oracle").items()}))
    rows = {row["function"]: row for row in hotline.rows("-s", "s.hot")}
    assert (rows["nls"]["module"], rows["nls"]["language"]) == ("stats", "r")
    assert rows["boot::boot"]["module"] == "boot"

    assert_sampled(len(theirs) > 100, theirs)
    for name, percent in theirs.most_common(10):
        assert_within(ours[name], percent, 3)
    assert_above(hotline.session("s.hot")["named_pct"], 95)
