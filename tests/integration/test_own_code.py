"""The user's own code is told from the libraries', and --mine and the summaries go by that."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.made_up import Frame, MadeUpSession
from support.page import exported_pages
from support.programs import PROGRAMS, compile_program, wait_for
from support.sampled import assert_above

pytestmark = pytest.mark.views

LIBC, HEADER = "/usr/lib/libc.so.6", "/usr/include/c++/12/bits/stl_vector.h"
MAIN = Frame("main", line=3)
COPY = Frame("std::vector<int>::vector", file=HEADER, inlined=True)
MEMCPY = Frame("memcpy", LIBC, "./string/memcpy.c")
SORT = Frame("std::sort<int*>", file=HEADER)


class Session(MadeUpSession):
    """A module that is given by a path has that path."""

    def __exit__(self, *exception):
        for id, name in self.db.execute("SELECT id, name FROM binaries").fetchall():
            if name.startswith("/"):
                row = (name.rsplit("/", 1)[1], name, id)
                self.db.execute("UPDATE binaries SET name = ?, path = ? WHERE id = ?", row)
        super().__exit__(*exception)


@pytest.fixture(name="session")
def session_fixture(folder):
    with Session("s.hot") as made:
        made.add([Frame("_start", file=None), MAIN, COPY, MEMCPY], 60)
        made.add([Frame("main", line=4), SORT], 15)
        made.add([Frame("main", line=4), SORT, Frame("by_size", line=1, inlined=True)], 10)
        made.add([Frame("main", line=4)], 5, truncated=True)
        made.add([Frame("start_thread", LIBC, None), MEMCPY], 10, truncated=True)
        made.source(["bool by_size();", "int main() {", "  auto copy = all;", "  sort(copy);"])
    return "s.hot"


def own_functions(client, *options):
    return {row["function"] for row in client.rows("-s", "s.hot", "--mine", *options)}


def test_other_cost_moves_to_the_nearest_own_caller_in_every_view(client, session):
    mine = ["-s", session, "--mine"]
    expected = {"main": 80, "by_size": 10}

    assert client.shares(*mine) == expected
    assert client.shares(*mine, "--by=line", key="line") == {3: 60, 4: 20, 1: 10}
    assert {row["function"]: row["self_pct"] for row in client.json("graph", *mine)["rows"]} == (
        expected
    )
    assert client.stacks(*mine) == {
        ("program", "main"): 75,
        ("program", "main", "by_size"): 10,
        ("program", "[truncated]", "main"): 5,
    }
    rows = client.json("diff", session, session, "--mine")["rows"]
    assert {row["function"]: row["after_pct"] for row in rows} == expected

    said = "the stacks with code of yours make up 90.0%"
    assert said in client.run("tree", *mine).stdout
    assert said in client.run("export", "-o", "s.pb.gz", *mine).stderr


def test_a_pattern_adjusts_the_choice_both_ways(client, session):
    assert own_functions(client, "--also-mine=stl_vector") == {
        *("main", "by_size", COPY.function, SORT.function)
    }
    assert client.shares("-s", session, "--not-mine=by_size") == {"main": 90}
    assert own_functions(client, "--also-mine=std::", "--not-mine=sort|size") == {
        *("main", COPY.function)
    }


def test_a_library_function_that_is_asked_for_stays_with_its_own_callers(client, session):
    rows = client.json("tree", "-b", "memcpy", "--mine", "-s", session)["rows"]
    assert [(row["function"], row["total_pct"]) for row in rows] == [
        *(("memcpy", 70), ("main", 60), ("[truncated]", 10))
    ]
    rows = client.json("annotate", "stl_vector.h", "--mine", "-s", session)["rows"]
    assert sum(row["self_pct"] for row in rows) == 75

    # An expression fits the user's functions first.
    assert client.json("tree", "ma|mem", "--mine", "-s", session)["rows"][0]["function"] == "main"


# By language: frames that are the user's, and frames that are not. Each is a function, a module and
# a file.
CODE = {
    "c++": (
        [
            ("solve", "/home/ann/app", "/home/ann/solve.cc"),
            ("std::hash<Key>::operator()", "/home/ann/app", "key.h"),
            ("serve", "/usr/local/bin/server", "/usr/src/app/serve.cc"),
            ("plugin_run", "/opt/app/libplugin.so", None),
        ],
        [
            ("std::sort<int*>", "/home/ann/app", "/sw/gcc/13/include/c++/13/bits/stl_algo.h"),
            ("Eigen::internal::gemm", "/home/ann/app", "/home/ann/eigen/Eigen/src/Core/Gemm.h"),
            ("_mm_add_pd", "/home/ann/app", "/usr/lib/gcc/x86_64-linux-gnu/12/include/emmintrin.h"),
            ("deflate", "/home/ann/app", None),
            ("inflate", "/usr/lib/x86_64-linux-gnu/libz.so.1", "/build/zlib/inflate.c"),
            ("dgemm_kernel", "/home/ann/lib/libopenblas.so.0", None),
            ("h5_read", "/home/ann/miniforge3/envs/a/lib/libhdf5.so", None),
        ],
    ),
    "without -g": (
        [("solve", "/a/app", None), ("__pyx_pf_4fast_dot", "/a/fast.so", None)],
        [
            (name, "/a/app", None)
            for name in (
                *("_start", "puts@plt", "std::vector<int>::push_back", "operator new", "malloc"),
                *("__memmove_avx", "core::fmt::write", "<u64 as core::fmt::Display>::fmt"),
            )
        ],
    ),
    "rust": (
        [("<app::Id as core::hash::Hash>::hash", "/a/app", "/a/src/main.rs")],
        [
            ("core::fmt::write", "/a/app", "/rustc/90b35a6/library/core/src/fmt/mod.rs"),
            ("serde::de", "/a/app", "/home/ann/.cargo/registry/src/index/serde-1.0.1/src/de.rs"),
        ],
    ),
    "go": (
        [("main.main", "/a/app", "/a/main.go"), ("shop/cart.Sum", "/a/app", "shop/cart/sum.go")],
        [
            ("runtime.mallocgc", "/a/app", "/home/ann/sdk/go1.22/src/runtime/malloc.go"),
            ("net/http.(*conn).serve", "/a/app", "net/http/server.go"),
            ("example.org/x.Parse", "/a/app", "example.org/x@v1.2.3/parse.go"),
            ("cmpbody", "/a/app", None),
        ],
    ),
    "python": (
        [
            ("refine", "mesh", "/home/ann/mesh/grid.py"),
            ("<cell>", "1.py", "/tmp/ipykernel_7/1.py"),
        ],
        [
            ("append", "numpy", "/home/ann/.venv/lib/python3.12/site-packages/numpy/base.py"),
            ("dumps", "json", "/usr/lib/python3.11/json/__init__.py"),
            ("__init__", "<string>", "<string>"),
            ("_load", "importlib", "<frozen importlib._bootstrap>"),
        ],
    ),
    "r": (
        [("fit", "job.R", None), ("eval", "base", "/home/ann/job.R")],
        [("lm", "stats", None), ("fread", "data.table", "/tmp/Rtmp1/R.INSTALL2/dt/R/fread.R")],
    ),
    "octave": (
        [("burn", "host.m", "/home/ann/host.m")],
        [("median", "octave", "/usr/share/octave/7.3.0/m/median.m"), ("sum", "octave", None)],
    ),
    "jit": (
        [
            ("JS:*parse /app/index.js:3:9", "[jit]", None),
            ("int Main.sum(java.util.List)", "[jit]", None),
        ],
        [
            (name, "[jit]", None)
            for name in (
                *("JS:~read node:fs:1:1", "Builtin:ArrayMap", "JS:*get /app/node_modules/a/a.js:1"),
                *("int java.lang.String.hashCode()", "Interpreter"),
            )
        ],
    ),
}


@pytest.mark.parametrize("language", CODE)
def test_own_code_is_told_from_installed_code(client, language):
    own, installed = CODE[language]
    with Session("s.hot") as made:
        for frame in own + installed:
            if language in ("python", "r", "octave", "jit"):
                made.kinds[frame[1]] = language
            made.add([Frame(*frame)], 1)
        made.add([Frame("schedule", "[kernel]", None)], 1)

    assert own_functions(client) == {frame[0] for frame in own}


def test_the_libraries_beside_an_interpreter_are_installed_wherever_it_is(client):
    python = Frame("PyEval", "/data/env/bin/python3.12", None)
    with Session("s.hot") as made:
        made.interpreters.add(python.module)
        made.add([python, Frame("h5_read", "/data/env/lib/libhdf5.so", None)], 1)
        made.add([python, Frame("step", "/data/work/model.so", None)], 1)

    assert own_functions(client) == {"step"}


def test_where_nothing_is_the_users_a_note_says_what_is_shown(client, folder):
    with Session("s.hot") as made:
        made.add([Frame("deflate", "/usr/bin/gzip", None), MEMCPY], 1)
    with Session("none.hot") as made:
        made.add([MEMCPY], 1)

    assert own_functions(client) == {"deflate"}
    assert "takes programs such as gzip" in client.run("report", "-s", "s.hot", "--mine").stdout
    assert "--also-mine PATTERN" in client.run("report", "-s", "none.hot", "--mine").stdout
    assert client.json("report", "-s", "s.hot")["session"]["notes"] == []


def first_own_line(summary):
    """The share, the place and the rest of the first row under the summary's lead."""
    lead = r"is outside your own code. Your lines, with what they call:\n.*\n"
    share, place, rest = re.search(lead + r" *([\d.]+)% .*? (\S+:\d+) +(.*)", summary).groups()
    return float(share), place, rest


