"""Source is found where debug information does not lead to it, and never taken for another's."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest

from support.names import SHARES, split_debug_file, tool
from support.programs import PIPES, wait_for
from support.service import ALICE, BOB, GROUP, as_user, service_fixture  # noqa: F401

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


def test_a_guess_is_named_where_it_is_shown_and_can_be_replaced(hotline, folder):
    program = build(folder, ".")
    Path("other").mkdir()
    other = folder / "other/shares.c"
    other.write_text(SHARES.read_text().replace("SPIN(0.15)", "UNRELATED") + "UNRELATED\n")
    hotline.run("record", program, cwd="other")
    hotline.run("save", "-s", 1, "--since", "1h", "-o", "copy.hotline")

    for view in ["annotate"], ["annotate", "--asm"], ["annotate", "-s", "copy.hotline"]:
        shown = hotline.run(*view, "heavy").stdout
        assert "UNRELATED" in shown and f"was taken from {other}" in shown

    assert "in place of a guess" in hotline.run("symbolize", "--source-dir", "tree").stdout
    assert has_text(hotline) and "taken from" not in hotline.run("annotate", "heavy").stdout
    assert "UNRELATED" not in str(hotline.json("sql", "SELECT text FROM source_lines"))
    assert "unchanged" in hotline.run("symbolize", "--source-dir", "other").stdout


def test_source_at_its_own_path_gets_no_note(hotline, folder):
    hotline.run("record", build(folder, folder / "tree"))

    assert has_text(hotline) and "taken from" not in hotline.run("annotate", "heavy").stdout


def build_for_group(folder, group):
    program = build(folder, "/gone/build")
    os.chown("tree/src/shares.c", 0, group)
    os.chmod("tree/src/shares.c", 0o640)
    return program


@pytest.mark.parametrize("group, is_read", [(65534, False), (ALICE, True), (GROUP, True)])
def test_a_source_dir_is_read_with_the_groups_of_the_client(service, folder, group, is_read):
    """The target is not in GROUP, so there its own rights find nothing."""
    service.start_daemon()
    alice = service.user(ALICE, GROUP)
    program = build_for_group(folder, group)
    with subprocess.Popen(
        [*as_user(ALICE), "sh", "-c", f"echo; read go; {program}"], **PIPES
    ) as target:
        target.stdout.readline()
        alice.run("start", "-p", target.pid, "--source-dir", "tree")
    wait_for(lambda: alice.session()["state"] == "complete")

    assert has_text(alice) == is_read


def test_under_sudo_a_source_dir_is_read_with_the_groups_of_the_user(service, folder):
    user = pwd.getpwnam("daemon")
    Path("group").write_text(f"dev:x:{GROUP}:{user.pw_name}\n")
    script = 'mount --bind group /etc/group && exec "$@"'
    service.prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
    service.start_daemon()
    service.prefix = []
    service.env.update(SUDO_UID=str(user.pw_uid), SUDO_GID=str(user.pw_gid))
    service.run("record", "--source-dir", "tree", *as_user(BOB), build_for_group(folder, GROUP))

    assert has_text(service)


def test_a_path_does_not_lead_out_of_a_source_dir(hotline, folder):
    program = build(folder, "../tree")
    Path("empty").mkdir()
    hotline.run("record", "--source-dir", ".", program, cwd="empty")

    assert not has_text(hotline)


@pytest.mark.parametrize("command", [["record", "true"], ["symbolize"]])
def test_a_source_dir_that_is_missing_is_refused(hotline, command):
    result = hotline.run(command[0], "--source-dir", "nowhere", *command[1:], status=None)

    assert result.returncode != 0 and "cannot look for source in nowhere" in result.stderr
