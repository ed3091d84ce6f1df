#!/usr/bin/env python3
"""Writes a C header that holds files as strings: schema/tables.sql becomes tables_sql."""

import re
import sys
from pathlib import Path


def definition(path: Path) -> str:
    name = re.sub(r"\W", "_", path.name)
    lines = path.read_bytes().splitlines(keepends=True)
    literals = ['"' + "".join(f"\\{byte:03o}" for byte in line) + '"' for line in lines]
    return f"static const char {name}[] __attribute__((unused)) =\n" + "\n".join(literals) + ";\n"


def main(output: str, *inputs: str) -> None:
    Path(output).write_text("#pragma once\n" + "".join(definition(Path(p)) for p in inputs))


if __name__ == "__main__":
    main(*sys.argv[1:])
