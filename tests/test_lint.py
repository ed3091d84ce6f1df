"""The linters and type checkers, over every file of their kind, or with --changed only those."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.programs import ROOT
from support.sources import changed_files, files, objects

pytestmark = pytest.mark.lint


@pytest.fixture
def chosen(pytestconfig):
    """Narrows a list of files to those that are to be checked."""

    def choose(paths):
        assert paths
        if pytestconfig.option.changed:
            paths = [path for path in paths if path in changed_files()]
        return paths or pytest.skip("none of its files has changed")

    return choose


def check(*command):
    """Returns the tool's complaints."""
    # Only Debian's own Node.js looks there without being told.
    env = {**os.environ, "NODE_PATH": "/usr/share/nodejs"}
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    return f"{command[0]} failed:\n{result.stdout}{result.stderr}" if result.returncode else ""


def test_clang_format(chosen):
    assert not check("clang-format", "--dry-run", "--Werror", *chosen(files("*.c", "*.h", "*.cc")))


def test_no_line_of_c_is_too_long(chosen):
    """clang-format leaves a string that it cannot break."""
    paths = chosen(files("*.c", "*.h", outside=("tests/programs/",)))
    lines = ((path, line) for path in paths for line in (ROOT / path).read_text().split("\n"))
    assert not [(path, line) for path, line in lines if len(line) > 100]


def tidy_built(build, path, object_file):
    """A file that has passed is left alone until it, its object or the rules are newer."""
    passed = object_file.with_suffix(".tidy")
    inputs = (ROOT / path, object_file, ROOT / ".clang-tidy")
    if passed.exists() and all(file.stat().st_mtime < passed.stat().st_mtime for file in inputs):
        return ""

    complaints = check("clang-tidy", "--quiet", "-p", build, path)
    if not complaints:
        passed.touch()
    return complaints


def tidy_other(build, path):
    if path.startswith("bpf/"):
        machine = os.uname().machine
        target = {"x86_64": "x86", "aarch64": "arm64"}[machine]
        flags = ["-target", "bpf", "-O2", f"-D__TARGET_ARCH_{target}"]
        flags += ["-isystem", f"/usr/include/{machine}-linux-gnu"]
    else:
        flags = ["-D_GNU_SOURCE", f"-I{build}"]
        flags += ["-std=gnu++17", "-fsized-deallocation"] if path.endswith(".cc") else []  # as g++
    return check("clang-tidy", "--quiet", path, "--", "-I.", *flags)


@pytest.mark.once
def test_clang_tidy(build, chosen):
    """A header is checked through the source file of its name."""
    built, sources = objects(build), set(files("*.c", "*.cc"))
    named = {path.replace(".h", ".c") for path in chosen(files("*.c", "*.h", "*.cc"))}

    def tidy(path):
        return tidy_built(build, path, built[path]) if path in built else tidy_other(build, path)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        complaints = "".join(pool.map(tidy, sorted(named & sources)))
    assert not complaints, complaints


def test_shellcheck(chosen):
    scripts = files("scripts/*", ".ci/*")
    scripts = [path for path in scripts if b"bash" in (ROOT / path).read_bytes().split(b"\n")[0]]
    assert not check("shellcheck", "-x", *chosen(scripts + files("*.sh", "*.bash")))


def test_python_style(chosen):
    sources = chosen(files("*.py"))
    assert not check("/usr/bin/black", "--check", "--diff", "-q", *sources)
    assert not check("/usr/bin/flake8", *sources)


@pytest.mark.once
def test_python_types(build, chosen):
    sources = chosen(files("*.py", outside=("tests/",)))
    assert not check("/usr/bin/mypy", "--cache-dir", build / "mypy", *sources)


def test_eslint(chosen):
    assert not check("/usr/bin/eslint", "--format", "unix", *chosen(files("*.js")))


@pytest.mark.parametrize("program", sorted({os.path.dirname(path) for path in files("*.js")}))
def test_javascript_types(program, chosen, tmp_path):
    """The scripts of a folder are one program."""
    chosen(files(f"{program}/*.js", f"{program}/*.ts"))
    project = {"extends": str(ROOT / "tsconfig.json"), "include": [str(ROOT / program / "*")]}
    (tmp_path / "tsconfig.json").write_text(json.dumps(project))
    assert not check("/usr/bin/tsc", "--project", tmp_path)
