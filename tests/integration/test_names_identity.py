"""One name is one thing, and one thing has a name: in every language, however it was built."""

import os
import shutil
from pathlib import Path
from subprocess import PIPE

import pytest

from support.interpreters import installed
from support.names import SHARES, line_of, look_up, symbols, tool
from support.programs import PROGRAMS, compile_program
from support.sampled import assert_above

pytestmark = pytest.mark.names

FOLDED = "names/folded.c"
FOLDING = {
    "gcc": ("gcc", "-DLINKAGE=static"),
    "gcc-no-debug": ("gcc", "-DLINKAGE=static", "-g0"),
    "gold": ("gcc", "-ffunction-sections", "-fuse-ld=gold", "-Wl,--icf=all"),
    "lld": ("clang", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all"),
}


def functions_at(client, binary, addresses):
    found = look_up(client, binary, addresses)
    return {location.function for locations in found.values() for location in locations}


def functions_like(client, binary, word):
    """What the code is called whose symbols have the word in them."""
    ranges = [where for symbol, where in symbols(binary).items() if word in symbol]
    return functions_at(client, binary, [address for where in ranges for address in where])


@pytest.mark.parametrize("way", FOLDING)
def test_folded_code_has_the_name_of_each_function_and_of_no_inlined_one(client, way):
    compiler, *flags = FOLDING[way]
    program = compile_program(FOLDED, *flags, compiler=compiler)

    assert symbols(program)["busy"] == symbols(program)["idle"]
    assert functions_like(client, program, "busy") == {"busy | idle"}


def test_an_alias_is_not_taken_for_a_folded_function(client):
    assert functions_like(client, compile_program(FOLDED), "display") - {"printf"} == {"show"}


def test_a_folded_row_says_why_and_is_found_by_each_name(hotline):
    hotline.run("record", compile_program(FOLDED, "-DLINKAGE=static"))

    assert hotline.rows()[0]["function"] == "busy | idle"
    assert any("folded" in note for note in hotline.session()["notes"])
    for name in ("busy", "idle"):
        assert {row["function"] for row in hotline.json("annotate", name)["rows"]} == {
            "busy | idle"
        }


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_inlined_lambdas_are_told_apart(client, compiler):
    program = compile_program("names/lambdas.cc", compiler=compiler)

    lambdas = {name for name in functions_like(client, program, "run") if "operator()" in name}
    assert len(lambdas) == 3
    if compiler == "g++":
        line = line_of("auto first", PROGRAMS / "names/lambdas.cc")
        assert any(name.startswith(f"main::{{lambda at {line}:") for name in lambdas)


def test_ada_is_demangled_by_the_language_of_its_unit(client):
    tool("gnatmake", "-q", "-g", PROGRAMS / "names/shapes.adb")

    assert functions_like(client, "shapes", "refine") == {"shapes.grid.refine"}


def test_pascal_has_the_names_of_its_debug_information(client):
    tool("fpc", "-g", "-FE.", PROGRAMS / "names/shapes.pas")

    start = next(where.start for symbol, where in symbols("shapes").items() if "REFINE" in symbol)
    assert functions_at(client, "shapes", [start + 1]) == {"TGRID.REFINE"}


@pytest.mark.once
@pytest.mark.slow
@pytest.mark.parametrize("mode, linker", [("exe", "bfd"), ("pie", "lld")])
def test_a_stripped_go_program_with_c_code_has_its_names(hotline, mode, linker):
    go = installed(("go-nocgo=1.26", "go"))
    flags = f"-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld={linker}"
    source = shutil.copy(PROGRAMS / "names/with_c.go", ".")
    environment = {**os.environ, "CGO_ENABLED": "1", "CC": "gcc"}
    tool(*go, "build", f"-buildmode={mode}", flags, source, env=environment)
    hotline.run("record", "./with_c")

    assert_above(hotline.shares()["main.churn"], 80)
    assert_above(hotline.session()["complete_pct"], 80)


@pytest.mark.once
def test_a_package_of_split_dwarf_is_read_or_else_blamed_on_the_libdw_that_is_too_old(hotline):
    program = compile_program(SHARES, "-gsplit-dwarf", "-gdwarf-4")
    tool("llvm-dwp", "-e", program, "-o", f"{program}.dwp")
    for dwo in Path().glob("*.dwo"):
        dwo.unlink()
    hotline.run("record", program)

    version = tuple(map(int, tool("pkg-config", "--modversion", "libdw").split(".")))
    notes = [note for note in hotline.session()["notes"] if ".dwp" in note]
    if version < (0, 191):
        assert len(notes) == 1 and "needs libdw 0.191" in notes[0]
    else:
        assert not notes and "light" in hotline.shares()


def test_split_dwarf_is_found_beside_a_program_that_has_moved(client):
    Path("built").mkdir()
    tool("gcc", "-g", "-O2", "-gsplit-dwarf", SHARES, "-o", "shares", cwd="built")
    Path("built").rename("moved")

    assert "light" in functions_at(client, "moved/shares", symbols("moved/shares")["run"])


@pytest.mark.parametrize(
    "script, is_replaced",
    [
        ("./app; unshare --mount sh -c 'mount --no-canonicalize --bind other app; ./app'", False),
        ("./app; mv other app; ./app", True),
    ],
    ids=["namespaces", "replaced"],
)
def test_two_builds_at_one_path_are_a_replacement_only_in_one_namespace(
    hotline, script, is_replaced
):
    compile_program(SHARES, output="app")
    compile_program(SHARES, "-DHEAVY=other", output="other")
    hotline.run("record", "--", "sh", "-c", script)

    assert {"heavy", "other"} <= set(hotline.shares())
    assert any("was replaced" in note for note in hotline.session()["notes"]) == is_replaced


def record_copied_text(hotline, processes, way, *flags, attach=False, options=()):
    program = compile_program("names/copied_text.c", *flags)
    if attach:
        target = processes.start(program, way, stdin=PIPE, stdout=PIPE)
        target.stdout.readline()
        recorder = hotline.start(processes, "-p", target.pid, *options)
    else:
        target = recorder = hotline.start(processes, program, way, stdin=PIPE, stdout=PIPE)
    target.stdin.close()
    assert recorder.wait(60) == 0


@pytest.mark.parametrize(
    "way, linker, attach",
    [("mmap", "bfd", False), ("mremap", "bfd", True), ("mremap", "lld", True)],
)
def test_code_that_is_copied_to_anonymous_memory_keeps_its_names(
    hotline, processes, way, linker, attach
):
    record_copied_text(hotline, processes, way, f"-fuse-ld={linker}", attach=attach)

    assert "[jit]" not in hotline.shares(key="module")
    assert_above(hotline.shares()["churn"], 80)
    assert_above(hotline.session()["complete_pct"], 80)


@pytest.mark.parametrize("attach", [False, True])
def test_a_copy_that_differs_gets_no_names_and_the_true_cause(hotline, processes, attach):
    record_copied_text(hotline, processes, "changed", attach=attach)

    notes = " ".join(hotline.session()["notes"])
    assert "churn" not in hotline.shares()
    assert "copied_text was remapped" in notes and "perf-PID.map" not in notes


@pytest.mark.parametrize("way", ["mremap", "changed"])
def test_a_counted_function_in_a_copy_is_not_said_to_have_had_no_calls(hotline, processes, way):
    record_copied_text(hotline, processes, way, attach=True, options=["--count", "^churn$"])

    notes = " ".join(hotline.session()["notes"])
    assert "such as churn, was remapped to anonymous memory" in notes
    assert [row["partial"] for row in hotline.rows() if row["calls"] is not None] == [True]
