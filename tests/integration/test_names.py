"""Code gets its own name, however it was built and whatever becomes of its file."""

import os
import re
import shutil
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from support.names import SHARES, assert_has_the_shares, build_id, line_of, symbols, tool
from support.programs import PROGRAMS, compile_program, wait_for
from support.sampled import assert_below, assert_percent, assert_samples

pytestmark = pytest.mark.names

LIBRARY = ("-shared", "-fPIC")


def start_waiting(processes, *command, **options):
    """Starts names/shares.c, which waits until its input is closed."""
    target = processes.start(*command, "wait", stdin=PIPE, stdout=PIPE, **options)
    assert target.stdout.readline() == b"\n"
    return target


def record_to_the_end(hotline, processes, target, pid=None):
    recorder = hotline.start(processes, "-p", pid or target.pid)
    target.stdin.close()
    assert recorder.wait(120) == 0


def start_host(processes):
    return processes.start(compile_program("names/host.c"), stdin=PIPE, stdout=PIPE, text=True)


def run_in_host(host, library):
    """Returns the address that the library's run() had."""
    print(library, file=host.stdin, flush=True)
    return int(host.stdout.readline(), 16)


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", "-fuse-ld=bfd -no-pie"),
        ("gcc", "-fuse-ld=gold -pie"),
        ("gcc", "-fuse-ld=lld -static"),
        ("gcc", "-static-pie -gdwarf-4"),
        ("clang", "-fuse-ld=lld -pie"),
        ("clang", "-fuse-ld=gold -no-pie"),
        ("clang", "-fuse-ld=bfd -static"),
        ("gcc", "-flto -Wl,-z,noseparate-code,--build-id=none"),
    ],
)
def test_every_toolchain_gives_the_same_profile(hotline, compiler, flags):
    hotline.run("record", compile_program(SHARES, *flags.split(), compiler=compiler))
    assert_has_the_shares(hotline)


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_a_shared_library_gives_it_too(hotline, linker):
    library = compile_program(SHARES, *LIBRARY, f"-fuse-ld={linker}")
    hotline.run("record", compile_program("names/host.c"), input=str(library), stdin=None)
    assert_has_the_shares(hotline)


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_binary_that_has_lost_its_path_keeps_its_names(hotline, processes, fate):
    program = compile_program(SHARES)
    target = start_waiting(processes, program)
    program.unlink()
    if fate == "replaced":
        compile_program(SHARES, "-DHEAVY=impostor")

    record_to_the_end(hotline, processes, target)
    assert_has_the_shares(hotline)
    assert hotline.rows()[0]["module"] == "shares"


def test_a_program_in_a_memfd_is_named(hotline):
    script = "import os; fd = os.memfd_create('job'); os.write(fd, open('shares', 'rb').read())\n"
    compile_program(SHARES)
    hotline.run("record", "--", sys.executable, "-Sc", script + "os.execve(fd, ['job'], {})")
    assert_has_the_shares(hotline, "--module", "memfd:job")


@pytest.mark.parametrize("replace", [os.rename, shutil.copyfile], ids=["renamed", "overwritten"])
def test_libraries_at_one_path_and_address_keep_their_own_samples(hotline, processes, replace):
    library = compile_program(SHARES, *LIBRARY, "-DHEAVY=first", output="plugin.so")
    other = compile_program(SHARES, *LIBRARY, "-DHEAVY=later", output="other.so")
    host = start_host(processes)
    recorder = hotline.start(processes, "-p", host.pid)

    address = run_in_host(host, library)
    if replace is shutil.copyfile:
        # A descriptor does not keep what is written over, so the names must have been read by then.
        wait_for(lambda: hotline.shares()["light"] > 20)
    replace(other, library)
    assert run_in_host(host, library) == address
    host.stdin.close()
    assert recorder.wait(120) == 0

    rows = {row["function"]: row for row in hotline.rows()}
    assert (rows["first"]["module"], rows["later"]["module"]) == ("plugin.so #1", "plugin.so #2")
    for name in "first", "later":
        assert_samples(rows[name]["total_samples"], 0.15)


