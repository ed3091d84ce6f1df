"""What an address is called, against independent tools and in every form of debug information."""

import json
import lzma
import os
import random
import re
import shutil
from pathlib import Path

import pytest

from support.names import SHARES, code_shift, line_of, look_up, look_up_all, split_debug_file
from support.names import symbols, tool
from support.programs import compile_program
from support.sampled import assert_percent

pytestmark = pytest.mark.names


def instructions(binary, section=".text"):
    """Leaves out the padding between functions, which gcc gives the line of the one before."""
    listing = tool("objdump", "-d", "-j", section, "--no-show-raw-insn", binary)
    return [
        int(address, 16)
        for address in re.findall(r"^ +(\w+):\t(?!.*nop|xchg +%ax)", listing, re.MULTILINE)
    ]


def llvm_positions(binary, addresses):
    """For each address that has a line, its file and line in each function, innermost first."""
    text = tool(
        "llvm-symbolizer", "--output-style=JSON", "-e", binary, input="\n".join(map(hex, addresses))
    )
    return {
        int(answer["Address"], 16): [
            (os.path.normpath(frame["FileName"]), frame["Line"]) if frame["Line"] else (None, None)
            for frame in answer["Symbol"]
        ]
        for answer in map(json.loads, text.splitlines())
        if answer["Symbol"][0]["Line"]
    }


def disagreements(client, binary, addresses, least):
    expected = llvm_positions(binary, addresses)
    assert len(expected) > least
    found = look_up(client, binary, addresses)
    ours = {at: [(place.file, place.line) for place in found[at]] for at in expected}
    return [(hex(at), ours[at], expected[at]) for at in expected if ours[at] != expected[at]]


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("g++", "-gdwarf-5"),
        ("g++", "-gdwarf-4 -flto"),
        ("clang++", "-gdwarf-5 -ffunction-sections"),
    ],
)
def test_lines_and_inlines_agree_with_llvm_symbolizer(client, compiler, flags):
    program = compile_program("names/standard_library.cc", *flags.split(), compiler=compiler)
    assert disagreements(client, program, instructions(program), least=2000)[:3] == []


@pytest.mark.once
def test_they_agree_on_the_c_library_and_its_debug_package(client):
    libc = Path(tool("gcc", "-print-file-name=libc.so.6").strip()).resolve()
    addresses = random.Random(1).sample(instructions(libc), 4000)
    expected = llvm_positions(libc, addresses)
    found = look_up(client, libc, addresses)

    # Its folders are relative, and the two tools join those differently.
    def plain(positions):
        return [(file and os.path.basename(file), line) for file, line in positions]

    assert len(expected) > 3500
    ours = {at: plain(place[2:] for place in found[at]) for at in expected}
    assert [
        (hex(at), ours[at], plain(expected[at]))
        for at in expected
        if ours[at] != plain(expected[at])
    ][:3] == []


def names_in(client, binary, addresses):
    return {places[-1].function for places in look_up(client, binary, addresses).values()}


def test_aliases_parts_and_sizeless_symbols_have_the_name_that_a_person_wrote(client):
    library = compile_program("names/symbols.c", "-g0", "-shared", "-fPIC")
    where = symbols(library)
    written = {"_internal_name": "public_name", "cloned.isra.0": "cloned"}
    if os.uname().machine == "x86_64":
        written["splits.cold"] = "splits"

    for symbol, name in written.items():
        assert names_in(client, library, where[symbol]) == {name}
    assert names_in(client, library, [where["sizeless"].start + 4]) == {"sizeless"}


@pytest.mark.parametrize(
    "flags",
    [
        "-fuse-ld=bfd",
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-Wl,-z,now",
        "-fcf-protection -Wl,-z,ibtplt",
    ],
)
def test_stubs_are_named_as_objdump_names_them(client, flags):
    if "ibt" in flags and os.uname().machine != "x86_64":
        pytest.skip("only x86 has this form of stub")
    library = compile_program("names/symbols.c", "-shared", "-fPIC", *flags.split())
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", tool("objdump", "-d", library), re.MULTILINE)
    expected = {int(address, 16) + 4: name for address, name in stubs}

    assert "puts@plt" in expected.values()
    found = look_up(client, library, expected)
    assert {address: places[0].function for address, places in found.items()} == expected
    assert "_init" not in names_in(client, library, instructions(library, ".plt"))


def link_debug_file(program, place):
    tool("objcopy", f"--add-gnu-debuglink={split_debug_file(program, place)}", program)


def share_with_dwz(program):
    shutil.copy(program, "twin")
    tool("dwz", "-m", "common.debug", "-M", "common.debug", program, "twin")


