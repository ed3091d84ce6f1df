"""The tools that read an export find in it what the report shows."""

import random
import re
from collections import Counter

import pytest

from support.exports import (
    callgrind_costs,
    callgrind_functions,
    dot_graph,
    each_flame_box,
    flame_boxes,
    pprof,
    pprof_top,
    read,
    svg_texts,
)
from support.made_up import PERIOD, Frame, MadeUpSession
from support.programs import WORKLOADS, compile_program

pytestmark = pytest.mark.exports

SESSION = ("-s", "./made.db")
ENDS = ("[root]", "[truncated]")
FILTERS = [
    (),
    ("--focus", "f[12]$"),
    ("--ignore", "libm"),
    ("--hide", "f[0-4]$"),
    ("--show", r"g\d|file1\.c"),
    ("--focus", "f3|g1", "--ignore", "g2", "--hide", "libm"),
]
SELECTIONS = [
    ("--no-inline",),
    ("--process", "p1", "--cpu", "1"),
    ("--thread", "201", "--time", "2s..7s"),
    ("--module", "libm"),
    ("--event", "instructions"),
]


def write_random_session(seed):
    """Stacks with recursion, inlining and missing roots, in several threads and events."""
    choose = random.Random(seed)
    events = ("cycles", "instructions", "cache-misses")

    def chain():
        letter, module = choose.choice([("f", "program"), ("f", "program"), ("g", "libm.so.6")])
        numbers = choose.choices(range(8), k=choose.choice([1, 1, 2, 3]))
        return [
            Frame(f"{letter}{n}", module, f"/source/file{n % 3}.c", choose.randint(1, 4), i > 0)
            for i, n in enumerate(numbers)
        ]

    with MadeUpSession("made.db", events, cpu_time_ns=3 * 10**9) as session:
        for _ in range(400):
            process = choose.randint(1, 2)
            session.add(
                [frame for _ in range(choose.randint(1, 6)) for frame in chain()],
                choose.randint(1, 20),
                event=choose.choice(events),
                time=choose.uniform(0, 10),
                cpu=choose.randint(0, 1),
                truncated=choose.random() < 0.1,
                process=f"p{process}",
                pid=100 * process,
                tid=100 * process + choose.randint(0, 1),
            )


def reported(client, key, *arguments):
    costs = Counter()
    for row in client.rows(*arguments):
        costs[row["function"]] += row[key]
    return +costs


def functions_in(costs):
    return Counter({name: cost for name, cost in costs.items() if name not in ENDS})


def export(client, *arguments, files=("p.pb.gz", "p.callgrind", "p.dot", "flame.svg")):
    for file in files:
        client.run("export", "-o", file, *arguments)


def check_flame_graph(client, *arguments, is_made_up=True):
    expected = Counter()
    per_sample = PERIOD if "--event" in arguments else 1  # an event is folded as its count
    for (_, *stack), count in client.stacks(*arguments).items():
        expected.update(
            {
                tuple(name.removesuffix("_[k]") for name in stack[:n]): count // per_sample
                for n in range(len(stack) + 1)
            }
        )

    # Two functions may have one name, as _start does in a program and in its loader.
    drawn = Counter()
    kept = flame_boxes("flame.svg")[()].percent / 100
    for stack, box in each_flame_box("flame.svg"):
        drawn[stack] += box.samples
        # A width is a share of the summed periods, which vary in a real recording. The tooltip's
        # share is also of those that a filter has left out.
        assert box.width * kept == pytest.approx(box.percent, abs=0.11)
        if is_made_up:
            assert box.width == pytest.approx(100 * box.samples / expected[()], abs=1e-4)
    assert drawn == expected


def check_boxes_nest():
    boxes, ends = flame_boxes("flame.svg"), Counter()
    for stack, box in sorted(boxes.items(), key=lambda item: item[1].left):
        parent = boxes[stack[:-1]]
        assert max(parent.left, ends[len(stack)]) <= box.left + 1e-4
        ends[len(stack)] = box.left + box.width
        assert ends[len(stack)] <= parent.left + parent.width + 1e-4


