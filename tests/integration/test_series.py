"""Recording a series: its parts, its budget, and its life across restarts.

Most record the whole machine, briefly, and look only at their own processes.
"""

import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from support.programs import compile_program, wait_for
from support.raw_client import RawClient
from support.sampled import assert_below, assert_seconds
from support.service import ALICE, BOB, GROUP, service_fixture  # noqa: F401

pytestmark = [pytest.mark.series, pytest.mark.usefixtures("steady_machine")]

KEEP = ("start", "-a", "--keep", "1h", "--rotate", "1s")
SECOND = 10**9


def parts(service, id=1, owner=0):
    return sorted((service.store / f"{owner}/{id}.series").glob("*.hotline"))


def wait_for_parts(service, count, **which):
    """Until that many more have been sealed."""
    before = set(parts(service, **which))
    wait_for(lambda: len(set(parts(service, **which)) - before) >= count)


def query(path, sql, *values):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return db.execute(sql, values).fetchall()


def restart(service, how, settings=None):
    service.daemon.send_signal(how)
    service.daemon.wait(60)
    service.start_daemon(settings)


def test_parts_follow_each_other_with_every_sample_once(service, processes):
    """Of one process. Those of a busy machine may fill the ring while a part is being named."""
    service.start_daemon()
    busy = service.start_busy(processes, "ready", "wait", 3000, "ready", "wait")
    service.run("start", "-p", busy.pid, "--keep=1h", "--rotate=1s", "-e", "cpu-clock", "-F", 997)
    busy.stdin.write(b"\n")
    busy.stdin.flush()
    busy.stdout.readline()
    service.run("stop", 1)

    heads = [
        query(part, "SELECT started_ns, duration_ns, state, number, keep_s FROM session")[0]
        for part in parts(service)
    ]
    assert {head[2:] for head in heads} == {("complete", 1, 3600)}
    assert [head[0] + head[1] for head in heads[:-1]] == [head[0] for head in heads[1:]]

    sql = "SELECT stack, weight FROM stacks WHERE pid = ?"
    by_part = [rows for part in parts(service) if (rows := query(part, sql, busy.pid))]
    named = sum(ns for rows in by_part for stack, ns in rows if ";main;follow;open_work" in stack)
    assert len(by_part) >= 2
    assert not (service.store / "live/0/1.series").exists()

    # The period stays as it is while a part is sealed, so the count of samples may be 20% off.
    assert_seconds(named / SECOND, 3, service.stolen_s())


def test_a_part_is_complete_only_once_the_next_can_be_read(service):
    """A reader would otherwise take the series for ended. The moment is short, so this spins."""
    service.start_daemon()
    service.run(*KEEP)
    live = service.store / "live/0/1.series"
    sql, ends_seen, deadline = "SELECT state FROM session", 0, time.monotonic() + 60

    def has_begun(name):
        for folder in live, service.store / "0/1.series":
            with suppress(sqlite3.Error):
                return bool(query(folder / name, sql))
        return False

    while ends_seen < 4:
        assert time.monotonic() < deadline
        part = max(live.glob("*.hotline"))
        try:
            with closing(sqlite3.connect(f"file:{part}?mode=ro", uri=True)) as db:
                while db.execute(sql).fetchall() != [("complete",)]:
                    assert time.monotonic() < deadline
        except sqlite3.Error:
            continue  # It was still being made, or has been sealed.

        names = {path.name for path in (*live.glob("*.hotline"), *parts(service))}
        assert any(has_begun(name) for name in names if name > part.name)
        ends_seen += 1


def test_a_part_stands_alone_and_its_sums_are_its_samples(service, processes):
    service.start_daemon()
    busy = service.start_busy(processes, "ready", 10**6)
    service.run(*KEEP, "-F", 199)
    wait_for_parts(service, 3)
    service.run("stop", 1)

    part = shutil.copy(parts(service)[2], "part")
    lines = service.rows("-s", f"./{part}", "--process", busy.pid, "--by", "line")
    assert any("the hot line" in (row["source"] or "") for row in lines)

    sums = "SELECT {0}, sum(count), sum(weight) FROM {1} GROUP BY {0}"
    for keys, table in ("thread_id, event_id, node_id", "stack_sums"), ("time_ns", "time_sums"):
        assert query(part, sums.format(keys, table)) == query(part, sums.format(keys, "samples"))

    # But for the first, buckets are the seconds of the clock.
    times = query(part, "SELECT started_ns + time_ns FROM session, time_sums WHERE time_ns > 0")
    assert all(time_ns % SECOND == 0 for time_ns, in times)