def test_a_fortran_library_loaded_after_the_attach_is_traced_to_its_line(hotline, processes):
    source = Path(shutil.copy(PROGRAMS / "names/plugin.f90", ".")).resolve()
    hot_line = line_of("sqrt", source)
    library = compile_program(source, *LIBRARY, "-fno-inline", output="plugin.so")
    host = start_host(processes)
    recorder = hotline.start(processes, "-p", host.pid)
    run_in_host(host, library)
    host.stdin.close()
    assert recorder.wait(120) == 0
    library.unlink()
    source.unlink()

    top = hotline.rows()[0]
    assert (top["function"], top["module"]) == ("kernels::relax", "plugin.so")
    hottest = max(hotline.json("annotate", "relax")["rows"], key=lambda r: r["self_samples"] or 0)
    assert (hottest["file"], hottest["line"]) == (str(source), hot_line)
    assert hottest["source"] == "      x = sqrt(x + 2d0) / 1.25d0"


# Each runs the file inside/shares at the path of host/shares.
CONTAINERS = {
    "bind": "mount --bind inside host && exec $PWD/host/shares $0",
    "overlay": "mount -t tmpfs none layers && mkdir layers/up layers/work && mount -t overlay none"
    " -o lowerdir=inside,upperdir=layers/up,workdir=layers/work host && exec $PWD/host/shares $0",
    "chroot": "mkdir -p layers$PWD && cp -a inside layers$PWD/host"
    " && exec chroot layers $PWD/host/shares $0",
    "pivot_root": "mount -t tmpfs none layers && mkdir -p layers$PWD"
    " && cp -a inside layers$PWD/host"
    " && here=$PWD && cd layers && mkdir old && pivot_root . old && exec $here/host/shares $0",
}


@pytest.mark.parametrize("mode", ["launch", "attach"])
@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_container_has_its_own_names_and_sources(hotline, processes, folder, kind, mode):
    for name in ("host", "inside", "layers"):
        Path(name).mkdir()
    for side, flags in (("inside", "-DHEAVY=contained"), ("host", "-DHEAVY=impostor")):
        source = folder / side / "shares.c"
        source.write_text(SHARES.read_text().replace("SPIN(0.15);", f"SPIN(0.15); // {side}"))
        moved = f"-fdebug-prefix-map={folder}/inside={folder}/host"
        compile_program(
            source, flags, moved, "-static", f"-I{SHARES.parent}", output=f"{side}/shares"
        )

    unshare = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c"]
    if mode == "launch":
        hotline.run("record", "--", *unshare, CONTAINERS[kind].removesuffix(" $0"))
    else:
        target = start_waiting(processes, *unshare, CONTAINERS[kind])
        child = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().strip()
        record_to_the_end(hotline, processes, target, child)

    assert_has_the_shares(hotline, heavy="contained")
    assert "SPIN(0.15); // inside" in hotline.run("annotate", "contained").stdout


def test_a_static_function_of_a_stripped_library_is_one_row_with_no_borrowed_name(hotline):
    library = compile_program(SHARES, *LIBRARY, "-fno-toplevel-reorder", output="lib.so")
    start = symbols(library)["heavy"].start
    assert symbols(library)["neighbour"].start < start
    tool("strip", library)
    hotline.run("record", compile_program("names/host.c"), input=str(library), stdin=None)

    shares, session = hotline.shares(), hotline.session()
    assert shares["neighbour"] == 0
    assert_percent(shares[f"lib.so+{start:#x}"], 75, session["samples"])
    assert_percent(shares["run"], 25, session["samples"])
    assert_below(session["named_pct"], 35)


def test_the_vdso_is_a_module_of_its_own_below_its_caller(hotline):
    hotline.run("record", compile_program("names/clock.c"))

    top = hotline.rows()[0]
    assert top["module"] == "[vdso]"
    assert re.fullmatch(r"(__kernel_)?clock_gettime|\[vdso\]\+0x\w+", top["function"])
    assert "main" in hotline.stacks().most_common(1)[0][0]


