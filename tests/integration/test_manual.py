"""The manual pages, as man(1) shows them."""

import re
import subprocess

import pytest

pytestmark = [pytest.mark.packaging, pytest.mark.once]


def shown(page):
    result = subprocess.run(
        ["man", "--warnings", "--nh", "--nj", "-l", page],
        env={"PATH": "/usr/bin", "MANWIDTH": "200", "LC_ALL": "C.UTF-8"},
        capture_output=True,
        encoding="utf-8",
    )
    assert (result.returncode, result.stderr) == (0, "")
    return " ".join(result.stdout.split())


def test_the_manual_has_every_line_of_every_commands_help(client):
    page = shown(client.build / "man/hotline.1")
    commands = re.findall(r"^  (\S+)", client.run("--help").stdout.split("Examples")[0], re.M)
    assert {"record", "report", "doctor"} <= set(commands)

    for command in commands:
        for line in client.run(command, "--help").stdout.removeprefix("Usage:").splitlines():
            assert " ".join(line.split()) in page


def test_the_daemons_manual_has_its_options_and_variables(build):
    usage = subprocess.check_output([build / "hotlined", "--help"], text=True)
    page = shown(build / "man/hotlined.8")

    words = re.findall(r"--[a-z-]+|HOTLINE_\w+", usage)
    assert words and [word for word in words if word not in page] == []