@pytest.mark.parametrize("seed, options", list(enumerate(FILTERS + SELECTIONS)))
def test_every_export_of_a_random_session_agrees_with_the_report(client, seed, options):
    write_random_session(seed)
    arguments = (*SESSION, *options)
    export(client, *arguments)
    own, total = (reported(client, key, *arguments) for key in ("self_samples", "total_samples"))
    assert len(own) >= 5

    assert [functions_in(costs) for costs in pprof_top("p.pb.gz")] == [own, total]
    assert callgrind_costs("p.callgrind")["PROGRAM TOTALS"] == own.total()
    assert callgrind_functions("p.callgrind") == own
    assert functions_in(callgrind_functions("p.callgrind", "--inclusive=yes")) == total
    graph = dot_graph("p.dot")
    assert (graph.own, functions_in(graph.total)) == (own, total)
    check_flame_graph(client, *arguments)
    check_boxes_nest()


@pytest.mark.once
@pytest.mark.parametrize("options", FILTERS[1:])
def test_the_filters_of_pprof_give_the_same_numbers_as_ours(client, options):
    write_random_session(100)
    export(client, *SESSION, files=["p.pb.gz"])

    ours = [reported(client, key, *SESSION, *options) for key in ("self_samples", "total_samples")]
    assert 0 < ours[1].total() < reported(client, "total_samples", *SESSION).total()
    assert [functions_in(costs) for costs in pprof_top("p.pb.gz", *options)] == ours


def test_every_event_is_exported(client):
    write_random_session(101)
    export(client, *SESSION)

    for event in ("cycles", "instructions", "cache-misses"):
        samples = reported(client, "self_samples", *SESSION, "--event", event)
        expected = Counter({name: count * PERIOD for name, count in samples.items()})
        assert pprof_top("p.pb.gz", measure=event)[0] == expected
        assert callgrind_functions("p.callgrind", event=event.replace("-", "_")) == expected

    seconds = {name: ns / 1e9 for name, ns in pprof_top("p.pb.gz", measure="cpu")[0].items()}
    assert seconds == pytest.approx(dict(reported(client, "self_s", *SESSION)), abs=1e-5)
    assert callgrind_costs("p.callgrind", event="cpu_ns")["PROGRAM TOTALS"] == pytest.approx(3e9)
    assert "Type: cpu" in pprof("p.pb.gz", "-top")


def test_an_event_that_is_not_time_is_not_given_as_time(client):
    with MadeUpSession("made.db", ["page-faults"], cpu_time_ns=10**9) as session:
        session.add(["main"], 3)
    export(client, *SESSION)

    assert "Type: page-faults" in pprof("p.pb.gz", "-top")
    assert "events: samples page_faults\n" in open("p.callgrind").read()
    assert flame_boxes("flame.svg")[()].details == ["3.00 M, 100%, 3 samples"]


def test_pprof_selects_by_the_labels_of_process_and_thread(client):
    with MadeUpSession("made.db") as session:
        session.add(["serve"], 1, process="server", pid=10)
        session.add(["serve"], 2, process="server", pid=10, thread="pool", tid=11)
        session.add(["serve"], 4, process="client", pid=20)
    export(client, *SESSION)

    for label, samples in {"process=server": 3, "pid=20": 4, "thread=pool": 2, "tid=10": 1}.items():
        assert pprof_top("p.pb.gz", f"-tagfocus={label}")[0] == {"serve": samples}


