"""Memory on Linux 6.1 and arm64, and what only a guest's kernel may be made to do."""

import json
import re

import pytest

from support.memory import MB, MEMORY, MIB, assert_near, printed_rss, totals_of
from support.programs import compile_program

pytestmark = [pytest.mark.memory, pytest.mark.guest]

MEASURES = ("resident", "resident-peak", "leaked", "heap-peak")
SITES = "".join(
    ["hotline record -e cpu-clock -F 50 --no-source --memory --heap ./sites 30\n"]
    + [f"hotline report --measure {name} --format json >/out/{name}\n" for name in MEASURES]
)

# `while_waiting KIND SIZE COMMAND` runs the command while the program waits for a line.
SCRIPT = f"""
    huge=/sys/kernel/mm/transparent_hugepage
    echo madvise >$huge/enabled
    jobs=/sys/fs/cgroup/jobs
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir -p $jobs/one
    echo 'echo $$ >'$jobs'/one/cgroup.procs; exec ./pages "$@"' >pages.sh
    {SITES}
    report() {{ hotline report --measure resident --format json >/out/$1; }}
    while_waiting() {{
        mkfifo $1.in $1.out
        hotline record -F 50 --no-source --memory sh pages.sh $1 $2 <$1.in >$1.out &
        {{ read -r line; eval "$3" >&2; echo >&3; cat >/out/$1.rss; }} 3>$1.in <$1.out
        wait
        report $1
    }}

    while_waiting scatter 120 'echo 1 >/proc/sys/vm/compact_memory'
    echo 0 >$huge/khugepaged/scan_sleep_millisecs
    is_collapsed() {{ [ $(cat $huge/khugepaged/pages_collapsed) -ge 30 ]; }}
    while_waiting collapse 60 'until is_collapsed; do sleep 0.1; done'
    echo 10000 >$huge/khugepaged/scan_sleep_millisecs
    cat /proc/vmstat >/out/vmstat

    mkswap /dev/vda >/dev/null
    swapon /dev/vda
    reclaim() {{ echo 100M >$jobs/memory.reclaim || true; }} 2>/dev/null
    while_waiting swap 40 'reclaim; reclaim; reclaim'
    swapoff /dev/vda

        echo 60M >$jobs/memory.max
    hotline start -F 50 --no-source --memory --cgroup /jobs
    ! sh pages.sh small 100
    hotline stop
    hotline report --measure resident-peak --format json >/out/killed
    cat $jobs/memory.events >/out/events
"""


@pytest.fixture(name="files", scope="module")
def files_fixture(amd64_guest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    programs = {
        name: compile_program(MEMORY / f"{name}.c", output=folder / name)
        for name in ("sites", "pages")
    }
    return {name: data.decode() for name, data in amd64_guest.run(SCRIPT, programs).files.items()}


def totals_in(report):
    return totals_of(json.loads(report)["rows"])


def check_sites(files):
    for measure in MEASURES:
        totals = totals_in(files[measure])
        sites = ["in_main", "in_thread"] + (["in_exec", "spike"] if "peak" in measure else [])
        for site in sites:
            assert_near(totals[site], 30 * MB, percent=15)


def test_both_methods_on_linux_6_1(files):
    check_sites(files)


def test_both_methods_on_arm64(arm64_guest, folder):
    arm64_guest.guest.compile([MEMORY / "sites.c"], folder / "sites", ["-g", "-O2", "-pthread"])
    check_sites(arm64_guest.run(SITES, {"sites": folder / "sites"}, icount_shift=None).files)


def test_a_page_keeps_its_site_when_it_is_migrated(files):
    assert int(re.search(r"pgmigrate_success (\d+)", files["vmstat"])[1]) > 20 * MIB / 4096
    assert_near(totals_in(files["scatter"])["first"], 60 * MIB, percent=12)


def test_a_page_keeps_its_site_when_it_goes_into_a_huge_one(files):
    assert_near(totals_in(files["collapse"])["first"], 60 * MIB)


def test_a_swapped_page_goes_to_whoever_brings_it_back(files):
    totals = totals_in(files["swap"])
    assert_near(totals["second"], 20 * MIB, percent=15)
    assert_near(totals["main"], printed_rss(files["swap.rss"]), percent=15)


def test_a_cgroup_that_runs_out_of_memory_keeps_its_peak(files):
    assert "\noom_kill 1\n" in files["events"]
    assert_near(totals_in(files["killed"])["first"], 60 * MIB)
