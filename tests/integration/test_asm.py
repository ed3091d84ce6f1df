"""`annotate --asm`, against objdump, addr2line and code whose shape is known."""

import csv
import io
import platform
import re
import subprocess
import zlib
from pathlib import Path

import pytest

from support.made_up import Frame, MadeUpSession
from support.programs import compile_program
from support.sampled import assert_above

pytestmark = pytest.mark.views

SHAPES = "asm/shapes.c"
AVX512 = r"zmm|[xy]mm(1[6-9]|[23]\d)"


def output_of(*command):
    return subprocess.check_output([str(word) for word in command], text=True)


def objdump(path, *options, tool="objdump"):
    """The words of each instruction, by address."""
    intel = ["-Mintel"] if tool == "objdump" and platform.machine() == "x86_64" else []
    text = output_of(tool, "-d", "--no-show-raw-insn", *intel, *options, path)
    lines = re.findall(r"^ *([0-9a-f]+):\t(.+)$", text, re.MULTILINE)
    return {int(address, 16): words.split() for address, words in lines}


def instructions(hotline, function, *options):
    rows = hotline.json("annotate", "--asm", function, *options)["rows"]
    return {int(row["address"], 16): row for row in rows}


def session_with_code(code, architecture="x86_64", samples=((0, 1),), **row):
    """A session where `work` has these bytes, and these samples by offset."""
    with MadeUpSession("made-up.hotline", architecture=architecture) as session:
        for line, (offset, count) in enumerate(samples, 1):
            frame = Frame("work", line=line)
            session.add([frame], count)
            update = "UPDATE frames SET file_offset = ? WHERE id = ?"
            session.db.execute(update, (offset, session.frame((frame,))))
        row = {"size": len(code), "deflated": zlib.compress(code), **row}
        session.insert("code", binary_id=session.binary("program"), file_offset=0, **row)
    return "-s", "made-up.hotline"


def assemble(text, triple):
    """Returns the bytes, and leaves code.o."""
    Path("code.s").write_text(text)
    output_of("clang", "-target", triple, "-c", "code.s", "-o", "code.o")
    output_of("llvm-objcopy", "-O", "binary", "-j", ".text", "code.o", "code.bin")
    return Path("code.bin").read_bytes()


def x86(text):
    return assemble(".intel_syntax noprefix\n" + text, "x86_64-linux-gnu")


@pytest.mark.parametrize("flags", [[], ["-no-pie"]], ids=["pie", "no-pie"])
def test_instructions_are_objdumps_and_their_costs_the_reports(hotline, flags):
    program = compile_program(SHAPES, *flags)
    hotline.run("record", "--", program, 0.5)
    expected = objdump(program, "--disassemble=nested")
    program.unlink()

    rows = instructions(hotline, "nested")
    assert rows.keys() == expected.keys()
    for address, row in rows.items():
        words = expected[address]
        if "nop" not in row["instruction"] and not words[0].startswith("movabs"):
            assert row["instruction"].split()[0] == words[0]
        if row["target"]:
            assert row["target"][2:] in words

    reported = {}
    for row in hotline.rows("--by", "address", "--no-inline"):
        if row["function"] == "nested" and row["self_samples"]:
            reported[int(row["address"], 16)] = row["self_samples"]
    assert {at: row["self_samples"] for at, row in rows.items() if row["self_samples"]} == reported
    assert_above(sum(row["self_pct"] for row in rows.values() if row["loop_depth"] == 2), 80)

    table = csv.DictReader(
        io.StringIO(hotline.run("annotate", "--asm", "nested", "--format", "csv").stdout)
    )
    assert [row["instruction"] for row in table] == [row["instruction"] for row in rows.values()]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_code_that_never_ran_has_its_lines_and_its_targets(hotline, compiler):
    program = compile_program(SHAPES, compiler=compiler)
    hotline.run("record", "--", program, 0.5)

    rows = instructions(hotline, "nested")
    places = output_of("llvm-addr2line", "-e", program, *map(hex, rows)).splitlines()
    expected = [int(re.search(r":(\d+|\?)", place)[1].replace("?", "0")) for place in places]
    assert [row["line"] or 0 for row in rows.values()] == expected
    assert all(row["source"] for row in rows.values() if row["line"])

    calls = [row["target_function"] for row in rows.values() if row["kind"] == "call"]
    assert set(calls) == {"never_run", "puts@plt"}
    assert "never_run" not in {row["function"] for row in hotline.rows("--limit", 0)}

    text = hotline.run("annotate", "--asm", "nested").stdout
    assert re.search(r"shapes.c:\d+  never_run\(value\);\n(.* 0x.*\n)*.*<never_run>", text)
    assert "seldom sampled" not in text