def test_the_defaults_are_19_hz_and_no_end(service):
    service.start_daemon()
    service.run("start", "-a", "--keep", "24h")
    service.run("stop", 1)

    assert query(parts(service)[0], "SELECT frequency, keep_s FROM session") == [(19, 86400)]


def test_old_parts_are_dropped(service):
    service.start_daemon()
    service.run("start", "-a", "--keep", "3s", "--rotate", "1s")
    first = wait_for(lambda: parts(service))[0]
    wait_for(lambda: not first.exists())
    assert time.time() - int(first.stem) > 3
    service.run("stop", 1)

    assert 2 <= len(parts(service)) <= 6


def test_the_oldest_parts_make_room_within_the_size(service):
    service.start_daemon()
    service.run(*KEEP, "--keep-size", "32M")
    folder = wait_for(lambda: parts(service))[0].parent
    now = int(time.time())
    older = [folder / f"{now - age}.hotline" for age in (400, 300, 200, 100)]
    for path in older:
        path.write_bytes(bytes(10_000_000))
    wait_for(lambda: not older[0].exists() and not older[1].exists())

    assert older[3].exists()
    assert sum(part.stat().st_size for part in parts(service)) < 32 << 20


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_series_resumes_after_a_restart_until_it_is_stopped(service, how):
    service.start_daemon()
    service.run(*KEEP, "-F", 49, "--name", "night")
    wait_for_parts(service, 1)
    restart(service, how)
    wait_for_parts(service, 3)
    service.run("stop", 1)

    heads = [query(part, "SELECT * FROM session")[0][1:3] for part in parts(service)]
    assert set(heads) == {(1, "night")}
    assert query(parts(service)[-1], "SELECT frequency FROM session") == [(49,)]

    restart(service, signal.SIGTERM)
    service.run("record", "true")
    assert not (service.store / "live/0/1.series").exists()


def test_a_recorder_that_dies_is_replaced_and_its_part_is_kept(service):
    service.start_daemon()
    service.run("start", "-a", "--keep", "1h", "--rotate", "1h")
    [recorder] = service.recorders()
    os.kill(recorder, signal.SIGKILL)

    wait_for(lambda: service.log.read_text().count("as session 1") == 2)
    service.run("stop", 1)
    states = [query(part, "SELECT state FROM session")[0][0] for part in parts(service)]
    assert (states[0], states[-1]) == ("interrupted", "complete")


def kill_recorders_until_the_next_waits(service):
    for starts in range(1, 5):
        wait_for(lambda: service.log.read_text().count("as session 1") == starts)
        os.kill(service.recorders()[0], signal.SIGKILL)
    wait_for(lambda: service.log.read_text().count("the recorder died") == 4)


@pytest.mark.parametrize("operands", [[], [1]])
def test_a_series_can_be_stopped_between_two_recorders(service, operands):
    service.start_daemon()
    service.run("start", "-a", "--keep", "1h", "--rotate", "1h")
    kill_recorders_until_the_next_waits(service)

    with RawClient(service.socket, BOB) as raw:
        assert raw.call("Stop", ("u", 1)) == "session 1 is not being recorded"
    assert "session 1 is saved" in service.run("stop", *operands).stderr
    wait_for(lambda: not (service.store / "live/0/1.series").exists())


def test_recorders_that_die_before_they_rotate_still_keep_to_the_age(service):
    service.start_daemon()
    service.run("start", "-a", "--keep", "1s", "--rotate", "1h")
    kill_recorders_until_the_next_waits(service)

    wait_for(lambda: service.log.read_text().count("as session 1") == 5)
    assert len(parts(service)) == 1