FORMS = {
    "debuglink": ([], lambda program: link_debug_file(program, "shares.debug")),
    "debuglink-folder": ([], lambda program: link_debug_file(program, ".debug/shares")),
    "debuglink-crc": (["-Wl,--build-id=none"], lambda p: link_debug_file(p, "shares.debug")),
    "dwz": (["-gdwarf-4"], share_with_dwz),
    "split-4": (["-gsplit-dwarf", "-gdwarf-4"], None),
    "split-5": (["-gsplit-dwarf", "-gdwarf-5"], None),
    "zlib": (["-gz=zlib"], None),
    "zlib-gnu": (["-gz=zlib-gnu"], None),
    "no-aranges": ([], lambda program: tool("objcopy", "-R", ".debug_aranges", program)),
}


def build_in_form(form, *more):
    """Returns the program, and the addresses of its run()."""
    flags, change = FORMS[form]
    program = compile_program(SHARES, *flags, *more)
    addresses = symbols(program)["run"]
    if change:
        change(program)
    return program, addresses


def chains(found):
    return {tuple((place.function, place.line) for place in places) for places in found.values()}


INLINED_CHAIN = (("light", line_of("SPIN(0.05)")), ("run", line_of("  light();")))


@pytest.mark.parametrize("form", FORMS)
def test_debug_information_is_read_in_every_form(client, form):
    program, addresses = build_in_form(form)
    assert INLINED_CHAIN in chains(look_up(client, program, addresses))


def test_split_dwarf_from_clang_is_read(client):
    tool("clang", "-g", "-O2", "-gsplit-dwarf", "-c", SHARES)
    tool("clang", "shares.o", "-o", "shares")
    assert INLINED_CHAIN in chains(look_up(client, "shares", symbols("shares")["run"]))


@pytest.mark.parametrize("form", ["debuglink", "debuglink-crc", "dwz", "split-5"])
def test_the_debug_file_of_another_build_is_not_used(client, form):
    program, addresses = build_in_form(form)
    program.rename("kept")
    build_in_form(form, "-Dlight=impostor", "-DHEAVY=other_impostor")
    Path("kept").rename(program)

    found = look_up(client, program, addresses)
    assert not any("impostor" in name for chain in chains(found) for name, _ in chain)
    assert INLINED_CHAIN not in chains(found)


def test_without_its_dwo_file_a_program_keeps_its_lines_and_the_report_says_why(hotline):
    program = compile_program(SHARES, "-gsplit-dwarf")
    (dwo,) = Path().glob("*.dwo")
    dwo.unlink()
    hotline.run("record", program)

    assert hotline.rows("--by", "line")[0]["line"] == line_of("SPIN(0.15)")
    assert any(".dwo" in note for note in hotline.session()["notes"])


def test_symbols_are_read_from_gnu_debugdata(client):
    program = compile_program(SHARES, "-g0")
    addresses = symbols(program)["heavy"]
    Path("packed").write_bytes(lzma.compress(split_debug_file(program, "mini").read_bytes()))
    tool("objcopy", "--add-section", ".gnu_debugdata=packed", program)
    assert names_in(client, program, addresses) == {"heavy"}


def test_zstd_sections_are_read_or_said_to_be_unreadable(hotline):
    program = compile_program(SHARES)
    tool("objcopy", "--compress-debug-sections=zstd", program)
    hotline.run("record", program)

    shares = hotline.shares()
    assert (shares["light"] > 0) != any("zstd" in note for note in hotline.session()["notes"])
    assert_percent(shares["heavy"], 75, hotline.session()["samples"])


def damaged_copies(original, count, seed):
    """Some are cut short, and the others have bytes changed anywhere or in their headers."""
    chance = random.Random(seed)
    for number in range(count):
        data = bytearray(original)
        if number % 4 == 0:
            del data[chance.randrange(len(data)) :]
        else:
            places = [range(len(data)), range(1024), range(len(data) - 2560, len(data))]
            for place in chance.sample(places[number % 4 - 1], 30):
                data[place] = chance.choice([0, 255, chance.randrange(256)])
        yield data


@pytest.mark.parametrize("victim", ["shares", "shares.debug"])
def test_damaged_files_cost_only_their_own_names(client, victim):
    program, addresses = build_in_form("zlib" if victim == "shares" else "debuglink", "-gz=none")
    binaries = []
    for number, data in enumerate(damaged_copies(Path(victim).read_bytes(), 120, seed=1)):
        Path(str(number)).mkdir()
        binaries.append(shutil.copy(program, str(number)))
        Path(str(number), victim).write_bytes(data)

    *damaged, sound = look_up_all(client, [*binaries, program], addresses, code_shift(program))
    assert INLINED_CHAIN in chains(sound)
    assert sum(found != sound for found in damaged) > 30