def test_the_summary_of_cxx_names_the_line_that_copies_and_no_row_is_too_wide(hotline):
    summary = hotline.run("record", compile_program("own/copies.cc")).stderr
    share, place, rest = first_own_line(summary)

    # The function itself has next to no samples, and its text is there all the same.
    assert place == "copies.cc:16"
    assert rest.split(None, 1) == ["count_often", "sum += count_rows(table);"]
    (command,) = re.findall(r"(?m)^next: hotline (.*)", summary)
    assert command == "annotate --mine count_often"
    assert re.search(r"█{10} .* 16 .*count_rows", hotline.run(*command.split()).stdout)

    views = ("report -n 0 --cum", "report -n 0 --by line", "tree", "tree -b", "graph", "annotate .")
    texts = [summary, *(hotline.run(*view.split()).stdout for view in views)]
    assert max(len(line) for text in texts for line in text.splitlines()) <= 200
    assert max(len(row["function"]) for row in hotline.rows()) > 400
    assert_above(share, 60)


def build_and_name(language):
    """A command that spends its time in libraries, and the line of its own that leads there."""
    if language == "rust":
        subprocess.run(["rustc", "-O", "-g", PROGRAMS / "own/words.rs"], check=True)
        return ["./words"], "words.rs:5"
    if language == "go":
        subprocess.run(["go", "build", PROGRAMS / "own/words.go"], check=True)
        return ["./words"], "words.go:8"

    code = "import fractions\nsum(map(fractions.Fraction, ['1/3'] * 100_000))"
    return [sys.executable, "-c", code], "<string>:2"


