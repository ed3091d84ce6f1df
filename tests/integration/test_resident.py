"""record --memory: resident pages, by who touched them first."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.memory import MB, MEMORY, MIB, assert_near, printed_rss, totals, whole
from support.programs import PIPES, compile_program
from support.sampled import assert_below
from support.service import ALICE, BOB, as_user, read_proc, service_fixture  # noqa: F401

pytestmark = pytest.mark.memory

KEEPERS = ("in_main", "in_thread", "in_fork", "in_exec")


def record_pages(hotline, kind, size=100):
    """Returns the kernel's figure at the end."""
    program = compile_program(MEMORY / "pages.c")
    return printed_rss(hotline.run("record", "--memory", program, kind, size).stdout)


def gap_pct(hotline):
    return abs(hotline.json("report", "--measure", "resident")["session"]["kernel_gap_pct"])


@pytest.mark.parametrize("unwind", ["auto", "copy"])
def test_known_sites_on_threads_and_across_fork_and_exec(hotline, unwind):
    hotline.run("record", "--memory", "--unwind", unwind, compile_program(MEMORY / "sites.c"), 100)
    touched, resident, peak = (
        totals(hotline, name) for name in ("touched", "resident", "resident-peak")
    )

    assert resident["in_fork"] == resident["in_exec"] == peak["late"] == 0
    assert_below(resident["spike"] + touched["churn"], 3 * MB)
    for site in (*KEEPERS, "spike"):
        assert_near(touched[site], 100 * MB)
        assert_near(peak[site], 100 * MB)
    for site in ("in_main", "in_thread"):
        assert_near(resident[site], 100 * MB)


@pytest.mark.parametrize("kind", ["small", "huge", "split", "shared", "file"])
def test_each_kind_of_page_agrees_with_the_kernel(hotline, kind):
    kernels = record_pages(hotline, kind, size=400 if kind == "split" else 100)

    # Which of 6,400 sampled pages are in the quarter that is kept has a standard error of 2.2%.
    percent = 7 if kind == "split" else 5
    assert_near(whole(hotline, "resident"), kernels, percent)
    assert_near(totals(hotline, "resident")["first"], 100 * MIB, percent)
    assert_below(totals(hotline, "touched")["only_read"], MIB)


def test_a_page_that_a_child_shares_counts_once_until_it_is_copied(hotline):
    record_pages(hotline, "fork")

    peak, resident = totals(hotline, "resident-peak"), totals(hotline, "resident")
    assert_near(peak["first"], 100 * MIB)
    assert_near(peak["second"], 100 * MIB)
    assert_near(resident["first"], 100 * MIB)
    assert_below(resident["second"], MIB)
    assert_below(gap_pct(hotline), 10)


@pytest.mark.once
def test_go_agrees_with_the_kernel(hotline):
    env = {**os.environ, "HOME": os.getcwd()}
    subprocess.run(["go", "build", "-o", "keep", MEMORY / "keep.go"], env=env, check=True)
    kernels = printed_rss(hotline.run("record", "--memory", "./keep").stdout)

    assert_near(whole(hotline, "resident"), kernels, percent=5)
    assert_near(totals(hotline, "resident")["main.keep"], 100 * MB)


def test_python_agrees_with_the_kernel_line_by_line(hotline):
    result = hotline.run("record", "--memory", "/usr/bin/python3", MEMORY / "keep.py")
    assert re.search(r"samples are [\d.]+% (above|below) the kernel's", report_of(hotline))

    rows = hotline.json("annotate", "--measure", "resident", "keep.py")["rows"]
    for words in ("numpy.ones", "strings = "):
        assert_near(next(row for row in rows if words in row["source"])["total_value"], 100 * MB)
    assert_near(whole(hotline, "resident"), printed_rss(result.stdout), percent=5)
    assert_below(gap_pct(hotline), 5)


def report_of(hotline):
    return hotline.run("report", "--measure", "resident").stdout


def test_what_is_older_than_an_attach_is_a_row_that_shrinks(hotline, processes):
    target = processes.start(compile_program(MEMORY / "pages.c"), "attach", 100, **PIPES)
    target.stdout.readline()
    recording = hotline.start(processes, "--memory", "-p", target.pid)
    target.communicate(b"\n")
    assert recording.wait() == 0

    peak, resident = totals(hotline, "resident-peak"), totals(hotline, "resident")
    assert totals(hotline, "touched")["[before the recording]"] == 0
    assert_near(peak["[before the recording]"], 100 * MIB)
    assert_near(resident["[before the recording]"], 50 * MIB)
    assert_near(resident["second"], 100 * MIB)


