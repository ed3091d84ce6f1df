"""hotline push, against a receiver on loopback whose profiles Go's pprof reads."""

import base64
import os
import re
import shutil
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from support.exports import pprof_top
from support.made_up import PERIOD, MadeUpSession
from support.programs import WORKLOADS, compile_program
from support.pushing import (
    PART_S,
    SERIES,
    START,
    TOO_OLD,
    add_part,
    add_parts,
    drop_part,
    make_session,
    push,
)
from support.pushing import closed_fixture, receiver_fixture, surroundings_fixture  # noqa: F401
from support.pyroscope import MOST_FRAMES, Answer, failure, make_certificate
from support.service import ALICE, as_user
from support.service import service_fixture  # noqa: F401

pytestmark = [pytest.mark.push, pytest.mark.slow]


def test_a_recording_arrives_with_the_totals_of_its_report(hotline, receiver):
    compile_program(WORKLOADS / "ray/ray.c")
    hotline.run("record", "-o", "s.hotline", "--", "./ray", "400", "secret-argument")
    said = push(hotline, receiver, "--slice", "1s")

    reported = Counter()
    for row in hotline.rows("-s", "s.hotline"):
        reported[row["function"]] += row["self_samples"]
    assert receiver.functions() == +reported
    assert f"sent {reported.total():,} samples" in said

    seconds = sum(row["self_s"] for row in hotline.rows("-s", "s.hotline"))
    assert receiver.functions(measure="cpu").total() / 1e9 == pytest.approx(seconds, rel=1e-3)
    assert {dict(labels)["host"] for labels in receiver.series()} == {os.uname().nodename}
    assert not any(b"secret-argument" in request.plain for request in receiver.requests)


def test_slices_lie_on_the_clock_and_are_cpu_profiles(client, receiver):
    known = make_session(start=START + 5)
    push(client, receiver)

    times = [(int(r.query["from"]), int(r.query["until"])) for r in receiver.accepted]
    edges = [START + edge for edge in (5, 15, 30, 45, 60, 65)]
    assert times == list(zip(edges, edges[1:]))
    assert [request.time_ns for request in receiver.accepted] == [t * 10**9 for t in edges[:-1]]
    assert receiver.accepted[0].series().total() == sum(range(1, 11))
    assert receiver.functions(measure="cpu") == {name: n * PERIOD for name, n in known.items()}

    first = receiver.accepted[0]
    assert first.types() == ["samples:count:cpu:nanoseconds", "cpu:nanoseconds:cpu:nanoseconds"]
    assert (first.path, first.query["name"]) == ("/ingest", "hotline{host=host}")
    assert "Authorization" not in first.headers and "X-Scope-OrgID" not in first.headers


def test_other_events_come_along_under_names_that_pyroscope_takes(client, receiver):
    with MadeUpSession("s.hotline", ("cycles", "cache-misses"), cpu_time_ns=10**9) as made:
        made.add(["main"], 4)
        made.add(["main"], 3, event="cache-misses")
    assert "sent 4 samples in 1 profile " in push(client, receiver)
    assert receiver.functions(measure="cpu") == {"main": 10**9}
    assert receiver.functions(measure="cache_misses") == {"main": 3 * PERIOD}


def test_labels_name_host_unit_container_and_process_without_serial_numbers(client, receiver):
    hash = "0123456789abcdef" * 4
    tasks = [
        (("redis", "redis@6379.service", None, None), {"unit": "redis@6379.service"}),
        (("bash", "session-12.scope", None, None), {"unit": "session.scope"}),
        (("bash", "session-c3.scope", None, None), {"unit": "session.scope"}),
        (("sshd", "sshd@3-10.0.0.1:22-10.0.0.2:5.service", None, None), {"unit": "sshd@.service"}),
        (("job", "run-u7.service", None, None), {"unit": "run.service"}),
        (("db", "postgresql-15.service", None, None), {"unit": "postgresql-15.service"}),
        (
            ("app", f"docker-{hash}.scope", "web", None),
            {"unit": "docker.scope", "container": "web"},
        ),
        (("kworker/u8:2-events", None, None, None), {"process": "kworker"}),
        (("a,b}{c=d &é", None, None, "far,away"), {"host": "far,away"}),
        ((b"\x1b[2J\xff\n", None, None, None), {"process": r"\x1b[2Jÿ\x0a"}),
    ]
    with MadeUpSession("s.hotline") as made:
        for pid, ((name, unit, container, host), _) in enumerate(tasks, 100):
            thread = made.thread(process=name, pid=pid)
            cgroup = made.insert("cgroups", path=f"/{pid}", unit=unit, container=container)
            made.db.execute("UPDATE threads SET cgroup_id = ? WHERE id = ?", (cgroup, thread))
            made.db.execute("UPDATE processes SET host = ? WHERE pid = ?", (host, pid))
            made.add(["main"], pid, process=name, pid=pid)
    given = ["--label", "env=test", "--label", "note=a=b &+%é", "--label", "env=prod"]
    push(client, receiver, "--service", "shop/eu-1", *given)

    common = {"service_name": "shop/eu-1", "env": "prod", "note": "a=b &+%é", "host": "host"}
    expected = Counter()
    for pid, ((name, *_), labels) in enumerate(tasks, 100):
        expected[frozenset({**common, "process": name, **labels}.items())] += pid
    assert receiver.series() == expected
    assert receiver.functions("-tagfocus=unit=session") == {"main": 101 + 102}

    receiver.accepted.clear()
    push(client, receiver, "--again", "--label", "host=web-1")
    assert {dict(labels)["host"] for labels in receiver.series()} == {"web-1"}