def test_a_recording_keeps_its_lines_inlines_and_binaries(hotline):
    ray = compile_program(WORKLOADS / "ray/ray.c")
    hotline.run("record", ray, 600)
    export(hotline)
    own = reported(hotline, "self_samples")

    assert pprof_top("p.pb.gz")[0] == own
    assert callgrind_functions("p.callgrind") == own
    assert dot_graph("p.dot").own["vdot"] == own["vdot"]
    check_flame_graph(hotline, is_made_up=False)

    line = hotline.rows("--by", "function,line", "--focus", "vdot")[0]
    place = f"vdot {line['file']}:{line['line']}"
    assert pprof_top("p.pb.gz", "-lines")[0][place] == line["self_samples"]
    source = read("callgrind_annotate", "--show=samples", "--show-percs=no", "p.callgrind")
    text = open(line["file"]).readlines()[line["line"] - 1]
    assert re.search(rf"(?m)^ *{line['self_samples']:,} +{re.escape(text.strip())}", source)

    top = pprof("p.pb.gz", "-top")
    assert "File: ray\n" in top and "vdot (inline)" in top
    assert re.search(r"Build ID: \w+", read("readelf", "-n", ray))[0] in top

    # This works only if the mapping leads pprof from each address to the instruction in the file.
    listing = pprof("p.pb.gz", "-sample_index=samples", "-disasm=nearest")
    counts = re.findall(r"(?m)^ +(\d+) +\d+ +[0-9a-f]+: ", listing)
    assert sum(map(int, counts)) == reported(hotline, "self_samples", "--no-inline")["nearest"]


def test_callgrind_has_the_line_of_each_call_and_of_code_from_another_file(client, folder):
    (folder / "a.c").write_text("first call\nsecond call\nown work\n")
    with MadeUpSession("made.db") as session:
        session.add([Frame("main", file="a.c", line=1), Frame("work", "libw.so", "w.c")], 5)
        session.add([Frame("main", file="a.c", line=2), Frame("work", "libw.so", "w.c")], 7)
        session.add([Frame("main", file="a.c", line=3)], 2)
        session.db.execute(
            "UPDATE locations SET file_id = ? WHERE line = 3", [session.file("program", "b.h")]
        )
    export(client, *SESSION)

    text = read("callgrind_annotate", "--show=samples", "--show-percs=no", "p.callgrind", "a.c")
    assert re.search(r"first call\s+5 +=> w.c:work.*\s+0 +second call\s+7 +=> w.c:work", text)
    assert re.search(r"(?m)^ *2 +b.h:main", text)


def test_the_call_graph_counts_recursion_once_and_bridges_what_it_leaves_out(client):
    with MadeUpSession("made.db") as session:
        session.add(["main", "walk", "walk", "walk", "visit"], 600)
        for i in range(400):
            session.add(["main", f"handler{i}", "malloc"], 1)
    export(client, *SESSION, files=["p.dot", "p.svg"])

    edges = dot_graph("p.dot").edges
    assert edges["walk", "walk"] == edges["main", "walk"] == (600, "solid")
    assert edges["main", "malloc"] == (394, "dashed")
    assert any(
        text.startswith("showing 10 of 404 functions, with 100%") for text in svg_texts("p.svg")
    )


def test_a_deep_chain_of_callers_does_not_crowd_out_the_hot_spots(client):
    with MadeUpSession("made.db") as session:
        for i in range(5):
            session.add([*(f"layer{depth}" for depth in range(300)), f"hot{i}"], 20)
    export(client, *SESSION)

    graph = dot_graph("p.dot")
    assert len(graph.total) == 80
    assert graph.own == {f"hot{i}": 20 for i in range(5)}
    assert {callee for _, callee in graph.edges} == set(graph.total) - {"layer0"}


def test_a_flame_graph_keeps_its_widest_boxes_when_there_are_too_many(client):
    with MadeUpSession("made.db") as session:
        for i in range(300):
            session.add([f"task{i}", *["deeper"] * 99], 1 + i)
    export(client, *SESSION, files=["flame.svg"])

    boxes = flame_boxes("flame.svg")
    assert 19_000 < len(boxes) <= 20_000
    assert ("task299", *["deeper"] * 99) in boxes and ("task50",) not in boxes
    assert boxes[()].samples == sum(range(301))