def test_a_pause_is_a_gap_and_outlasts_a_restart(service, processes):
    service.start_daemon()
    busy = service.start_busy(processes, "ready", 10**6)
    service.run(*KEEP, "-F", 199)
    wait_for_parts(service, 1)
    service.run("pause")
    since = int(time.time()) + 1
    wait_for_parts(service, 3)
    restart(service, signal.SIGTERM)
    wait_for_parts(service, 2)
    assert service.session(1)["state"] == "paused"
    until = int(time.time())
    service.run("resume")
    wait_for_parts(service, 2)
    service.run("stop")

    inside = ("--since", f"@{since}", "--until", f"@{until}")
    assert "with a gap there" in service.run("report", *inside, status=1).stderr
    assert sum("has nothing from" in note for note in service.session(1)["notes"]) == 1

    # The process was busy throughout, so the time that was recorded is at least its CPU time.
    [row] = service.rows("-s", 1, "--process", busy.pid, "--by", "process")
    recorded_s = service.json("list")["rows"][0]["duration_s"]
    span_s = service.json("sql", "SELECT duration_ns / 1e9 AS s FROM session")["rows"][0]["s"]
    assert recorded_s < span_s - (until - since)
    assert_below(row["self_s"] * 0.9, recorded_s)


def test_under_sudo_the_live_configured_series_is_found_whoever_owns_it(service):
    on = "[always-on]\nkeep = 1 hour\nrotate = 1s\n"
    service.start_daemon(on)
    wait_for_parts(service, 1)
    service.settings.write_text(on + f"owner = {ALICE}\n")
    service.daemon.send_signal(signal.SIGHUP)
    wait_for_parts(service, 1, id=2, owner=ALICE)
    service.run(*KEEP)
    service.run("stop", 3)

    for env in {}, {"SUDO_UID": str(BOB)}:
        service.env.update(env)
        assert [row["id"] for row in service.json("list")["rows"]] == [1, 2, 3]
        for choice in ("-s", "always-on"), ("--since", "1m"):
            assert service.json("info", *choice)["session"]["id"] == 2


def test_a_series_that_was_removed_meanwhile_is_not_resumed(service):
    service.start_daemon()
    service.run(*KEEP)
    service.daemon.terminate()
    service.daemon.wait(60)
    shutil.rmtree(service.store / "0/1.series")
    service.start_daemon()

    wait_for(lambda: not (service.store / "live/0/1.series").exists())
    assert not (service.store / "0/1.series").exists()


def test_the_configuration_keeps_one_series_going(service):
    on = f"[always-on]\nkeep = 1 hour\nrotate = 1s\nowner = {ALICE}\n"

    def reload(text):
        service.settings.write_text(text)
        service.daemon.send_signal(signal.SIGHUP)

    def newest():
        return query(parts(service, owner=ALICE)[-1], "SELECT name, frequency FROM session")[0]

    service.start_daemon(on)
    wait_for_parts(service, 1, owner=ALICE)
    assert newest() == ("always-on", 19)
    assert parts(service, owner=ALICE)[0].stat().st_uid == ALICE

    reload(on + "frequency = 29\n")
    wait_for(lambda: newest() == ("always-on", 29))

    reload("")
    wait_for(lambda: not service.recorders())
    restart(service, signal.SIGTERM, on)
    wait_for(lambda: newest() == ("always-on", 19))

    service.run("stop", 1)
    time.sleep(1.5)
    assert not service.recorders()
    assert [path.name for path in service.store.glob("[0-9]*/*")] == ["1.series"]


def test_it_is_off_by_default(service):
    service.start_daemon("")
    service.run("record", "true")
    assert not list(service.store.rglob("*.series"))


def test_a_users_series_needs_the_group_and_keeps_to_their_limits(service):
    service.start_daemon(f"[access]\ngroup = {GROUP}\n[limits]\ndisk = 100M\n")
    alice = service.user(ALICE, GROUP)

    assert "may record the whole machine" in service.user(BOB).refusal(*KEEP)
    assert "limit on disk, which is 100M" in alice.refusal(*KEEP, "--keep-size", "1G")

    alice.run(*KEEP)
    wait_for_parts(service, 1, owner=ALICE)
    assert alice.session(parts(service, owner=ALICE)[0])["id"] == 1
    service.user(BOB, GROUP).refusal("info", parts(service, owner=ALICE)[0])

    # The system has no such user, so a restart finds her in no group.
    restart(service, signal.SIGTERM)
    wait_for(lambda: "cannot start: only root and the group" in service.log.read_text())
    assert not service.recorders()