def make_wide_session(stacks, name_length):
    with MadeUpSession("s.hotline") as made:
        for number in range(stacks):
            made.add(["main", f"f{number}_".ljust(name_length, "x")], 1)


@pytest.mark.parametrize("stacks, name_length", [(17000, 1), (3000, 1000)])
def test_a_slice_past_pyroscopes_limits_goes_in_pieces_with_times_of_their_own(
    client, receiver, stacks, name_length
):
    make_wide_session(stacks, name_length)
    push(client, receiver)

    assert len({request.time_ns // 10**6 for request in receiver.accepted}) > 1
    assert len({r.time_ns // 10**6 for r in receiver.accepted}) == len(receiver.requests)
    assert Counter(receiver.functions().values()) == {1: stacks}


@pytest.mark.parametrize(
    "answer",
    [
        Answer(413),
        failure("invalid_argument: too big (max_profile_size_byte, actual: 9)"),
        failure("invalid_argument: decompressed size exceeds maximum allowed size of 50000 bytes"),
    ],
)
def test_a_server_with_a_lower_limit_gets_smaller_profiles(client, receiver, answer):
    make_wide_session(1000, 200)
    receiver.policy = lambda request: answer if len(request.plain) > 50_000 else Answer()
    push(client, receiver)
    assert Counter(receiver.functions().values()) == {1: 1000}

    receiver.policy, receiver.requests = lambda request: answer, []
    assert "1,000 of the samples could not be sent" in push(client, receiver, "--again", status=1)
    assert len(receiver.requests) < 50


def test_a_stack_that_is_too_deep_for_the_server_loses_its_root(client, receiver):
    with MadeUpSession("s.hotline", started_ns=START * 10**9) as made:
        made.add(["main", *["walk"] * (MOST_FRAMES - 2), "fits"], 3)
        made.add(["main", *["walk"] * (MOST_FRAMES - 1), "deeper"], 5)
    push(client, receiver)

    assert receiver.functions() == {"fits": 3, "deeper": 5}
    totals = pprof_top("accepted-0.pb.gz")[1]
    assert (totals["main"], totals["[truncated]"]) == (3, 5)


def test_nothing_is_lost_or_repeated_through_passing_failures(client, receiver):
    known, late = make_session(), threading.Event()
    limited = failure("resource_exhausted: push rate limit (4.0 MiB) exceeded")
    receiver.script = [Answer(429, headers={"Retry-After": 2}), Answer(503), Answer()]
    receiver.script += [Answer(0, after=late), Answer(), limited, Answer(), Answer(0), Answer(500)]
    said = push(client, receiver, "--timeout", "3s")
    late.set()

    assert receiver.functions() == known
    first, second, third = (request.time for request in receiver.requests[:3])
    assert second - first >= 2 and third - second >= 0.5
    for words in ("answered 429", "timed out", "push rate limit", "takes profiles again"):
        assert words in said


def test_a_push_that_gave_up_goes_on_where_it_was(client, receiver):
    known = make_session()
    receiver.script, receiver.policy = [Answer()], lambda request: Answer(502, b"no upstream")
    assert "answered 502: no upstream\n" in push(client, receiver, "--retry", "1s", status=1)

    receiver.policy = lambda request: Answer()
    os.rename("s.hotline", "moved.hotline")
    assert "beside those sent before" in push(
        client, receiver, "--slice", "7", session="moved.hotline"
    )
    assert "all of it has been sent before" in push(client, receiver, session="moved.hotline")
    assert receiver.functions() == known


def test_each_tenant_and_address_has_its_own_cursor(client, receiver):
    total = make_session().total()
    for path, tenant in [("", "a"), ("/", "a"), ("/ingest", "a"), ("", "b"), ("/eu/", "a")]:
        client.run("push", "--to", receiver.url + path, "--tenant", tenant, "-s", "s.hotline")

    got = Counter()
    for request in receiver.accepted:
        got[request.path, request.headers["X-Scope-OrgID"]] += request.series().total()
    assert got == {("/ingest", "a"): total, ("/ingest", "b"): total, ("/eu/ingest", "a"): total}


def test_a_refused_profile_is_reported_and_holds_up_no_other(client, receiver):
    known = make_session()
    receiver.script = [TOO_OLD, TOO_OLD]
    said = push(client, receiver, status=1)
    assert "2 profiles were refused, from 2023-11-14 22:13:30" in said
    assert "422: pushing IngestInput-pprof failed invalid_argument: profile is outside" in said
    assert "reject-older-than" in said and "465 of the samples could not be sent" in said
    assert set(receiver.functions()) == {"work_30", "work_45"}

    push(client, receiver)
    assert receiver.functions() == known


@pytest.mark.parametrize(
    "answer, words",
    [
        (Answer(401, b"who\r\n \x1b[2Jare\xff you"), r"answered 401: who \x1b[2Jareÿ you"),
        (Answer(404, b"x" * 100_000), "the address of Pyroscope itself"),
        (Answer(307, headers={"Location": "/other"}), "Redirects are not followed"),
        (Answer(200, b"<p>Log in", {"Content-Type": "text/html"}), "answered with a web page"),
    ],
    ids=["401", "404", "redirect", "page"],
)
def test_a_refusal_of_everything_ends_a_push_at_once(client, receiver, answer, words):
    make_session()
    receiver.policy = lambda request: answer
    said = push(client, receiver, status=1)
    assert words in said and said.count("\n") == 2
    assert len(receiver.requests) == 1


def test_tls_is_checked(client, closed):
    known = make_session()
    closed.listen(make_certificate("server", make_certificate("ca")))
    make_certificate("other")

    assert "with --ca-file" in push(client, closed, status=1)
    for file in ("other.pem", "s.hotline"):
        assert "certificate" in push(client, closed, "--ca-file", file, status=1)
    assert "cannot read none.pem" in push(client, closed, "--ca-file", "none.pem", status=1)
    assert closed.requests == []

    push(client, closed, "--ca-file", "ca.pem")
    assert closed.functions() == known


def test_a_certificate_for_another_name_is_refused(client, closed):
    make_session()
    closed.listen(make_certificate("server", make_certificate("ca"), "DNS:other.invalid"))
    assert "subject name" in push(client, closed, "--ca-file", "ca.pem", status=1)
    assert closed.requests == []


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def test_credentials_are_read_as_people_write_them_and_never_shown(client, receiver):
    make_session()
    forms = {
        "12:hunter2": basic("12:hunter2"),
        "\ufeff# stack\r\n\r\n  123 : hunter2 \r\n\r\n": basic("123:hunter2"),
        '"1234:hunter2:é #x"\n': basic("1234:hunter2:é #x"),
        "glc_hunter2==\n": "Bearer glc_hunter2==",
        "bearer  hunter2\r": "Bearer hunter2",
        "Authorization: Bearer hunter2\n": "Bearer hunter2",
        "Authorization: Basic hunter2=\n": "Basic hunter2=",
    }
    receiver.policy = lambda request: Answer(403, request.headers["Authorization"].encode())
    for text, header in forms.items():
        Path("secret").write_text(text)
        said = push(client, receiver, "--credentials", "secret", status=1)
        assert receiver.requests.pop().headers["Authorization"] == header
        assert re.search(r"answered 403: \w+ \*+\n", said)

    for text in (
        "",
        ":",
        "me\nhunter2",
        "me hunter2",
        "TOKEN=hunter2",
        "h\0u\0n\0",
        "a:hunter2\x1b",
    ):
        Path("secret").write_text(text)
        said = push(client, receiver, "--credentials", "secret", status=1)
        assert "user:password, or a bearer token" in said and "hunter2" not in said
    assert "hunter2" not in push(client, receiver, "--credentials", "me:hunter2", status=1)

    for url in (receiver.url.replace("//", "//me:hunter2@"), receiver.url + "?key=hunter2"):
        assert "hunter2" not in client.run("push", "--to", url, status=2).stderr
    assert receiver.requests == []


def test_wrong_usage_is_named_before_anything_is_sent(client, receiver):
    make_session()
    assert "needs the server's address" in client.run("push", status=2).stderr
    mistakes = {
        "--to=": "needs the server's address",
        f"--to=file://{Path.cwd()}/out": "is not an http or https address",
        f"--to={receiver.url.removeprefix('http://')}": "is not an http or https address",
        "--to=http://": "is not an http or https address",
        "--label=env": "takes KEY=VALUE",
        "--label=my-env=a": "takes KEY=VALUE",
        "--label=a=1,b=2": "a --label for each",
        "--label=process=x": "not one that --label can set",
        "--service=my shop": "--service takes",
        "--tenant=a\r\nX-Other: b": "--tenant takes",
        "--slice=10ms": "at least 1",
        "--follow": "--follow needs a series",
    }
    for option, words in mistakes.items():
        assert words in push(client, receiver, option, status=2)
    assert "takes one series" in push(client, receiver, "--follow", "-s", "7", status=2)
    assert "does not go with --follow" in push(client, receiver, "--follow", "--again", status=2)
    assert "with --state" in push(client, receiver, "--state", "s.hotline/state", status=1)
    assert receiver.requests == []


def test_a_damaged_cursor_is_not_guessed_at(client, receiver):
    total = make_session().total()
    push(client, receiver)
    (cursor,) = (path for path in Path("state/hotline").iterdir() if not path.suffix)
    whole = cursor.read_text()
    for length in range(0, len(whole), 7):
        cursor.write_text(whole[:length])
        assert f"{cursor.name} is damaged" in push(client, receiver, status=1)
    assert receiver.samples() == total


def test_parts_that_went_between_two_runs_are_reported(client, receiver):
    add_part(0)
    push(client, receiver, session=SERIES)
    drop_part(0)
    add_part(1)
    assert "dropped" not in push(client, receiver, session=SERIES)
    drop_part(1)
    add_part(3)
    said = push(client, receiver, session=SERIES)
    assert "from 2023-11-14 22:15:30 to 2023-11-14 22:16:30 was dropped" in said


def test_a_damaged_part_holds_up_no_other(client, receiver):
    known = add_parts(0, 2)
    (SERIES / f"{START + PART_S}.hotline").write_text("junk" * 1000)
    assert "a part is left out" in push(client, receiver, session=SERIES, status=1)
    assert receiver.functions() == known


def test_ranges_that_overlap_send_each_sample_once(client, receiver):
    known = add_parts(0, 1, 2)

    def push_range(since, until, **more):
        times = [f"--since=@{START + since}", f"--until=@{START + until}"]
        return client.run("push", "--to", receiver.url, *times, **more).stderr

    push_range(50, 70)
    assert receiver.samples() == sum(range(51, 61)) + sum(range(1, 11))
    assert [r.time_ns // 10**9 - START for r in receiver.accepted] == [50, 60]
    assert "all of it has been sent before" in push_range(55, 65)
    assert "session 7 covers" in push_range(500, 600, status=1)
    push_range(100, 130)

    assert "dropped" not in push(client, receiver, session="night")
    assert receiver.functions() == known
    assert len({request.time_ns for request in receiver.accepted}) == len(receiver.accepted)


def test_several_sessions_go_in_turn(client, receiver):
    known = make_session() + make_session("other.hotline", host="other") + add_part(1)
    push(client, receiver, "-s", "other.hotline", "-s", "7")
    assert receiver.functions() == known
    assert {dict(labels)["host"] for labels in receiver.series()} == {"host", "other"}


@pytest.mark.usefixtures("steady_machine")
def test_the_live_part_of_a_series_is_said_to_be_left_out(service, receiver):
    service.start_daemon()
    service.run("start", "-a", "--keep", "1h", "--rotate", "1000d")
    assert "being recorded is left out" in push(service, receiver, "--since", "10m", session="1")


def test_a_live_session_is_refused(hotline, processes, receiver):
    hotline.run("start", "-p", processes.start("sleep", 600).pid)
    assert "still being recorded" in push(hotline, receiver, session="1", status=1)


def test_an_ordinary_user_pushes_with_no_daemon(client, receiver, folder):
    known = make_session()
    (folder / "home").mkdir()
    os.chown("home", ALICE, ALICE)
    command = [*as_user(ALICE), shutil.copy(client.build / "hotline", folder), "push"]
    env = client.env | {"HOME": folder / "home", "XDG_STATE_HOME": ""}
    for _ in range(2):
        subprocess.run([*command, "-s", "s.hotline", "--to", receiver.url], env=env, check=True)
    assert receiver.functions() == known
    assert Path("home/.local/state/hotline").stat().st_mode & 0o777 == 0o700


@pytest.mark.once
def test_no_program_links_libcurl_and_its_absence_is_explained(client, receiver):
    for program in ("hotline", "hotlined", "hotline-worker"):
        assert b"libcurl" not in subprocess.check_output(["ldd", client.build / program])

    libraries = " ".join(map(str, Path("/usr/lib").glob("*/libcurl*.so.4")))
    hide = f'for file in {libraries}; do mount --bind /dev/null $file; done; exec "$@"'
    command = [
        "unshare",
        "-m",
        "sh",
        "-ec",
        hide,
        "sh",
        *client.command("push", "--to", receiver.url),
    ]
    result = subprocess.run(command, env=client.env, capture_output=True, text=True)
    assert result.returncode == 1 and "Install the package libcurl4" in result.stderr