def test_a_killed_target_keeps_its_profile(hotline):
    hotline.run("record", "--memory", compile_program(MEMORY / "sites.c"), 50, "kill", status=137)
    assert_near(totals(hotline, "resident")["in_main"], 50 * MB)


def test_a_range_of_time_means_its_end_or_its_peak(hotline):
    Path("job.py").write_text(
        "import time\n"
        "def early(): return b'x' * 100_000_000\n"
        "def later(): return b'x' * 50_000_000\n"
        "early(); time.sleep(0.4); later(); time.sleep(0.4)\n"
    )
    hotline.run("record", "--memory", "--heap", "/usr/bin/python3", "job.py")

    # A busy host takes any time over early(), so the pause is found from the start of later().
    pause_s = hotline.json(
        "sql",
        "SELECT time_ns / 1e9 - 0.15 AS s FROM samples JOIN events ON events.id = event_id"
        " WHERE name = 'allocated' AND samples.weight BETWEEN 45e6 AND 60e6",
    )["rows"][0]["s"]

    for peak, level in (("resident-peak", "resident"), ("heap-peak", "leaked")):
        first, second = totals(hotline, peak), totals(hotline, peak, "--time", f"{pause_s}s..")
        assert first["later"] == 0
        assert_near(first["early"], 100 * MB)
        assert_below(second["early"], MIB)  # the agent keeps a page that it first touched there
        assert_near(second["later"], 50 * MB)
        assert_below(whole(hotline, level, "--time", f"..{pause_s}s"), 20 * MB)


@pytest.mark.parametrize("option", ["--memory", "--heap"])
def test_a_user_of_the_service_sees_only_their_own(service, processes, option):
    os.unlink("hotline-agent.so")
    for name in ("hotlined", "hotline-worker", "hotline-agent.so"):
        shutil.copy(service.build / name, ".")
    service.build = Path.cwd()
    service.start_daemon()
    sites = compile_program(MEMORY / "sites.c")
    loop = "while ./sites 20; do :; done"
    processes.start(*as_user(BOB), "sh", "-c", loop, env=agents_environment(service))

    alice = service.user(ALICE)
    alice.run("record", option, sites, 100)
    measure = "touched" if option == "--memory" else "allocated"

    assert len(alice.rows("--measure", measure, "--by", "process")) == 3
    assert_near(totals(alice, measure)["spike"], 100 * MB)


def agents_environment(service):
    return {"LD_PRELOAD": service.build / "hotline-agent.so", "HOTLINE_HEAP_EVERY": "65536"}


def test_info_has_the_peak_rss_of_any_command_or_process(hotline, processes):
    pages = compile_program(MEMORY / "pages.c")
    hotline.run("record", "sh", "-c", f"{pages} small 60 && true")
    assert hotline.session()["peak_rss_bytes"] == pytest.approx(60 * MIB, abs=4 * MIB)

    target = processes.start(pages, "attach", 40, **PIPES)
    target.stdout.readline()
    hotline.run("record", "-p", target.pid, "-d", 0.1)
    kernels = printed_rss(re.search(r"VmHWM:(.*)", read_proc(target.pid, "status"))[1])
    assert hotline.session()["peak_rss_bytes"] == kernels
    assert re.search(r"peak RSS +4\d\.\d MB", hotline.run("info").stdout)


@pytest.mark.once
@pytest.mark.parametrize("options", [[], ["--memory", "--heap"]], ids=["plain", "memory"])
def test_only_these_options_attach_to_the_allocator_or_to_pages(service, options):
    service.start_daemon()
    show = f"""
        for pid in $(cat /proc/{service.daemon.pid}/task/*/children); do
            grep -hs ^prog_id: /proc/$pid/fdinfo/*
        done | while read -r _ id; do bpftool prog show id $id; done
    """
    names = service.run("record", *options, "sh", "-c", show).stdout

    assert "on_sample" in names
    assert ("on_page_alloc" in names) == ("on_allocation" in names) == bool(options)
