"""The scripts' set-up asks apt for the packages that this distribution has."""

import os
import subprocess

import pytest

from support.programs import ROOT

pytestmark = pytest.mark.scripts

# Like apt's, the answer is translated and goes on after the line that matters.
APT_CACHE = """#!/bin/sh
if [ "$LC_ALL" = C ]; then word=Candidate; else word=Installationskandidat; fi
printf '%s:\\n  %s: %s\\n' "$2" "$word" "$CANDIDATE"
exec seq 100000
"""
APT_GET = '#!/bin/sh\necho "$@" >asked\n'
INSTALL = """
set -euo pipefail
. "$0"
is_installed() { false; }
install_packages packages.txt
"""


@pytest.mark.parametrize(
    "candidate, package", [("7.1.0+6.1.195-1", "bpftool"), ("(none)", "linux-tools-generic")]
)
def test_bpftool_comes_from_the_package_that_apt_offers(tmp_path, candidate, package):
    for name, text in {"apt-cache": APT_CACHE, "apt-get": APT_GET}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "packages.txt").write_text("bpftool\n")

    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CANDIDATE": candidate}
    command = ["bash", "-c", INSTALL, ROOT / "scripts/lib/setup.sh"]
    subprocess.run(command, cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "asked").read_text().split()[-1] == package


def test_an_old_library_gets_one_clear_line(tmp_path):
    (tmp_path / "libbpf.pc").write_text("Name: libbpf\nDescription: old\nVersion: 0.5.0\n")
    script = 'set -eu; . "$root/scripts/lib/setup.sh"; build build'
    env = {**os.environ, "root": str(ROOT), "PKG_CONFIG_PATH": str(tmp_path)}
    command = ["bash", "-c", script]
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    _, cause, _ = result.stderr.splitlines()
    assert result.returncode == 1 and all(word in cause for word in ("libbpf", "1.1", "0.5.0"))
