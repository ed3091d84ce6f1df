"""Includes run one way, and a module's name and its externs are its own."""

import re
import subprocess
from collections import defaultdict
from pathlib import PurePath

import pytest

from support.programs import ROOT
from support.sources import files, objects

pytestmark = pytest.mark.lint

# What each folder may include beside itself. A file's entry adds to its folder's.
MAY_INCLUDE = {
    "lib/": (),
    "lib/worker/probe_plan.h": ("bpf/probes.h",),
    "bpf/": ("lib/",),
    "agent/": ("lib/agent/",),
    "daemon/": ("lib/", "bpf/"),
    "worker/": ("lib/", "bpf/probes.h"),
    "query/session/": ("lib/",),
    "query/profile/": ("lib/", "query/session/"),
    "query/views/": ("lib/", "query/session/", "query/profile/"),
    "client/": ("lib/", "query/"),
}
SOURCES = files("*.c", "*.h", outside=("tests/", "bench/"))


def shared(pairs):
    """The names that have more than one owner."""
    owners = defaultdict(set)
    for name, owner in pairs:
        owners[name].add(owner)
    assert len(owners) > 100
    return {name: sorted(found) for name, found in owners.items() if len(found) > 1}


def includes(path):
    """The headers of the tree that a file includes, however it spells them."""
    for name in re.findall(r'(?m)^\s*#\s*include\s*["<](.+?)[">]', (ROOT / path).read_text()):
        places = (folder / name for folder in ((ROOT / path).parent, ROOT))
        if header := next((place for place in places if place.exists()), None):
            yield str(header.resolve().relative_to(ROOT))


def test_every_source_is_in_a_folder_with_rules():
    assert [path for path in SOURCES if not path.startswith(tuple(MAY_INCLUDE))] == []


def test_includes_run_one_way():
    def is_allowed(path, header):
        rules = ((own, *others) for own, others in MAY_INCLUDE.items() if path.startswith(own))
        return any(map(header.startswith, rules))

    edges = [(path, header) for path in SOURCES for header in includes(path)]
    assert len(edges) > len(SOURCES)
    assert [edge for edge in edges if not is_allowed(*edge)] == []


def test_no_two_modules_share_a_name():
    modules = (PurePath(path).with_suffix("") for path in SOURCES)
    assert shared((module.name, str(module)) for module in modules if module.name != "main") == {}


@pytest.mark.once
def test_no_two_modules_define_one_extern(build):
    """Also where they are in different programs, and the linker would not mind."""
    sources = {str(file): path for path, file in objects(build).items() if path in SOURCES}
    command = ["nm", "--extern-only", "--defined-only", "--portability", "-A", *sources]
    symbols = re.findall(r"(?m)^(.+): (\w+) ", subprocess.check_output(command, text=True))
    assert shared((name, sources[file]) for file, name in symbols if name != "main") == {}
