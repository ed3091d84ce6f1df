#!/usr/bin/env python3
"""Usage: render.py SCDOC PAGE [HOTLINE]. Prints the page as roff.

@COMMANDS@ becomes the reference of every command, which the client writes from its tables of
options. Without a client that can run here, as in a cross build, it is left out.
"""

import subprocess
import sys


def main(scdoc: str, page: str, hotline: str = "") -> None:
    reference = subprocess.check_output([hotline, "__manual"], encoding="utf-8") if hotline else ""
    with open(page, encoding="utf-8") as file:
        text = file.read().replace("@COMMANDS@", reference)
    subprocess.run([scdoc], input=text, encoding="utf-8", check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