def test_kernel_frames_have_the_names_of_kallsyms(hotline):
    hotline.run("record", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=50")

    lines = Path("/proc/kallsyms").read_text().splitlines()
    known = {line.split()[2].split(".")[0] for line in lines}
    names = {row["function"] for row in hotline.rows("--cum") if row["module"] == "[kernel]"}
    assert "vfs_read" in names
    assert names - {"[unknown]"} <= known


def hot_functions(hotline):
    return sorted(row["function"] for row in hotline.rows("--cum") if row["total_pct"] > 5)


@pytest.mark.parametrize("compiler, debug", [("g++", "-g"), ("g++", "-g0"), ("clang++", "-g")])
def test_cpp_names_are_demangled_and_overloads_stay_apart(hotline, compiler, debug):
    hotline.run("record", compile_program("names/languages.cc", debug, compiler=compiler))

    expected = ["(anonymous namespace)::hidden"]
    expected += ["geometry::grid<double>::folded"] * (debug == "-g")
    expected += ["geometry::grid<double>::operator()", "geometry::grid<double>::refine"]
    expected += ["geometry::scale"] * 2
    assert [name for name in hot_functions(hotline) if "::" in name] == expected


@pytest.mark.parametrize(
    "flags, method",
    [
        ("-g", "<languages::physics::Body as languages::physics::Step>::step"),
        (
            "-Csymbol-mangling-version=v0",
            "<languages::physics::Body as languages::physics::Step>::step",
        ),
    ],
)
def test_rust_names_are_demangled_without_their_hashes(hotline, flags, method):
    tool("rustc", "-O", flags, PROGRAMS / "names/languages.rs")
    hotline.run("record", "./languages")
    assert {method, "languages::physics::settle", "languages::main"} <= set(hot_functions(hotline))


def test_fortran_names_are_those_of_the_source(hotline):
    hotline.run("record", compile_program("names/languages.f90", "-O0"))
    assert {"fields::smooth", "solve", "weather", "weather::inner"} <= set(hot_functions(hotline))


SOURCE_FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: text.encode("latin-1"),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "large": lambda text: text.replace("\n", "\r\n").encode() + b"\n" * 100_000,
}


@pytest.mark.parametrize("form", SOURCE_FORMS)
def test_source_text_is_shown_at_its_lines_however_it_was_saved(hotline, folder, form):
    text = SHARES.read_text().replace("        SPIN(0.15);", "\tSPIN(0.15); /* Größe */")
    text = text.replace("#ifndef HEAVY", "\f#ifndef HEAVY")
    (folder / "saved.c").write_bytes(SOURCE_FORMS[form](text))
    hotline.run("record", compile_program(folder / "saved.c", f"-I{SHARES.parent}"))

    rows = hotline.json("annotate", "heavy")["rows"]
    assert max(rows, key=lambda row: row["self_samples"] or 0)["line"] == line_of("SPIN(0.15)")
    rows = hotline.json("annotate", "saved.c")["rows"]
    shown = {row["line"]: row["source"] for row in rows}
    assert line_of("SPIN(0.15)") in shown
    assert shown == {number: (text + "\n" * 100).split("\n")[number - 1] for number in shown}


def test_two_builds_with_one_build_id_are_not_taken_for_each_other(hotline):
    forged = "-Wl,--build-id=0x0123456789abcdef"
    first = compile_program(SHARES, forged, "-DHEAVY=first", output="one")
    later = compile_program(SHARES, forged, "-DHEAVY=later", output="two")
    assert build_id(first) == build_id(later)
    hotline.run("record", "--", "sh", "-c", "./one; ./two")

    assert_has_the_shares(hotline, "--process", "one", heavy="first")
    assert_has_the_shares(hotline, "--process", "two", heavy="later")