def test_symbolize_gives_every_instruction_its_line(hotline):
    program = compile_program(SHAPES)
    output_of("objcopy", "--only-keep-debug", program, "hidden")
    output_of("strip", "-g", program)
    Path("hidden").rename("shapes.debug")
    output_of("objcopy", "--add-gnu-debuglink=shapes.debug", program)
    Path("shapes.debug").rename("hidden")
    hotline.run("record", "--", program, 0.5)
    assert not any(row["line"] for row in instructions(hotline, "nested").values())

    Path("hidden").rename("shapes.debug")
    hotline.run("symbolize")
    assert all(row["line"] for row in instructions(hotline, "nested").values())


def test_an_inlined_function_is_shown_inside_its_host(hotline):
    hotline.run("record", "--", compile_program(SHAPES), 0.5)

    rows = instructions(hotline, "stir").values()
    assert {(row["function"], row["inlined_function"]) for row in rows} == {("nested", "stir")}
    (reported,) = (row for row in hotline.rows() if row["function"] == "stir")
    assert sum(row["self_samples"] for row in rows) == reported["self_samples"]

    text = hotline.run("annotate", "--asm", "stir").stdout
    assert "in nested:" in text and "value / by" in text and "..." in text


def test_a_stripped_function_has_instructions_and_no_lines(hotline):
    program = compile_program(SHAPES)
    expected = objdump(program, "--disassemble=nested")
    output_of("strip", program)
    hotline.run("record", "--", program, 0.3)

    name = f"shapes+{min(expected):#x}"
    rows = instructions(hotline, name)
    assert rows.keys() == expected.keys()
    assert not any(row["line"] for row in rows.values())
    assert "no line information" in hotline.run("annotate", "--asm", name).stdout


def test_without_code_the_sampled_addresses_are_listed(hotline):
    program = compile_program(SHAPES)
    hotline.run("record", "--no-source", "--", program, 0.3)

    rows = instructions(hotline, "nested")
    assert rows.keys() <= objdump(program, "--disassemble=nested").keys()
    assert_above(sum(row["self_pct"] for row in rows.values()), 80)
    assert all(row["instruction"] is None and row["line"] for row in rows.values())
    assert "holds no code (--no-source)" in hotline.run("annotate", "--asm", "nested").stdout


def test_a_kernel_function_has_offsets_and_says_why_no_more(client):
    with MadeUpSession("kernel.hotline") as session:
        session.add(["main", Frame("clear_page", "[kernel]", None)], 7)
        session.add(["main", Frame("schedule", "[kernel]", None)], 3)

    command = ("annotate", "--asm", "clear_page", "-s", "kernel.hotline")
    (row,) = client.json(*command)["rows"]
    assert row["address"].startswith("+0x") and row["self_pct"] == 70 and not row["instruction"]
    assert "none of the kernel's code" in client.run(*command).stdout


def test_lines_between_samples_are_not_guessed(client):
    session = session_with_code(x86("nop\n" * 5), samples=[(1, 3), (4, 1)])
    rows = instructions(client, "work", *session).values()
    assert [row["line"] for row in rows] == [None, 1, None, None, 2]
    assert [row["self_pct"] for row in rows] == [0, 75, 0, 0, 25]


