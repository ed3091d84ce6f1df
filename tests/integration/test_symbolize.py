"""`hotline symbolize` gives an old session the names of debug files that turn up later."""

import os
import shutil
import signal
import sqlite3
import threading
from contextlib import closing
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from subprocess import PIPE

import pytest

from support.names import SHARES, assert_has_the_shares, build_id, split_debug_file, tool
from support.programs import compile_program, wait_for
from support.service import children, is_running, read_proc
from support.shared_recording import folder_fixture, module_folder_fixture  # noqa: F401
from support.shared_recording import record_once_fixture  # noqa: F401

pytestmark = pytest.mark.names

SESSION = Path("sessions/old.hotline")
OLD = ("-s", SESSION)
DEBUG_FILE = Path("away/shares.debug")


class Server(ThreadingHTTPServer):
    """A debuginfod for the files under ./buildid."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            self.server.may_answer.wait(60)
            super().do_GET()

        def log_message(self, *arguments):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.requests = []
        self.may_answer = threading.Event()
        self.may_answer.set()


@pytest.fixture(autouse=True)
def server(hotline, folder):
    """Every test has DEBUGINFOD_URLS set."""
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        hotline.env["DEBUGINFOD_URLS"] = f"http://127.0.0.1:{server.server_port}"
        hotline.env["DEBUGINFOD_CACHE_PATH"] = str(folder / "cache")
        hotline.env["no_proxy"] = "127.0.0.1"
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.fixture
def program(hotline, server, folder, record_once):
    """A stripped program, which has been recorded while its debug file was out of reach."""
    program = folder / "shares"

    def record():
        compile_program(folder / shutil.copy(SHARES, "."), f"-I{SHARES.parent}")
        tool("objcopy", f"--add-gnu-debuglink={split_debug_file(program, DEBUG_FILE)}", program)
        SESSION.parent.mkdir()
        hotline.run("record", "-o", SESSION, program)
        assert hotline.rows(*OLD)[0]["function"].startswith("shares+0x")

    record_once(record, "shares", "shares.c", DEBUG_FILE, SESSION)
    return program


def place(source, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, path)


def by_build_id(program):
    return f".build-id/{build_id(program)[:2]}/{build_id(program)[2:]}.debug"


def hints(hotline):
    return [note for note in hotline.session(*OLD)["notes"] if "hotline symbolize" in note]


def test_the_report_asks_for_a_debug_file_which_then_gives_names_lines_and_source(hotline, program):
    (hint,) = hints(hotline)
    assert hint.startswith("shares (") and "has no debug information" in hint
    assert "has no debug information" in hotline.run("report", *OLD).stdout
    samples = hotline.session(*OLD)["samples"]

    place(DEBUG_FILE, "shares.debug")
    assert "shares: now has" in hotline.run("symbolize", *OLD).stdout

    assert_has_the_shares(hotline, *OLD)
    assert "SPIN(0.15);" in hotline.run("annotate", "heavy", *OLD).stdout
    assert hotline.session(*OLD)["samples"] == samples and not hints(hotline)
    assert not any("shares+0x" in name for stack in hotline.stacks(*OLD) for name in stack)


def test_a_debug_package_is_found_by_build_id(hotline, program):
    place(DEBUG_FILE, f"package/{by_build_id(program)}")
    script = 'mount --bind package /usr/lib/debug && exec "$@"'
    tool(
        "unshare",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        *hotline.command("symbolize", *OLD),
        env=hotline.env,
    )
    assert_has_the_shares(hotline, *OLD)


@pytest.mark.parametrize("layout", ["{id}", "usr/lib/debug/{id}", "shares.debug", "shares"])
def test_a_folder_of_debug_files_serves_though_the_binary_has_gone(hotline, program, layout):
    place(DEBUG_FILE, "symbols/" + layout.format(id=by_build_id(program)))
    program.unlink()
    hotline.run("symbolize", *OLD, "--debug-dir", "sessions", "--debug-dir", "symbols")
    assert_has_the_shares(hotline, *OLD)


def test_the_files_of_another_build_are_refused(hotline, program):
    before = SESSION.read_bytes()
    path = by_build_id(program)
    compile_program(SHARES, "-DHEAVY=impostor")
    for name in ("shares.debug", "symbols/shares.debug", f"symbols/{path}"):
        place(program, name)

    assert "unchanged" in hotline.run("symbolize", *OLD, "--debug-dir", "symbols").stdout
    assert SESSION.read_bytes() == before


@pytest.mark.parametrize("fate", ["kept", "deleted"])
def test_another_build_does_not_hide_the_right_one(hotline, program, fate):
    Path("newer").mkdir()
    compile_program(SHARES, "-DHEAVY=impostor", output="newer/shares.debug")
    if fate == "deleted":
        program.unlink()
    hotline.run("symbolize", *OLD, "--debug-dir", "newer", "--debug-dir", DEBUG_FILE.parent)
    assert_has_the_shares(hotline, *OLD)


def test_a_binary_that_was_copied_since_is_known_by_its_build_id(hotline, program):
    os.utime(program, (1e9, 1e9))
    place(DEBUG_FILE, "shares.debug")
    hotline.run("symbolize", *OLD)
    assert_has_the_shares(hotline, *OLD)


def test_a_second_run_changes_nothing_and_the_file_keeps_its_owner(hotline, program):
    os.chown(SESSION, 12345, 12345)
    SESSION.chmod(0o640)
    hotline.run("symbolize", *OLD, "--debug-dir", DEBUG_FILE.parent)
    status, once = SESSION.stat(), SESSION.read_bytes()
    assert (status.st_uid, status.st_mode & 0o777) == (12345, 0o640)

    hotline.run("symbolize", *OLD, "--debug-dir", DEBUG_FILE.parent)
    assert SESSION.read_bytes() == once
    assert list(SESSION.parent.iterdir()) == [SESSION]
    assert tool("sqlite3", SESSION, "PRAGMA integrity_check; PRAGMA foreign_key_check") == "ok\n"


def test_debuginfod_gives_names_and_source_but_only_when_asked(hotline, program, server, folder):
    place(DEBUG_FILE, f"buildid/{build_id(program)}/debuginfo")
    place("shares.c", f"buildid/{build_id(program)}/source{folder}/shares.c")
    os.unlink("shares.c")
    program.unlink()

    hotline.run("symbolize", *OLD)
    assert hints(hotline) and server.requests == []

    hotline.run("symbolize", *OLD, "--debuginfod")
    assert_has_the_shares(hotline, *OLD)
    text = hotline.run("annotate", "heavy", *OLD).stdout
    assert "SPIN(0.15);" in text and "newer" not in text


def test_a_server_that_does_not_answer_is_named_as_the_cause(hotline, program, server):
    server.shutdown()
    server.server_close()
    result = hotline.run("symbolize", *OLD, "--debuginfod", status=1)
    assert "debuginfod" in result.stderr and "Connection refused" in result.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_session_as_it_was(
    hotline, program, server, processes, ending
):
    before = SESSION.read_bytes()
    server.may_answer.clear()
    client = processes.start(*hotline.command("symbolize", *OLD, "--debuginfod"), env=hotline.env)
    wait_for(lambda: server.requests)
    client.send_signal(ending)

    assert client.wait(60) == -ending
    assert SESSION.read_bytes() == before
    wait_for(lambda: list(SESSION.parent.iterdir()) == [SESSION])


def test_a_stopped_worker_is_named_and_a_signal_ends_the_wait(hotline, program, server, processes):
    server.may_answer.clear()
    command = hotline.command("symbolize", *OLD, "--debuginfod")
    client = processes.start(*command, env=hotline.env, stderr=PIPE, text=True)
    wait_for(lambda: server.requests)
    (worker,) = [pid for pid in children(client.pid) if "worker" in read_proc(pid, "comm")]
    os.kill(worker, signal.SIGSTOP)
    server.may_answer.set()

    expected = f"hotline: waiting for hotline-worker (process {worker}), which is stopped\n"
    assert expected in client.stderr
    client.terminate()
    assert client.wait(60) == -signal.SIGTERM
    wait_for(lambda: not is_running(worker))


def test_a_full_disk_leaves_the_session_as_it_was(hotline, program):
    script = f"""
        mkdir small && mount -t tmpfs -o size={SESSION.stat().st_size * 3 // 2} none small &&
        cp {SESSION} small && ! "$@" 2>&1 && cmp {SESSION} small/* && ls -A small"""
    command = hotline.command("symbolize", "-s", "small/old.hotline", "--debug-dir", "away")
    *error, listing = tool(
        "unshare", "--mount", "sh", "-c", script, "sh", *command, env=hotline.env
    ).splitlines()
    assert "space" in error[0] or "full" in error[0]
    assert listing == "old.hotline"


def test_bad_input_is_refused_with_its_cause(hotline, processes):
    assert "nowhere" in hotline.run("symbolize", "--debug-dir", "nowhere", status=1).stderr
    result = hotline.run("symbolize", "--debuginfod", env={"DEBUGINFOD_URLS": ""}, status=1)
    assert "DEBUGINFOD_URLS" in result.stderr

    hotline.start(processes, "-p", processes.start("sleep", "600").pid)
    assert "is not finished" in hotline.run("symbolize", status=1).stderr


def test_a_series_is_named_part_by_part(hotline, program):
    parts = [Path(f"1.series/{number}.hotline") for number in (1, 2)]
    for later, part in enumerate(parts):
        place(SESSION, part)
        with closing(sqlite3.connect(part)) as db, db:
            db.execute(
                f"UPDATE session SET keep_s = 1, started_ns = started_ns + {later}000000000000"
            )

    said = hotline.run("symbolize", "1.series", "--debug-dir", DEBUG_FILE.parent).stdout
    assert said.count("shares: now has names and lines") == 1
    hottest = [hotline.rows("-s", path)[0] for path in (*parts, "1.series")]
    assert len({row["function"] for row in hottest}) == 1 and hottest[2]["line"]
    assert hottest[2]["self_samples"] == 2 * hottest[0]["self_samples"]