@pytest.mark.once
@pytest.mark.parametrize("language", ["rust", "go", "python"])
def test_the_summary_of_a_real_program_leads_with_its_own_line(hotline, language):
    command, line = build_and_name(language)
    assert first_own_line(hotline.run("record", "--", *command).stderr)[1] == line
    names = [row["function"] for row in hotline.rows("--mine")]
    assert all(re.match("words::|main|<module>", name) for name in names), names


def test_a_program_that_does_its_own_work_has_the_plain_summary_from_stop_too(hotline, processes):
    spin = processes.start(compile_program("recording/spin.c"), 60)
    hotline.run("start", "-p", spin.pid)
    wait_for(lambda: hotline.session()["samples"] > 50)
    summary = hotline.run("stop").stderr

    assert re.search(r"whole stacks(?s:.*)█{10} .* spin ", summary) and "outside" not in summary
    assert "next: hotline report -s 1 --by line" in summary


def test_top_has_a_switch(terminal, session):
    terminal.start("-s", session)
    terminal.expect("program")
    terminal.press("f")
    terminal.expect(r"^> +70.0% .* memcpy ")
    terminal.press("m")
    terminal.expect(r"only your code[\s\S]*^> +80.0% .* main ", absent="memcpy")
    terminal.press("m")
    terminal.expect(r"^> +70.0% .* memcpy ", absent="only your code")


