"""`hotline top`, driven through tmux as a person would drive it."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.made_up import Frame, MadeUpSession, made_up_part
from support.programs import compile_program, wait_for
from support.sampled import assert_above

pytestmark = pytest.mark.top

SHAPES = "asm/shapes.c"


@pytest.fixture
def stored(folder):
    with MadeUpSession("stored.hotline") as session:
        session.add(["main", "parse", Frame("zap", line=2)], 50)
        session.add(["main", "print", Frame("zap", line=3)], 10)
        session.add(["main", "parse"], 15)
        session.add(["main", Frame("\x1b[2J漢字\n", "libodd.so")], 5)
        session.add(["main", "idle"], 20, process="other", pid=200)
        session.source(["void zap() {", "\tfirst();", "\tsecond();", "}"])
    return "-s", "stored.hotline"


def sessions(hotline):
    return sorted(int(path.stem) for path in hotline.store.rglob("*.hotline"))


def test_enter_leads_from_a_live_process_to_its_instructions_and_back(hotline, terminal, processes):
    target = processes.start(compile_program(SHAPES), 600)
    terminal.start("-p", target.pid)

    terminal.expect(rf"live, last[\s\S]*whole stacks[\s\S]*^> +100% .* {target.pid} +shapes")
    steps = [
        r"^>.*% +shapes$",
        r"^>.* stir \(inlined\)",
        r"^>.*value / by",
        r"^>.* 0x[0-9a-f]+ +│",
    ]
    for step in steps:
        terminal.press("Enter")
        terminal.expect(step)
    terminal.expect(r"processes › shapes \(\d+\) › shapes › stir › assembly[\s\S]*div ")

    for step in reversed(steps[:-1]):
        terminal.press("Left")
        terminal.expect(step)
    terminal.press("q")
    terminal.expect_exit(0)
    assert sessions(hotline) == [] and target.poll() is None


def test_a_stored_session_has_the_reports_numbers_on_every_page(terminal, stored):
    terminal.start(*stored)
    terminal.expect(r"^> +80.0% .* program\n +20.0% .* other")

    terminal.press("Enter", "f")
    terminal.expect(
        r"^> +60.0% .* zap .*\n +15.0% .* 65.0% +parse .*\n +5.0% .*\\x1b\[2J漢字", absent="idle"
    )
    terminal.press("c")
    terminal.expect(
        r"^> +50.0% .* called by +parse.*\n +10.0% .* called by +print.*\n +60.0% .* zap"
    )
    terminal.press("c")
    terminal.expect(r"65.0% .* called by +main.*\n.* parse .*\n +50.0% .* calls +zap")
    terminal.press("Left", "Left", "Enter")
    terminal.expect(r"^> +50.0% .* 2 +first\(\);")
    terminal.press("Tab")
    terminal.expect(r"^> +10.0% .* 3 +second\(\);")
    terminal.press("/", "void", "Enter")
    terminal.expect(r"^> +1 +void zap")

    terminal.press("?")
    terminal.expect("callers and callees")
    terminal.press("q")
    terminal.expect_exit(0)
    assert Path("stored.hotline").exists()


def test_lists_are_sorted_searched_and_filtered(terminal, stored):
    terminal.start(*stored, "--hide", "zap")
    terminal.expect("processes")
    terminal.press("f")
    terminal.expect(r"^> +65.0% .* parse ", absent="zap")
    terminal.press("s")
    terminal.expect(r"^>.* main [\s\S]*sort: total")
    terminal.press("s")
    terminal.expect(r"idle .*\n.* main .*\n.* parse .*\n.* print [\s\S]*sort: name")
    terminal.press("/", "PRq")
    terminal.expect("nothing matches the search")
    terminal.press("BSpace")
    terminal.expect(r"^>.* print ", absent="parse")
    terminal.press("Escape")
    terminal.expect("parse")


def test_it_survives_any_size_of_window(terminal, stored):
    terminal.start(*stored)
    terminal.expect("processes")
    for width, height in (1, 1), (2, 9), (200, 2), (9, 4), (30, 7):
        terminal.tmux("resize-window", "-x", width, "-y", height)
        terminal.press("f", "Enter", "Enter", "?", "End", "PPage", *["Left"] * 4)
    terminal.expect(r"^> +80.0%.*\n.*\n q quit")

    terminal.tmux("resize-window", "-x", 100, "-y", 40)
    terminal.expect(r"^> +80.0% +█{10} .* program$")
    wait_for(lambda: "q quit" in terminal.screen().split("\n")[39])


@pytest.mark.parametrize(
    "ending, status", [("C-c", 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]
)
def test_a_signal_restores_the_terminal_and_leaves_no_session(
    hotline, terminal, processes, ending, status
):
    terminal.start("-p", processes.start("sleep", 600).pid)
    terminal.expect("no samples yet|100%")
    assert sessions(hotline) == [1]

    (terminal.press if ending == "C-c" else terminal.signal)(ending)
    terminal.expect_exit(status)
    assert sessions(hotline) == []


def test_a_signal_ends_it_though_the_daemon_is_stopped(hotline, terminal, processes):
    terminal.start("-p", processes.start("sleep", 600).pid)
    terminal.expect("no samples yet|100%")
    hotline.daemon.send_signal(signal.SIGSTOP)
    try:
        terminal.signal(signal.SIGTERM)
        terminal.expect_exit(143)
    finally:
        hotline.daemon.send_signal(signal.SIGCONT)
    wait_for(lambda: sessions(hotline) == [])


def test_even_sigkill_leaves_no_session(hotline, terminal, processes):
    terminal.start("-p", processes.start("sleep", 600).pid)
    terminal.expect("live")
    assert sessions(hotline) == [1]

    terminal.signal(signal.SIGKILL)
    wait_for(lambda: not any(hotline.store.rglob("*.hotline*")))
    assert hotline.json("list")["rows"] == []


def test_sigkill_leaves_the_session_that_was_to_be_kept(hotline, terminal, processes):
    terminal.start("-p", processes.start("sleep", 600).pid, "--keep")
    terminal.expect("live")

    terminal.signal(signal.SIGKILL)
    wait_for(lambda: [row["state"] for row in hotline.json("list")["rows"]] == ["complete"])


def test_a_recording_that_has_ended_is_browsed_without_its_file(hotline, terminal, processes):
    """So nothing is left if the view is killed after the daemon has forgotten the recording."""
    target = processes.start(compile_program(SHAPES), 600)
    terminal.start("-p", target.pid)
    terminal.expect("processes")
    terminal.press("f")
    terminal.expect("stir")

    target.kill()
    terminal.expect("complete, all")
    assert sessions(hotline) == []
    terminal.choose("stir")
    terminal.expect(r"shapes\.c[\s\S]*stir\(")


def test_recordings_replace_each_other_and_the_view_stays(hotline, terminal, processes):
    """The busy process is a child, which only the first recording sees being born."""
    script = f"read go; {compile_program(SHAPES)} 60 & read stop; kill $!"
    parent = processes.start("sh", "-c", script, stdin=subprocess.PIPE, bufsize=0)
    terminal.start("-p", parent.pid, "--window", 1, "--history", 2, "--keep")
    terminal.expect("live")
    parent.stdin.write(b"\n")
    try:
        terminal.expect(r"^>.* shapes")
        terminal.press("Enter", "f")
        terminal.choose("stir")

        def has_moved_on():
            stored = sessions(hotline)
            assert len(stored) <= 2
            return stored and stored[0] >= 3

        wait_for(has_moved_on, 120)
        terminal.press("w")
        terminal.expect(r"live, all[\s\S]*^> +\d+\.\d%.*value / by")
        terminal.press("q")
        kept = terminal.expect(r"kept as session (\d+)")[1]
    finally:
        parent.stdin.close()
        parent.wait()
    assert sessions(hotline) == [int(kept)]
    assert hotline.session(kept)["state"] == "complete"
    assert_above(hotline.shares()["stir"], 30)


def test_the_view_is_of_recent_cost_and_outlives_the_target(hotline, terminal, processes):
    target = processes.start(compile_program(SHAPES), 600)
    terminal.start("-p", target.pid, "--window", 1)
    terminal.expect("processes")
    terminal.press("f")
    terminal.expect("stir")

    target.send_signal(signal.SIGSTOP)
    terminal.expect("no samples here in the last seconds")
    terminal.press("w")
    terminal.expect(r"live, all[\s\S]*stir")
    terminal.press("w", "Space")
    terminal.expect("frozen, last")
    terminal.press("Space")
    target.kill()
    terminal.expect(r"complete, all[\s\S]*stir")
    terminal.press("q")
    terminal.expect_exit(0)
    assert sessions(hotline) == []


@pytest.mark.once
def test_the_whole_machine_is_the_default(hotline, terminal, processes):
    target = processes.start(compile_program(SHAPES), 600)
    terminal.start("--process", target.pid, "-F", 199)
    terminal.expect(rf"the whole machine: live[\s\S]*^> +100% .* {target.pid} +shapes")
    terminal.press("q")
    terminal.expect_exit(0)
    assert sessions(hotline) == []


def test_a_terminal_that_cannot_draw_is_refused(terminal, stored):
    terminal.start(*stored, before="TERM=dumb")
    terminal.expect("cannot draw on a terminal of the type 'dumb'")
    terminal.expect_exit(1)


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["-s", "1"], 1, "top needs a terminal"),
        (["-s", "1", "-p", "1"], 2, "--pid is for recording"),
        (["--time", "1s..2s"], 2, "--time is for a stored session"),
        (["--window", "10ms"], 2, "between 1s and 1h"),
    ],
)
def test_what_cannot_be_done_is_said(client, arguments, status, message):
    assert message in client.run("top", *arguments, status=status).stderr
    assert not client.store.exists()


def test_a_range_of_a_series_is_browsed(client, terminal):
    for start, unit in (1_700_000_000, "early"), (1_700_000_010, "late"):
        with made_up_part(client.store / f"{os.getuid()}/1.series", start, 10) as part:
            part.add(["main"], 10, process=f"{unit}-server", unit=f"{unit}.service")
            part.add(["main"], 10, process="outsider", pid=200)

    terminal.start("--since", "@1700000010", "--unit", "early,late")
    terminal.expect("late-server", absent="early-server|outsider")
    terminal.press("q")
    terminal.expect_exit(0)


@pytest.mark.usefixtures("steady_machine")
def test_a_live_series_is_followed_across_its_parts(hotline, terminal, processes):
    """It records the whole machine, briefly, and shows only its own process."""
    hotline.run("start", "-a", "--keep", "1m", "--rotate", "1s")
    terminal.start("-s", 1, "--process", "latecomer")
    terminal.expect("live, last")
    wait_for(lambda: hotline.session(1)["parts"] > 2)

    os.symlink("/usr/bin/sha512sum", "latecomer")
    processes.start("./latecomer", "/dev/zero")
    terminal.expect("^>.* latecomer")
    hotline.run("stop")
    terminal.expect("complete")
    terminal.press("q")
    terminal.expect_exit(0)
