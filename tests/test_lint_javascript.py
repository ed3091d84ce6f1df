"""ESLint and TypeScript's checker, over the scripts that the exports embed."""

import json
import os

import pytest

from support.programs import ROOT
from test_lint import check, files

pytestmark = pytest.mark.lint

SCRIPTS = files("*.js")


@pytest.fixture(autouse=True)
def debian_modules(monkeypatch):
    """Only Debian's own Node.js looks there without being told."""
    monkeypatch.setenv("NODE_PATH", "/usr/share/nodejs")


def test_eslint():
    assert SCRIPTS
    assert not check("/usr/bin/eslint", "--format", "unix", *SCRIPTS)


@pytest.mark.parametrize("program", sorted({os.path.dirname(path) for path in SCRIPTS}))
def test_types(program, tmp_path):
    """The scripts of a folder are one program."""
    project = {"extends": str(ROOT / "tsconfig.json"), "include": [str(ROOT / program / "*")]}
    (tmp_path / "tsconfig.json").write_text(json.dumps(project))
    assert not check("/usr/bin/tsc", "--project", tmp_path)
