"""Completion, by pressing Tab in a real bash and a real zsh."""

import os
import pty
import select
import subprocess

import pytest

from support.programs import ROOT

pytestmark = [pytest.mark.packaging, pytest.mark.once]

# Ctrl-T writes the line as it stands to a file, and clears it.
BASH = f"""
. /usr/share/bash-completion/bash_completion
. {ROOT}/completions/hotline.bash
bind -x '"\\C-t": echo "$READLINE_LINE" >lines; READLINE_LINE='
PS1='ready> '
"""
ZSH = """
fpath=($PWD $fpath)
autoload compinit && compinit -u -D
report() { print -r -- "$BUFFER" >lines; BUFFER= }
zle -N report
bindkey -e '^T' report
PS1='ready> '
"""

CASES = {
    "hotline doc": "hotline doctor",
    "hotline help ann": "hotline help annotate",
    "hotline report --cu": "hotline report --cum",
    "hotline report -s nig": "hotline report -s nightly",
    "hotline report --session=nig": "hotline report --session=nightly",
    "hotline info bef": r"hotline info before\ \"it\"",
    "hotline rm nightly 2": "hotline rm nightly 2",
    "hotline info sav": "hotline info saved.hotline",
    "hotline list --format j": "hotline list --format json",
    "hotline report --by process,mod": "hotline report --by process,module",
    "hotline record --unwind co": "hotline record --unwind copy",
    "hotline export --format fol": "hotline export --format folded",
    "hotline export --format pd": "hotline export --format pdf",
    "hotline report --time-kind wal": "hotline report --time-kind wall",
    "hotline record -o sav": "hotline record -o saved.hotline",
    "hotline record -d 1 -- sha512s": "hotline record -d 1 -- sha512sum",
}


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_commands_options_values_and_sessions(hotline, processes, folder, shell):
    hotline.run("record", "--name", "nightly", "--", "true")
    hotline.run("record", "--name", 'before "it"', "--", "true")
    (folder / "saved.hotline").touch()
    (folder / "bashrc").write_text(BASH)
    (folder / ".zshrc").write_text(ZSH)
    (folder / "_hotline").symlink_to(ROOT / "completions/hotline.zsh")
    os.mkfifo("lines")
    lines = os.open("lines", os.O_RDWR)

    ours, theirs = pty.openpty()
    processes.start(
        *("setsid", "-c", shell, *(["--rcfile", "bashrc"] if shell == "bash" else ["-d"]), "-i"),
        env=hotline.env | {"PATH": f"{hotline.build}:/usr/bin", "HOME": folder, "TERM": "xterm"},
        stdin=theirs,
        stdout=theirs,
        stderr=subprocess.STDOUT,
    )
    screen = b""
    while b"ready> " not in screen:
        screen += os.read(ours, 4096)

    def complete(typed):
        os.write(ours, f"{typed}\t\x14".encode())
        while (ready := select.select([lines, ours], [], [], 60)[0]) == [ours]:
            os.read(ours, 4096)
        assert ready, f"no answer to {typed}"
        return os.read(lines, 4096).decode().rstrip(" ,\n")

    assert {typed: complete(typed) for typed in CASES} == CASES
    for fd in (ours, theirs, lines):
        os.close(fd)