@pytest.fixture(name="open_page")
def open_page_fixture(client, browser, session):
    yield from exported_pages(client, browser, session)


@pytest.mark.once
def test_the_page_leads_with_own_lines_and_has_a_switch(client, open_page):
    def costs(rows):
        return {row["function"]: (row["self_pct"], row["total_pct"]) for row in rows}

    everything, mine = (costs(client.rows("-s", "s.hot", *words)) for words in ([], ["--mine"]))
    page = open_page()
    assert page.text("#own-lines h2").startswith("85.0% is outside your own code")
    assert re.fullmatch(r"60.0% *auto copy = all;program.c:3", page.texts("#own-lines li")[0])
    assert costs(page.table("functions")) == everything

    page.click("#mine")
    page.reload()
    assert costs(page.table("functions")) == mine and "mine=1" in page.address
    assert "The stacks with code of yours make up 90.0%" in page.text("#selected")

    page = open_page("--mine")
    assert costs(page.table("functions")) == mine
    page.click("#mine")
    page.settle()
    assert costs(page.table("functions")) == everything


def test_the_summary_never_suggests_annotating_a_library(hotline):
    """Its debug package gives libc's memcmp lines, which nobody who runs sort can change."""
    Path("lines").write_text("".join(f"{'x' * 60}{n * 7919 % 100003}\n" for n in range(100_000)))
    summary = hotline.run("record", "sort", "-o", "sorted", "lines", env={"LC_ALL": "C"}).stderr

    assert "next: hotline report --cum" in summary and "annotate" not in summary


@pytest.mark.once
def test_the_page_keeps_own_counts_and_blames_no_line_for_counting(client, session, open_page):
    Path(session).unlink()
    with Session("s.hot") as made:
        made.kinds["[hotline]"] = "unknown"
        made.add([MAIN, COPY, MEMCPY], 60)
        counting = Frame("[call counting]", "[hotline]", None)
        made.add([MAIN, counting], 30)
        made.add([Frame("start_thread", LIBC, None), counting], 10)
        source = made.insert("count_sources", kind="patches", name="patches")
        for frame in Frame("rare"), SORT:
            row = dict(source_id=source, frame_id=made.frame((frame,)), calls=7)
            made.insert("function_counts", **row, is_partial=0, omits_inlined=0)

    page = open_page()
    assert page.text("#own-lines h2").startswith("60.0% is outside your own code")
    assert len(page.texts("#own-lines li")) == 1

    page.click("#mine")
    page.settle()
    listed = {row["function"]: row["self_pct"] for row in page.table("functions")}
    assert listed == client.shares("-s", "s.hot", "--mine")
    assert listed == {"main": 60, "[call counting]": 30, "rare": 0}
    assert "matches nothing" not in client.run("report", "-s", session, "--show=rare").stdout