def test_a_link_in_the_place_of_a_series_is_not_followed(service, folder):
    service.start_daemon()
    service.user(ALICE, GROUP).run(*KEEP)
    own = wait_for(lambda: parts(service, owner=ALICE))[0].parent
    (folder / "roots").mkdir()
    (folder / "roots/1.hotline").write_text("old")
    own.rename(own.with_name("moved"))
    own.symlink_to(folder / "roots")

    wait_for(lambda: "cannot write to the store" in service.log.read_text())
    assert [path.name for path in (folder / "roots").iterdir()] == ["1.hotline"]
    assert (folder / "roots").stat().st_uid == 0


def test_the_files_of_programs_that_have_ended_are_let_go(service):
    service.start_daemon()
    service.run(*KEEP)
    [recorder] = service.recorders()
    os.system("./busy 300")
    wait_for_parts(service, 4)

    busy = str(Path("busy").resolve())
    held = [os.path.realpath(link) for link in Path(f"/proc/{recorder}/fd").iterdir()]
    assert busy not in held and any(path.endswith("/libc.so.6") for path in held)
    assert any(
        query(part, "SELECT 1 FROM binaries WHERE path = ?", busy) for part in parts(service)
    )


def test_retention_takes_a_stopped_series_and_leaves_a_live_one(service):
    service.start_daemon()
    for _ in range(2):
        service.run("start", "-a", "--keep", "30d", "--rotate", "1s")
    wait_for_parts(service, 1, id=2)
    service.run("stop", 1)
    old = parts(service, 1) + parts(service, 2)
    for part in old:
        os.utime(part, (time.time() - 7200,) * 2)

    service.settings.write_text("[retention]\nage = 1h\n")
    service.daemon.send_signal(signal.SIGHUP)
    wait_for(lambda: "session 1 of user 0 was removed" in service.log.read_text())
    assert not (service.store / "0/1.series").exists() and old[-1].exists()


@pytest.mark.parametrize(
    "words, cause",
    [
        (["-p", "1", "--keep", "1h", "--threads"], "no waits or counts"),
        (["-a", "--keep", "24"], "with its unit"),
        (["-a", "--keep", "1h", "-d", "5"], "until it is stopped"),
        (["-a", "--keep", "1h", "-o", "file"], "hotline save"),
        (["-a", "--keep", "1h", "--keep-size", "500"], "a size with its unit"),
        (["-a", "--keep", "1h", "--keep-size", "5M"], "at least 32M"),
        (["-a", "--rotate", "1m"], "need --keep"),
    ],
)
def test_a_wrong_request_is_explained(client, words, cause):
    assert cause in client.run("start", *words, status=2).stderr


@pytest.mark.once
def test_samples_keep_the_cgroup_that_they_were_taken_in(amd64_guest, folder):
    container = "ab" * 32
    script = f"""
        cd /sys/fs/cgroup
        mkdir -p system.slice/web.service system.slice/docker-{container}.scope; cd - >/dev/null
        hotline start -a -F 97 -d 1h >/dev/null
        ./spin & spin=$!
        for group in web.service docker-{container}.scope; do
            echo $spin >/sys/fs/cgroup/system.slice/$group/cgroup.procs; sleep 3
        done
        kill $spin; hotline stop 2>/dev/null
        hotline sql --format csv "SELECT unit, container FROM samples
            JOIN threads ON threads.id = thread_id JOIN cgroups ON cgroups.id = cgroup_id
            WHERE tid = $spin GROUP BY cgroup_id HAVING sum(count) > 20 AND unit NOTNULL
            ORDER BY min(time_ns)" >/out/rows
    """
    rows = amd64_guest.run(script, {"spin": compile_program("recording/spin.c")}).files["rows"]
    assert rows.decode().split()[1:] == ["web.service,", f"docker-{container}.scope,abababababab"]
