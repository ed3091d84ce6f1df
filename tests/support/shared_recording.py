"""Lets the tests of a module start from one recording, each with a copy of its own.

A session has the paths of its binaries and sources, so a module that imports these fixtures has
its working folder at the same path in every test.
"""

import subprocess
import tempfile
from pathlib import Path

import pytest

from .programs import working_folder


@pytest.fixture(name="module_folder", scope="module")
def module_folder_fixture():
    with tempfile.TemporaryDirectory(prefix="hotline-test-") as path:
        Path(path).chmod(0o755)
        yield Path(path)


@pytest.fixture(name="folder")
def folder_fixture(module_folder):
    (module_folder / "work").mkdir()
    yield from working_folder(module_folder / "work")


@pytest.fixture(name="record_once")
def record_once_fixture(build, module_folder, folder):
    """The first test calls `record`, and later ones get the files that it left at `paths`."""

    def record_once(record, *paths):
        archive = module_folder / f"{build.name}.tar"
        if archive.exists():
            subprocess.run(["tar", "-xf", archive], check=True)
        else:
            record()
            subprocess.run(["tar", "--format=posix", "-cf", archive, *paths], check=True)

    return record_once
