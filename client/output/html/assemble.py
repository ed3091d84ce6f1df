#!/usr/bin/env python3
"""Makes one file of index.html, its style sheets, and the modules that its script imports.

The modules end up in one scope, each after those that it imports. So they import by name, without
`as`, and no two declare the same name. Beside the page goes a list of what was read, for make.
"""

import re
import sys
from pathlib import Path

IMPORT = re.compile(r'^import \{[^}]*\} from "(.+)";\n', re.MULTILINE)
EXPORT = re.compile(r"^export ", re.MULTILINE)
DECLARATION = re.compile(r"^(?:async )?(?:function|class|const|let) (\w+)", re.MULTILINE)


def assemble(index: Path, texts: dict[Path, str]) -> str:
    def read(path: Path) -> str:
        texts[path] = path.read_text(encoding="utf-8")
        return texts[path]

    def link(path: Path) -> str:
        if path in texts:
            return ""
        imported = [link(path.parent / name) for name in IMPORT.findall(read(path))]
        return "".join(imported) + EXPORT.sub("", IMPORT.sub("", texts[path]))

    def script(tag: re.Match[str]) -> str:
        code = link(index.parent / tag[1])
        names = DECLARATION.findall(code)
        if twice := {name for name in names if names.count(name) > 1}:
            sys.exit(f"{index}: more than one module declares {', '.join(sorted(twice))}")
        return f'<script type="module">\n{code}</script>'

    def style(tag: re.Match[str]) -> str:
        return f"<style>\n{read(index.parent / tag[1])}</style>"

    page = re.sub(r'<link rel="stylesheet" href="(.+)">', style, read(index))
    return re.sub(r'<script type="module" src="(.+)"></script>', script, page)


def main(index: str, output: str, dependencies: str) -> None:
    texts: dict[Path, str] = {}
    Path(output).write_text(assemble(Path(index), texts), encoding="utf-8")
    inputs = " ".join(str(path).replace(" ", "\\ ") for path in texts)
    Path(dependencies).write_text(f"{output}: {inputs}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
