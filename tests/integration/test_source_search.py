"""Source is found where debug information does not lead to it, and never taken for another's."""

import shutil
from pathlib import Path

import pytest

from support.names import SHARES, split_debug_file, tool

pytestmark = pytest.mark.names


def build(folder, seen_as):
    """Builds tree/src/shares.c, whose debug information has `seen_as` in place of the tree."""
    Path("tree/src").mkdir(parents=True)
    shutil.copy(SHARES, "tree/src")
    flags = [f"-ffile-prefix-map={folder}/tree={seen_as}", f"-I{SHARES.parent}"]
    tool("gcc", "-g", "-O2", *flags, "src/shares.c", "-o", folder / "shares", cwd="tree")
    return folder / "shares"


def has_text(hotline):
    return "SPIN(0.15)" in hotline.run("annotate", "heavy").stdout


@pytest.mark.parametrize("seen_as", [".", "example.org/module", "/gone/build"])
def test_the_working_folder_is_tried(hotline, folder, seen_as):
    hotline.run("record", build(folder, seen_as), cwd="tree")

    assert has_text(hotline)


@pytest.mark.parametrize("command", ["record", "symbolize"])
def test_moved_source_is_found_in_any_source_dir(hotline, folder, command):
    program = build(folder, "/gone/build")
    Path("empty").mkdir()
    options = ["--source-dir", "tree", "--source-dir", "empty"]

    if command == "record":
        hotline.run("record", *options, program)
    else:
        hotline.run("record", program)
        assert not has_text(hotline)
        assert "1 more source file" in hotline.run("symbolize", *options).stdout
        assert "unchanged" in hotline.run("symbolize", *options).stdout
    assert has_text(hotline)


def test_a_binary_that_gains_its_lines_gains_its_moved_source_with_them(hotline, folder):
    program = build(folder, "/gone/build")
    split_debug_file(program, "debug/shares.debug")
    hotline.run("record", program)
    hotline.run("symbolize", "--debug-dir", "debug", "--source-dir", "tree")

    assert has_text(hotline)


def test_another_file_of_the_same_name_is_not_taken(hotline, folder):
    program = build(folder, "/gone/build")
    Path("shares.c").write_text("int unrelated;\n" * 100)
    hotline.run("record", "--source-dir", ".", program)

    assert (
        hotline.json("sql", "SELECT * FROM source_lines WHERE text LIKE '%unrelated%'")["rows"]
        == []
    )


def test_a_path_does_not_lead_out_of_a_source_dir(hotline, folder):
    program = build(folder, "../tree")
    Path("empty").mkdir()
    hotline.run("record", "--source-dir", ".", program, cwd="empty")

    assert not has_text(hotline)


@pytest.mark.parametrize("command", [["record", "true"], ["symbolize"]])
def test_a_source_dir_that_is_missing_is_refused(hotline, command):
    result = hotline.run(command[0], "--source-dir", "nowhere", *command[1:], status=None)

    assert result.returncode != 0 and "cannot look for source in nowhere" in result.stderr
