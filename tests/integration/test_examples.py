"""Every hotline command that the README or a --help shows runs, in a shell, as it is written.

The folder has each program, file and session that they name. Only what would reach outside the
test, or take long, is replaced. test_guides.py runs the README's lines that start with `$`.
"""

import os
import pty
import re
import select
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from support.made_up import made_up_part
from support.programs import PROGRAMS, ROOT, compile_program, wait_for
from support.pushing import closed_fixture, receiver_fixture  # noqa: F401
from support.service import children

pytestmark = [pytest.mark.cli, pytest.mark.slow, pytest.mark.once]

# Each of these must fail, with these words.
FAILING = {
    "hotline record": "",  # only a mention
    "sudo hotline record -u nginx -e cycles,cache-misses": "no-such-unit",
}
SESSIONS = {2: "timed", 3: "before", 4: "after", 5: None, 6: None}
FILES = "web1.hotline web2.hotline server.hotline main.hot branch.hot".split()


def examples(hotline):
    readme = (ROOT / "README.md").read_text()
    found = re.findall(r"`((?:sudo )?hotline [^`]+)`", readme)
    found += re.findall(r"(?m)^    ((?:sudo )?hotline .*)", readme)

    usage = hotline.run("--help").stdout
    for command in ("", *re.findall(r"(?m)^  (\S+)", usage.split("Examples")[0])):
        text = hotline.run(*command.split(), "--help").stdout
        found += text.split("Examples:\n")[1].split("\n\n")[0].splitlines()
    return list(dict.fromkeys(" ".join(line.split()) for line in found))


def kept_inside(command, pid, url):
    for pattern, replacement in (
        (r" -p [a-z][\w-]*", f" -p {pid}"),
        (r" -u \w+", " -u no-such-unit"),
        (r" --to \S+", f" --to {url}"),
        (r" -d \w+", " -d 100ms"),
        (r"record -a$", "record -a -d 100ms"),
        (r"COMMAND", "report"),
    ):
        command = re.sub(pattern, replacement, command)
    return command


def copy_session(source, path, **row):
    shutil.copy(source, path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"UPDATE session SET {', '.join(f'{key} = :{key}' for key in row)}", row)


def write_programs():
    shutil.copytree(PROGRAMS / "examples", ".", dirs_exist_ok=True)
    source = Path("ray.c").resolve()
    subprocess.run([compile_program(source, "-O0", "-pg", output="counted")], check=True)
    compile_program(source)
    for name in ("program", "render", "pool", "server", "benchmark", "warm-up"):
        os.symlink("ray", name)

    for name in ("build/symbols", "src/server"):
        Path(name).mkdir(parents=True)
    Path("job.py").write_text("")
    Path("token").write_text("secret")
    Path("token").chmod(0o600)


def write_sessions(hotline, four_o_clock):
    """A series, one recording under several names, and one with counts."""
    own = hotline.store / "0"
    hotline.run("record", "--threads", "-o", FILES[0], "--", "./ray", 10000)
    hotline.run("record", "--count", "^vdot$", "-o", FILES[1], "--", "./ray")

    for minutes_ago in (119, 44, 5):
        with made_up_part(
            own / "1.series", four_o_clock - 60 * minutes_ago, 60, name="always-on"
        ) as part:
            part.add(["main"], 10, unit="nginx.service")
    for number, name in SESSIONS.items():
        copy_session(FILES[0], own / f"{number}.hotline", number=number, name=name)
    copy_session(FILES[1], own / "5.hotline", number=5, name="probed")
    for file in FILES[1:]:
        copy_session(FILES[0], file, host=file)


def write_tools(hotline):
    Path("tools").mkdir()
    os.symlink(hotline.build / "hotline", "tools/hotline")
    for name, text in {"sudo": 'exec "$@"', "apt": ""}.items():
        Path("tools", name).write_text(f"#!/bin/sh\n{text}\n")
        Path("tools", name).chmod(0o755)
    return Path("tools").resolve()


def run_in_terminal(command, **options):
    """Quits as soon as top has drawn a page."""
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, **options) as process:
        while b"q quit" not in shown and process.poll() is None:
            shown += os.read(ours, 65536) if select.select([ours], [], [], 0.1)[0] else b""
        os.write(ours, b"q")
        said = process.communicate(timeout=60)[1]
    os.close(ours)
    os.close(theirs)
    return process.returncode, said


def run(command, receiver, **options):
    """Returns the exit code and the messages."""
    options.update(stderr=subprocess.PIPE, text=True)
    if re.search(r"hotline top\b", command):
        return run_in_terminal(["bash", "-c", command], **options)

    sent = len(receiver.accepted)
    shell = ["bash", "-eo", "pipefail", "-c", command]
    options.update(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    with subprocess.Popen(shell, **options) as process:
        if "--follow" in command:
            wait_for(lambda: len(receiver.accepted) > sent or process.poll() is not None)
            process.send_signal(signal.SIGTERM)
        said = process.communicate(timeout=120)[1]
    return process.returncode, said


def stop_recordings(hotline):
    for row in hotline.json("list")["rows"]:
        if row["state"] in ("recording", "paused"):
            hotline.run("stop", row["id"])

    # The next example is given the same id, so the daemon must be done with this one.
    wait_for(lambda: not children(hotline.daemon.pid))


def test_every_example_runs(hotline, folder, processes, receiver, steady_machine):
    # In this zone it is four in the morning, so that the night's times have just passed.
    now = int(time.time()) // 60 * 60
    behind_utc = (now // 60 - 4 * 60) % (24 * 60)
    env = {key: value for key, value in hotline.env.items() if not key.lower().endswith("_proxy")}
    env.update(TZ=f"XXX{behind_utc // 60}:{behind_utc % 60:02}", TERM="xterm")
    env.update(PATH=f"{write_tools(hotline)}:/usr/bin:/bin", XDG_STATE_HOME=str(folder / "work"))
    env.update(HOME=str(folder / "work"))
    env.update(DEBUGINFOD_URLS=f"file://{folder}/tools", DEBUGINFOD_CACHE_PATH=f"{folder}/cache")

    Path("work").mkdir()
    os.chdir("work")
    write_programs()
    write_sessions(hotline, now)
    os.chdir(folder)
    pid = processes.start(shutil.copy("work/ray", folder / "waiting"), "-w").pid
    subprocess.run(["tar", "--format=posix", "-cf", "start.tar", "work", "store/0"], check=True)

    commands, failures = examples(hotline), {}
    assert len(commands) > 80 and set(FAILING) <= set(commands)
    for command in commands:
        (hotline.store / "last-id").write_text(f"{max(SESSIONS)}\n")
        if re.search(r"hotline (pause|resume|stop)\b", command):
            hotline.run("start", "-p", pid, "--name", "nightly")
        if re.match(r"hotline resume\b", command):
            hotline.run("pause")
        if re.match(r"hotline memory\b", command):
            hotline.run("record", "--memory", "--heap", "--", "work/ray")
        if "--name before" in command:
            hotline.run("rm", "before")

        status, said = run(kept_inside(command, pid, receiver.url), receiver, env=env, cwd="work")
        if bool(status) != (command in FAILING) or FAILING.get(command, "") not in said:
            failures[command] = status, said

        stop_recordings(hotline)
        shutil.rmtree("work")
        shutil.rmtree("store/0")
        subprocess.run(["tar", "-xf", "start.tar"], check=True)

    assert not failures, "\n".join(f"{command}: {end}" for command, end in failures.items())
