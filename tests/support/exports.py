"""Reads exports with the tools that they are meant for."""

import json
import re
import subprocess
from collections import Counter
from typing import NamedTuple
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"
HARMLESS = "Main binary filename not available|expression matched no samples|as range, not regexp"


def read(*command):
    """What a tool prints, given that it has no complaint."""
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
    complaints = [line for line in result.stderr.splitlines() if not re.search(HARMLESS, line)]
    assert result.returncode == 0 and not complaints, result.stderr
    return result.stdout


def pprof(path, *options):
    return read("go", "tool", "pprof", *options, path)


def pprof_top(path, *options, measure="samples"):
    """Self and total by name."""
    unit = ["-unit=ns"] if measure == "cpu" else []
    options = ["-top", "-nodefraction=0", f"-sample_index={measure}", *unit, *options]
    row = (
        r"(?m)^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+%  (.*?)(?: \((?:partial-)?inline\))?$"
    )
    own, total = Counter(), Counter()
    for flat, cumulative, name in re.findall(row, pprof(path, *options)):
        own[name] += int(flat)
        total[name] += int(cumulative)
    return +own, +total


def callgrind_costs(path, *options, event="samples"):
    """Cost by `file:function [object]`, and under PROGRAM TOTALS."""
    options = ["--threshold=100", "--auto=no", "--show-percs=no", f"--show={event}", *options]
    rows = re.findall(r"(?m)^ *([\d,]+) +(.+)$", read("callgrind_annotate", *options, path))
    return +Counter({name: int(cost.replace(",", "")) for cost, name in rows})


def callgrind_functions(path, *options, **event):
    costs = Counter()
    for name, cost in callgrind_costs(path, *options, **event).items():
        if ":" in name:
            costs[re.sub(r" \[.*\]$", "", name.split(":", 1)[1])] += cost
    return costs


class Graph(NamedTuple):
    own: Counter
    total: Counter
    edges: dict  # samples and style, by caller and callee


def dot_graph(path):
    graph = json.loads(read("dot", "-Tdot_json", path))
    names, own, total, edges = {}, Counter(), Counter(), {}
    for node in graph.get("objects", []):
        name = names[node["_gvid"]] = node["label"].split("\\n")[0]
        in_all, here = re.findall(r"\d+", node["tooltip"].replace(",", ""))
        total[name] += int(in_all)
        own[name] += int(here)
    for edge in graph.get("edges", []):
        samples = int(edge["tooltip"].split()[0].replace(",", ""))
        edges[names[edge["tail"]], names[edge["head"]]] = (samples, edge.get("style", "solid"))
    return Graph(+own, +total, edges)


def svg_texts(path):
    return [text.text for text in ElementTree.parse(path).iter(SVG + "text")]


class Box(NamedTuple):
    details: list
    left: float
    width: float
    fill: str

    @property
    def percent(self):
        return float(re.search(r"([\d.]+)%", self.details[0])[1])

    @property
    def samples(self):
        return int(re.search(r"([\d,]+) sample", self.details[0])[1].replace(",", ""))


def each_flame_box(path):
    """Each box after the names on the way to it, which for the root are ()."""
    stacks = []
    for group in ElementTree.parse(path).iter(SVG + "g"):
        title, rect, _ = group
        name, *details = title.text.split("\n")
        stacks.append((*stacks[int(group.get("data-parent"))], name) if stacks else ())
        left, width = (float(rect.get(key).rstrip("%")) for key in ("x", "width"))
        yield stacks[-1], Box(details, left, width, rect.get("fill"))


def flame_boxes(path):
    return dict(each_flame_box(path))
