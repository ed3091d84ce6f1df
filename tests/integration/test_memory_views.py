"""hotline memory, and the measures of memory in the other readers."""

import csv
import math
import re
from pathlib import Path

import pytest

from support import exports
from support.made_up import Frame, MadeUpSession
from support.made_up_memory import EVERY, PAGES, MadeUpMemory
from support.memory import MB, MEMORY, assert_near, totals
from support.page import Page
from support.programs import PIPES, compile_program
from support.pushing import push
from support.pushing import closed_fixture, receiver_fixture, surroundings_fixture  # noqa: F401

pytestmark = pytest.mark.memory

START = 1_700_000_000
S = ("-s", "s.hot")
STRDUP = Frame("strdup", "libc.so.6", "/usr/src/glibc/strdup.c", 42)
KEEP = ["main", Frame("keep", line=2), STRDUP]
SPIKE = ["main", Frame("spike", line=3)]
CHURN = ["main", Frame("churn", line=4)]
LATE = ["main", Frame("late", line=5)]
KEPT = 400 * EVERY
PEAK = KEPT + 100 * MB


def write_session(path="s.hot", spike=100 * MB, **options):
    """`keep` has small blocks, and frees half of them. The peak is at 3 s."""
    with MadeUpMemory(path, **options) as session:
        session.source(
            ["int main() {", "strdup(name);", "malloc(big);", "free(f());", "malloc(9);"]
        )
        session.db.execute(
            "UPDATE binaries SET path = '/usr/lib/libc.so.6' WHERE id = ?",
            (session.binary("libc.so.6"),),
        )
        session.allocate(KEEP, KEPT, time=1, samples=400, blocks=40_000)
        session.allocate(SPIKE, spike, time=3)
        session.free(SPIKE, spike, time=4)
        session.free(KEEP, KEPT // 2, time=5, samples=200)
        session.allocate(LATE, 30 * MB, time=7, pid=200, process="child")
        if "short-lived" in session.events:
            session.add(CHURN, 100, event="allocated", weight=100 * EVERY, time=6)
            for event in ("allocations", "short-lived"):
                session.add(CHURN, 100, event=event, weight=10_000, time=6)


@pytest.fixture(autouse=True)
def session(folder):
    write_session()


def lines(document, key):
    return {row["function"]: row[key] for row in document["rows"] if row[key]}


def held(client, measure, *options):
    rows = client.rows("--measure", measure, *options)
    return {row["function"]: row["self_value"] for row in rows if row["self_value"]}


def clock(seconds):
    return f"@{START + seconds}"


def test_the_peak_the_end_and_each_line(client):
    memory = client.json("memory", *S)

    assert (memory["peak_bytes"], memory["peak_time_s"]) == (PEAK, 3)
    assert memory["end_bytes"] == KEPT // 2 + 30 * MB
    assert [(moment["time_s"], moment["bytes"]) for moment in memory["timeline"]] == [
        (1, KEPT),
        (3, PEAK),
        (4, KEPT),
        (5, KEPT // 2),
        (7, KEPT // 2 + 30 * MB),
    ]
    assert lines(memory, "peak_bytes") == {"spike": 100 * MB, "keep": KEPT}
    assert lines(memory, "end_bytes") == {"late": 30 * MB, "keep": KEPT // 2}
    assert lines(memory, "allocations") == {"keep": 40_000, "churn": 10_000, "spike": 1, "late": 1}
    assert lines(memory, "short_lived") == {"churn": 10_000}
    assert lines(memory, "source")["keep"] == "strdup(name);"

    table = list(csv.DictReader(client.run("memory", *S, "--format", "csv").stdout.splitlines()))
    assert [list(row) for row in table] == [list(row) for row in memory["rows"]]


def test_only_what_was_sampled_by_chance_has_an_error(client):
    memory = client.json("memory", *S)
    assert lines(memory, "peak_bytes_error") == {"keep": EVERY * math.sqrt(400)}
    assert lines(memory, "short_lived_error") == {"churn": pytest.approx(1000, abs=10)}

    write_session("exact.hot", every=1)
    text = client.run("memory", "-s", "exact.hot").stdout
    assert "±" not in text and "All figures are exact." in text


def test_text_has_the_chart_and_the_rankings(client):
    text = client.run("memory", *S).stdout

    assert re.search(r"(?m)^126 MB ┤ {15}█{5}$", text)
    assert re.search(r"Held at the peak \(3\.00 s\): 126 MB ±1\.31 MB\n.*\n.*program\.c:3", text)
    assert re.search(r"not freed at the end.*: 43\.1 MB.*\n.*\n.*30\.0 MB.*program\.c:5", text)
    assert re.search(r"Short-lived.*\n.*\n *100% +10\.0 k .*churn +free\(f\(\)\);", text)
    first_only = client.run("memory", *S, "--limit", 1).stdout
    assert "spike" in first_only and "keep" not in first_only


def test_pages_are_never_called_leaks(client):
    write_session("pages.hot", measures=PAGES)
    text = client.run("memory", "-s", "pages.hot").stdout

    assert "Resident at the end: 43.1 MB" in text and "leak" not in text.lower()
    assert lines(client.json("memory", "-s", "pages.hot"), "touched_bytes")["keep"] == KEPT


@pytest.mark.parametrize(
    "options, peak, time, end",
    [
        (["--time", "4s..6s"], KEPT, 4, KEPT // 2),
        (["--time", "3.5s..3.6s"], PEAK, 3.5, PEAK),
        (["--since", clock(4), "--until", clock(6)], KEPT, 4, KEPT // 2),
        (["--process", "child"], 30 * MB, 7, 30 * MB),
        (["--module", "libc"], KEPT, 1, KEPT // 2),
        (["--time", "11s.."], 0, None, 0),
    ],
)
def test_a_filter_has_its_own_peak_and_end(client, options, peak, time, end):
    memory = client.json("memory", *S, *options)
    assert (memory["peak_bytes"], memory["peak_time_s"], memory["end_bytes"]) == (peak, time, end)


def test_focus_shows_a_part_of_the_whole_peak(client):
    memory = client.json("memory", *S, "--focus", "keep")

    assert lines(memory, "peak_bytes") == {"keep": KEPT}
    assert memory["timeline"][1] == {"time_s": 3, "bytes": PEAK, "matching_bytes": KEPT}


@pytest.mark.parametrize(
    "command, status, words",
    [
        (["memory", "-s", "cpu.hot"], 1, "Record with --memory for the resident pages"),
        (["report", "-s", "cpu.hot", "--measure", "leaked"], 1, "Record again with --heap."),
        (["memory", *S, "--measure", "resident"], 1, "Record again with --memory."),
        (["memory", *S, "--measure", "cpu"], 2, "'cpu' is not a measure of memory"),
        (["memory", *S, "--cpu", 0], 2, "memory cannot be split by CPU"),
        (["tree", *S, "--event", "allocated", "--cpu", 0], 2, "memory cannot be split by CPU"),
        (["report", *S, "--measure", "leaked", "--by", "cpu"], 2, "memory cannot be split by CPU"),
    ],
)
def test_what_cannot_be_shown_is_refused(client, command, status, words):
    with MadeUpSession("cpu.hot") as session:
        session.add(["main"], 1)
    assert words in client.run(*command, status=status).stderr


def test_the_heading_names_what_was_sampled_and_the_moment(client):
    def heading(*options):
        return client.run("report", *S, *options).stdout

    assert "100 samples of cpu-clock\n" in heading()
    assert "401 samples of the heap\n" in heading("--measure", "heap-peak")
    assert "heap: 126 MB ±1.31 MB at the peak (3.00 s)," in heading("--measure", "heap-peak")
    assert "26.2 MB ±1.31 MB at 2.00 s," in heading("--measure", "leaked", "--time", "..2s")
    assert "had been freed" in heading("--measure", "leaked", "--time", "..0.5s")


@pytest.mark.parametrize(
    "sampled, kernels, words",
    [
        (98.8 * MB, 100 * MB, "samples are 1.2% below the kernel's figure"),
        (10.5 * MB, 12 * MB, "samples are 12.5% below the kernel's figure"),
        (150 * MB, 100 * MB, "samples are 50.0% above the kernel's figure"),
        (0.1 * MB, 0.4 * MB, "75.0% below the kernel's figure, but only by 300 kB"),
    ],
)
def test_the_trust_line_has_the_gap_to_the_kernel(client, sampled, kernels, words):
    columns = dict(mean_sampled=round(sampled), mean_by_kernel=round(kernels))
    write_session("pages.hot", measures=PAGES, columns=columns)
    report = ("report", "-s", "pages.hot", "--measure", "resident")

    assert client.run(*report).stdout.splitlines()[1].endswith(words)
    gap_pct = client.json(*report)["session"]["kernel_gap_pct"]
    assert gap_pct == pytest.approx(100 * (sampled / kernels - 1))
    assert client.session("pages.hot")["kernel_gap_pct"] is None


def test_lost_frees_are_said_to_look_like_leaks(client):
    write_session("lossy.hot", columns=dict(lost_frees=12))
    report = ("report", "-s", "lossy.hot", "--measure")

    assert "; 12 lost frees look like leaks\n" in client.run(*report, "leaked").stdout
    assert client.json(*report, "heap-peak")["session"]["lost_frees"] == 12
    assert "lost frees" not in client.run(*report, "allocated").stdout


def test_a_heap_that_is_not_where_the_memory_is_points_to_the_pages(client):
    write_session("large.hot", peak_rss_kib=1_000_000)
    write_session("usual.hot", peak_rss_kib=150_000)
    with MadeUpMemory("empty.hot"):
        pass

    text = client.run("memory", "-s", "large.hot").stdout
    assert "126 MB, is far below the peak RSS, 1.02 GB; record --memory" in text
    assert "--memory" not in client.run("memory", "-s", "usual.hot").stdout
    text = client.run("memory", "-s", "empty.hot").stdout
    assert "no allocation was sampled" in text and "record --memory" in text
    assert client.json("memory", "-s", "empty.hot")["rows"] == []


def test_cpu_time_has_no_rows_for_what_only_allocated(client):
    assert [row["function"] for row in client.rows(*S)] == ["main"]
    assert client.json("sql", *S, "SELECT function FROM hot_functions")["rows"] == [
        {"function": "main"}
    ]


@pytest.mark.parametrize("measure", ["allocated", "short-lived", "leaked", "heap-peak"])
def test_views_and_exports_agree_with_the_report(client, measure):
    options = (*S, "--measure", measure)
    reported = held(client, measure, *S)

    for view in ("tree", "graph"):
        assert lines(client.json(view, *options), "self_value") == reported
    annotated = client.json("annotate", *options, "program.c")["rows"]
    assert max(row["total_value"] for row in annotated) == sum(reported.values())
    assert {stack[-1]: size for stack, size in client.stacks(*options).items()} == reported

    client.run("export", *options, "-o", "flame.svg")
    assert {path[-1] for path in exports.flame_boxes("flame.svg") if path} >= set(reported)

    client.run("export", *S, "-o", "p.callgrind")
    event = measure.replace("-", "_") + ("" if measure == "short-lived" else "_bytes")
    assert exports.callgrind_functions("p.callgrind", event=event) == reported

    sql = f"SELECT stack, weight FROM stacks WHERE event = '{measure}'"
    rows = client.json("sql", *S, sql)["rows"]
    assert {row["stack"].split(";")[-1]: row["weight"] for row in rows} == reported


def pprof_values(option):
    top = exports.pprof("p.pb.gz", "-top", "-nodefraction=0", "-unit=B", option)
    rows = re.findall(r"(?m)^ *([1-9]\d*)B? +\S+% +\S+% +\S+ +\S+%  (.*)$", top)
    return {name: int(value) for value, name in rows}


def test_pprof_has_the_sample_types_of_a_heap_profile(client):
    client.run("export", *S, "-o", "p.pb.gz")
    assert pprof_values("-alloc_space") == held(client, "allocated", *S)
    assert pprof_values("-alloc_objects") == held(client, "allocations", *S)
    assert pprof_values("-sample_index=inuse_space") == {"late": 30 * MB, "strdup": KEPT // 2}
    assert pprof_values("-inuse_objects") == {"late": 1, "strdup": 20_000}

    client.run("export", *S, "--measure", "leaked", "--time", "2s..4s", "-o", "p.pb.gz")
    assert "Type: inuse_space" in exports.pprof("p.pb.gz", "-top")
    assert pprof_values("-inuse_objects") == {"spike": 1, "strdup": 40_000}
    assert pprof_values("-sample_index=heap-peak") == {"spike": 100 * MB, "strdup": KEPT}

    client.run("export", *S, "--cpu", 0, "-o", "p.pb.gz")
    assert "space" not in exports.pprof("p.pb.gz", "-raw")


def test_push_sends_flows_and_no_levels(client, receiver):
    assert "memory that is held is not sent" in push(client, receiver, session="s.hot")
    sent = {name.split(":")[0] for request in receiver.requests for name in request.types()}
    assert sent == {"samples", "cpu", "alloc_space", "alloc_objects", "short_lived"}


def test_sql_has_levels_at_any_time(client):
    def select(sql):
        return [tuple(row.values()) for row in client.json("sql", *S, sql)["rows"]]

    assert select(
        "SELECT stack, weight FROM levels WHERE event = 'leaked'"
        " AND from_ns <= 3.5e9 AND (until_ns IS NULL OR until_ns > 3.5e9) ORDER BY weight"
    ) == [("main;keep;strdup", KEPT), ("main;spike", 100 * MB)]
    assert select("SELECT time_ns / 1e9, weight FROM level_totals WHERE event = 'heap-peak'") == [
        (moment["time_s"], moment["bytes"]) for moment in client.json("memory", *S)["timeline"]
    ]


def test_a_saved_cut_begins_with_what_was_held(client):
    cut = ("--since", clock(4), "--until", clock(8))
    client.run("save", *S, *cut, "-o", "cut.hot")

    memory = client.json("memory", "-s", "cut.hot")
    assert memory["rows"] == client.json("memory", *S, *cut)["rows"]
    assert [(moment["time_s"], moment["bytes"]) for moment in memory["timeline"]] == [
        (0, KEPT),
        (1, KEPT // 2),
        (3, KEPT // 2 + 30 * MB),
    ]

    client.run("save", *S, "--since", clock(2), "--until", clock(5), "-o", "cut.hot")
    events = client.json("info", "cut.hot")["events"]
    sums = {event["event"]: event["sampled_total"] for event in events}
    assert (sums["leaked"], sums["heap-peak"], sums["allocated"]) == (KEPT, PEAK, 100 * MB)


def test_a_cut_adds_up_threads_that_it_joins(client):
    with MadeUpMemory("twins.hot") as session:
        session.allocate(SPIKE, 10 * MB, time=1)
        session.allocate(SPIKE, 20 * MB, time=2, tid=7)
        session.db.execute("UPDATE threads SET tid = 100")

    client.run("save", "-s", "twins.hot", "--since", clock(1), "-o", "cut.hot")
    assert held(client, "leaked", "-s", "cut.hot") == {"spike": 30 * MB}


def test_a_merge_keeps_flows_and_says_that_it_has_no_levels(client):
    write_session("a.hot", peak_rss_kib=900, started_ns=(START - 100) * 10**9)
    write_session("b.hot", peak_rss_kib=500)
    both = ("-s", "a.hot", "-s", "b.hot")

    memory = client.json("memory", *both)
    assert (memory["peak_bytes"], memory["timeline"]) == (None, [])
    assert lines(memory, "allocated_bytes")["spike"] == 200 * MB
    assert memory["session"]["peak_rss_bytes"] == 900 * 1024
    assert "are left out: leaked, heap-peak" in client.run("memory", *both).stdout
    refusal = client.run("report", *both, "--measure", "leaked", status=1).stderr
    assert "Read one session at a time." in refusal


def gate(client, measure, before, after, status):
    options = ("--measure", measure, "--fail-above", 5)
    return client.run("diff", before, after, *options, status=status)


@pytest.mark.parametrize("measure", ["heap-peak", "allocated"])
def test_one_larger_block_is_a_regression(client, measure):
    write_session("after.hot", spike=120 * MB, duration_ns=50 * 10**9)

    result = gate(client, measure, "s.hot", "after.hot", status=1)
    assert re.search(r"100 MB +120 MB +\+20\.0 MB.* spike", result.stdout)
    assert "smaller --heap-every" in result.stdout
    gate(client, measure, "after.hot", "s.hot", status=0)


def leak(path, samples, **options):
    with MadeUpMemory(path, **options) as session:
        session.allocate(SPIKE, 50 * MB, time=1)
        session.free(SPIKE, 50 * MB, time=2)
        if samples:
            session.allocate(KEEP, samples * EVERY, time=3, samples=samples, blocks=samples * 100)
    return path


@pytest.mark.parametrize(
    "before, after, status", [(100, 120, 0), (100, 200, 1), (0, 0, 0), (0, 1, 0), (0, 30, 1)]
)
def test_small_blocks_must_grow_beyond_their_noise(client, before, after, status):
    result = gate(client, "leaked", leak("a.hot", before), leak("b.hot", after), status)
    assert ("grew from" in result.stderr) == bool(status)


def test_one_exact_side_leaves_the_noise_of_the_other(client):
    gate(client, "leaked", leak("a.hot", 100), leak("b.hot", 120, every=1), status=0)
    gate(client, "leaked", leak("c.hot", 100, every=1), "b.hot", status=1)


def test_a_heap_that_was_not_seen_passes_no_gate(client):
    with MadeUpMemory("empty.hot"):
        pass
    assert "nothing to judge" in gate(client, "leaked", "s.hot", "empty.hot", status=1).stderr


def test_a_peak_is_judged_by_its_height(client):
    for path, sizes in (("a.hot", (60, 40)), ("b.hot", (40, 60))):
        with MadeUpMemory(path) as session:
            session.allocate(SPIKE, sizes[0] * MB, time=1)
            session.allocate(LATE, sizes[1] * MB, time=2)

    gate(client, "heap-peak", "a.hot", "b.hot", status=0)
    gate(client, "leaked", "a.hot", "b.hot", status=1)


def test_ranges_of_a_level_are_not_scaled(client):
    ranges = (f"{clock(1)}..{clock(2)}", f"{clock(2)}..{clock(6)}")
    total = client.json("diff", *S, *ranges, "--measure", "heap-peak")["total"]
    assert (total["before_value"], total["after_value"]) == (KEPT, PEAK)


def on_page(page):
    rows = page.table("functions")
    return {row["function"]: row["self_value"] for row in rows if row["self_value"]}


@pytest.mark.parametrize(
    "measure, time, filters",
    [
        ("leaked", "2s..4s", []),
        ("leaked", "4s..6s", ["--mine"]),
        ("heap-peak", "3.5s..3.6s", []),
        ("heap-peak", "2s..9s", ["--focus", "keep|late"]),
    ],
)
def test_the_page_takes_a_level_as_the_report_does(client, browser, measure, time, filters):
    client.run("export", *S, *filters, "-o", "page.html")
    page = Page(browser, "page.html", f"functions?measure={measure}&time={time}")
    page.reload()

    assert on_page(page) == held(client, measure, *S, *filters, "--time", time) != {}
    assert not browser.problems()


def test_the_page_draws_memory_over_time(client, browser):
    def heights(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.style.height)"
        return [round(float(height[:-1])) for height in browser.run(script, selector)]

    client.run("export", *S, "-o", "page.html")
    page = Page(browser, "page.html")
    course = [21] * 20 + [100] * 10 + [21] * 10 + [10] * 20 + [34] * 30
    assert page.text("#memory") == "Heap, peak 126 MB"
    assert heights("#memory div") == course

    page.choose_measure("heap-peak")
    assert heights("#bars .bin") == course and not page.text("#memory")
    page.drag(0.455, 0.605)
    assert "measure=heap-peak&time=4.5s..6.1s" in page.address
    assert "26.2 MB at the peak (4.50 s)" in page.text("#selected")
    assert page.totals()["Heap at the peak"] == "26.2 MB"
    assert page.totals()["Processes"] == "1"
    assert not browser.problems()


def test_two_runs_of_a_program_pass_and_a_larger_one_fails(hotline):
    sites = compile_program(MEMORY / "sites.c")
    for path, size in (("a.hot", 30), ("b.hot", 30), ("c.hot", 40)):
        said = hotline.run("record", "--heap", "--memory", "-o", path, sites, size).stderr

    assert re.search(r"heap: \d+ MB.* at the peak.*\nresident memory: \d+ MB.* at the peak", said)
    assert "next: hotline memory -s c.hot\n" in said
    for measure in ("leaked", "heap-peak", "allocated", "resident-peak"):
        hotline.run("diff", "a.hot", "b.hot", "--measure", measure, "--fail-above", 12)
        gate(hotline, measure, "a.hot", "c.hot", status=1)


def test_the_lines_of_a_script_hold_what_they_called_for(hotline):
    Path("keep.py").write_text((MEMORY / "keep.py").read_text())
    hotline.run("record", "--heap", "--memory", "/usr/bin/python3", "keep.py")

    for measure in ("heap-peak", "resident-peak"):
        rows = hotline.json("memory", "--measure", measure)["rows"]
        (array,) = (row for row in rows if "numpy.ones" in (row["source"] or ""))
        assert (array["function"], array["language"], array["own"]) == ("keep", "python", True)
        assert_near(array["peak_bytes"], 100 * MB)
        assert_near(totals(hotline, measure, "--frames", "script")["ones"], 100 * MB)


def test_top_shows_the_pages_of_a_running_process(hotline, terminal, processes):
    target = processes.start(compile_program(MEMORY / "pages.c"), "attach", 100, **PIPES)
    target.stdout.readline()

    terminal.start("-p", target.pid, "--memory")
    terminal.expect(r"live.* samples of resident, 10\d MB")
    terminal.press("f")
    terminal.expect(r"^>.*10\d MB.*\[before the recording\]")
    terminal.press("q")
    terminal.expect_exit(0)


def test_the_trust_line_weighs_memory_by_its_bytes(client):
    with MadeUpMemory("cut.hot") as session:
        session.allocate(KEEP, 10 * MB, time=1, samples=150)
        session.add(SPIKE, 1, event="allocated", weight=90 * MB, truncated=True)

    report = client.json("report", "-s", "cut.hot", "--measure", "allocated")
    assert report["session"]["complete_pct"] == 10


def test_a_gate_that_passes_warns_of_lost_allocations(client):
    write_session("lossy.hot", columns=dict(lost=3))
    gate = ("--measure", "leaked", "--fail-above", 20)

    for after, warns in (("s.hot", False), ("lossy.hot", True)):
        result = client.run("diff", "s.hot", after, *gate)
        assert ("frees were lost" in result.stdout + result.stderr) == warns
