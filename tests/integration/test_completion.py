"""Completion, by pressing Tab in a real bash and a real zsh."""

import os
import pty
import re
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
    "hotline record --name=a:b sha512s": "hotline record --name=a:b sha512sum",
    "hotline record --name=a -- cat sav": "hotline record --name=a -- cat saved.hotline",
    "hotline record --output=sav": "hotline record --output=saved.hotline",
    "hotline record -e cycles,branch-m": "hotline record -e cycles,branch-misses",
    "hotline record -p 1,tab-com": "hotline record -p 1,tab-completes",
    "hotline report --by=process,mod": "hotline report --by=process,module",
    "hotline diff 1 2 --format fl": "hotline diff 1 2 --format flamegraph",
    "hotline diff 1 nig": "hotline diff 1 nightly",
    "hotline info db:": "hotline info db:5432",
    "hotline import sav": "hotline import saved.hotline",
    "hotline symbolize --debug-dir sy": "hotline symbolize --debug-dir symbols",
}


def cases_of_choices(client):
    """Each word that the parser names when it refuses another, without its last letter."""
    cases = {}
    for option in ("report --by", "report --time-kind", "export --format", "record --unwind"):
        refusal = client.run(*option.split(), "no-such-choice", status=2).stderr
        names = re.split(", | or ", re.search(r"Use (.*?)(, or several|\.)", refusal)[1])
        assert len(names) > 2
        for name in names:
            if sum(other.startswith(name[:-1]) for other in names) == 1:
                cases[f"hotline {option} {name[:-1]}"] = f"hotline {option} {name}"
    return cases


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_commands_options_values_and_sessions(hotline, processes, folder, shell):
    hotline.run("record", "--name", "nightly", "--", "true")
    hotline.run("record", "--name", 'before "it"', "--", "true")
    hotline.run("record", "--name", "db:5432", "--", "true")
    (folder / "saved.hotline").touch()
    (folder / "symbols").mkdir()
    (folder / "tab-completes").symlink_to("/usr/bin/sleep")
    processes.start(folder / "tab-completes", "600")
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
        return os.read(lines, 4096).decode().rstrip(" ,/\n")

    cases = CASES | cases_of_choices(hotline)
    assert {typed: complete(typed) for typed in cases} == cases
    for fd in (ours, theirs, lines):
        os.close(fd)