def test_loops_are_cycles_and_not_just_backward_jumps(client):
    depths = [
        ("jne 3f", 0),
        ("0: nop", 0),
        ("1: nop", 1),
        ("2: jb 4f", 2),
        ("5: jne 2b", 2),
        ("jg 1b", 1),
        ("ret", 0),
        ("3: jmp 0b", 0),
        ("4: jmp 5b", 2),
    ]
    session = session_with_code(x86("\n".join(text for text, _ in depths) + "\n"), samples=[(4, 1)])

    rows = instructions(client, "work", *session).values()
    assert [row["loop_depth"] for row in rows] == [depth for _, depth in depths]
    text = client.run("annotate", "--asm", "work", *session).stdout
    assert re.search(r"0x4 +│┌ +jb 0xd +; loop 2: 100%", text)
    assert re.search(r"0x8 +└ +jg 0x3 <loop 1>", text)


@pytest.mark.once
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it takes its code from this libc")
def test_the_avx512_routines_of_libc_decode_as_in_objdump(client):
    libc = output_of("gcc", "-print-file-name=libc.so.6").strip()
    output_of("objcopy", "-O", "binary", "-j", ".text", libc, "libc.bin")
    everything = objdump(libc, "-j", ".text", "-z")
    wide = [at for at, words in everything.items() if re.search(AVX512, "".join(words))]
    assert len(wide) > 1000

    # JSON for the whole of it would be slow, and these routines lie together.
    start, first, last = min(everything), wide[len(wide) // 4], wide[-len(wide) // 4]
    code = Path("libc.bin").read_bytes()[first - start : last - start]
    rows = instructions(client, "work", *session_with_code(code))

    assert [first + at for at in rows] == [at for at in everything if first <= at < last]
    assert not any(row["kind"] == "unknown" for row in rows.values())
    assert sum(bool(re.search(AVX512, row["instruction"])) for row in rows.values()) > 500


def test_the_sessions_architecture_chooses_the_decoder(client):
    source = "mov x1, #0\n1: add x1, x1, x0\nsubs x0, x0, #1\nb.ne 1b\ncbz x1, 2f\nblr x2\n2: ret\n"
    session = session_with_code(assemble(source, "aarch64-linux-gnu"), "aarch64", [(8, 1)])
    expected = output_of("llvm-objdump", "-d", "--no-show-raw-insn", "code.o")

    rows = list(instructions(client, "work", *session).values())
    mnemonics = re.findall(r"^ +[0-9a-f]+:\s+(\S+)", expected, re.MULTILINE)
    assert [row["instruction"].split()[0] for row in rows[1:]] == mnemonics[1:]
    assert [row["loop"] for row in rows] == [None, "0x4", "0x4", "0x4", None, None, None]
    assert [row["kind"] for row in rows[3:]] == ["conditional", "conditional", "call", "return"]


@pytest.mark.parametrize(
    "damage, message",
    [
        (dict(deflated=b"junk"), "is damaged"),
        (dict(size=2**40), "is damaged"),
        (dict(deflated=zlib.compress(bytes(10**7))), "is damaged"),
        (dict(architecture="riscv64"), "cannot disassemble code for riscv64"),
    ],
    ids=["junk", "too short", "too long", "architecture"],
)
def test_code_that_cannot_be_read_gets_one_line(client, damage, message):
    result = client.run(
        "annotate", "--asm", "work", *session_with_code(b"\xc3", **damage), status=1
    )
    assert message in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


@pytest.mark.once
def test_the_daemon_links_no_decoder(build):
    assert not re.search("Zydis|capstone", output_of("readelf", "-d", build / "hotlined"))
    assert "Zydis" in output_of("readelf", "-d", build / "hotline")
