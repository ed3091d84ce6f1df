"""The linters and type checkers, over every file of their kind."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.programs import ROOT

pytestmark = pytest.mark.lint


def files(*patterns, outside=()):
    """Paths from the top of the tree. The workloads are inputs, whose line numbers matter."""
    skipped = ("build", ".git/", "tests/workloads/", "debian/hotline", *outside)
    found = {str(path.relative_to(ROOT)) for p in patterns for path in ROOT.rglob(p)}
    return sorted(path for path in found if not path.startswith(skipped))


def check(*command):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return "" if result.returncode == 0 else result.stdout + result.stderr


def test_clang_format():
    assert not check("clang-format", "--dry-run", "--Werror", *files("*.c", "*.h", "*.cc"))


@pytest.mark.once
def test_clang_tidy(build):
    commands = json.loads((build / "compile_commands.json").read_text())
    built = {os.path.relpath(build / entry["file"], ROOT) for entry in commands}

    def tidy(path):
        if path in built:
            return check("clang-tidy", "--quiet", "-p", build, path)
        if path.startswith("bpf/"):
            machine = os.uname().machine
            target = {"x86_64": "x86", "aarch64": "arm64"}[machine]
            flags = ["-target", "bpf", "-O2", f"-D__TARGET_ARCH_{target}"]
            flags += ["-isystem", f"/usr/include/{machine}-linux-gnu"]
        else:
            flags = ["-D_GNU_SOURCE", f"-I{build}"]
        return check("clang-tidy", "--quiet", path, "--", "-I.", *flags)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert not "".join(pool.map(tidy, files("*.c", "*.cc")))


def test_shellcheck():
    scripts = [path for path in files("scripts/*", ".ci/*") if (ROOT / path).is_file()]
    scripts = [path for path in scripts if b"bash" in (ROOT / path).read_bytes().split(b"\n")[0]]
    assert not check("shellcheck", "-x", *scripts, *files("*.sh", "*.bash"))


def test_python_style():
    assert not check("/usr/bin/black", "--check", "--diff", "-q", *files("*.py"))
    assert not check("/usr/bin/flake8", *files("*.py"))


def test_python_types(tmp_path):
    sources = files("*.py", outside=("tests/",))
    assert not check("/usr/bin/mypy", "--cache-dir", tmp_path, *sources)
