#!/usr/bin/env python3
"""Usage: render.py SCDOC PAGE [HOTLINE]. Prints the page as roff.

@COMMANDS@ becomes a reference of every command, made from the client's own help. Without a client
that can run here, as in a cross build, it is left out.
"""

import re
import subprocess
import sys
from collections.abc import Iterator

OPTION = re.compile(r" +((?:-\w, )?--[\w-]+) (\S*) +(.*)")


def escaped(text: str) -> str:
    text = re.sub(r"[\\*_]", r"\\\g<0>", text)
    return re.sub(r"^[-.#|\[\]:;`]", r"\\\g<0>", text)


def describe(help_text: str) -> Iterator[str]:
    usage, summary, *paragraphs = help_text.strip().split("\n\n")
    yield f"## {escaped(usage.removeprefix('Usage: '))}"
    yield escaped(summary)

    for paragraph in paragraphs:
        lines = paragraph.split("\n")
        options = [option for line in lines if (option := OPTION.fullmatch(line))]
        if len(options) == len(lines):
            for flags, value, meaning in (option.groups() for option in options):
                yield f"*{flags}*{f' _{escaped(value)}_' if value else ''}\n\t{escaped(meaning)}"
        elif any(line.startswith(" ") for line in lines):
            yield "```\n" + paragraph.replace("\\", "\\\\") + "\n```"
        else:
            yield "\n".join(escaped(line) for line in lines)


def reference(hotline: str) -> Iterator[str]:
    def help_of(*command: str) -> str:
        return subprocess.check_output([hotline, *command, "--help"], encoding="utf-8")

    for name in re.findall(r"^  (\S+)", help_of().split("Examples:")[0], re.MULTILINE):
        yield from describe(help_of(name))


def main(scdoc: str, page: str, hotline: str = "") -> None:
    with open(page, encoding="utf-8") as file:
        text = file.read().replace("@COMMANDS@", "\n\n".join(reference(hotline)) if hotline else "")
    subprocess.run([scdoc], input=text, encoding="utf-8", check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
