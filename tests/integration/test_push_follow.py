"""hotline push --follow, as parts come and go and the server fails."""

import os
import shutil
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest

from support.programs import wait_for
from support.pushing import SERIES, START, TOO_OLD, add_part, add_parts, drop_part, push
from support.pushing import closed_fixture, receiver_fixture, surroundings_fixture  # noqa: F401
from support.pyroscope import Answer
from support.service import ALICE
from support.service import service_fixture  # noqa: F401

pytestmark = [pytest.mark.push, pytest.mark.slow]


class Follower:
    def __init__(self, client, processes, receiver, *options, session=("-s", "night")):
        self.log = Path(f"follower-{len(processes.started)}.log")
        command = client.command("push", "--follow", "--to", receiver.url, *session, *options)
        with self.log.open("w") as log:
            self.process = processes.start(*command, env=client.env, stderr=log)

    def until(self, condition):
        wait_for(lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def until_said(self, words):
        self.until(lambda: words in self.log.read_text())

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()
        return self.log.read_text()


@pytest.fixture
def follow(client, processes):
    return lambda *arguments, **more: Follower(client, processes, *arguments, **more)


def test_follow_waits_for_the_series_and_the_server_and_sends_each_part(follow, closed):
    follower = follow(closed)
    follower.until_said("waiting for the series")
    known = add_parts(0, 2)
    follower.until_said("will try again: no answer")

    closed.listen()
    follower.until(lambda: closed.samples() == known.total())
    known += add_parts(3, 1)
    follower.until(lambda: closed.samples() >= known.total())

    assert "dropped" not in follower.stop()
    assert closed.functions() == known


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "kill"])
def test_a_restart_within_a_part_neither_loses_nor_repeats(follow, receiver, ending):
    known, answered = add_parts(0, 1), threading.Event()

    # A stop waits for the answer that is on its way. A kill comes between two tries.
    last = Answer(after=answered) if ending == signal.SIGTERM else Answer(503, after=answered)
    receiver.script = [Answer()] * 5 + [last]
    first = follow(receiver)
    first.until(lambda: len(receiver.requests) == 6)
    first.process.send_signal(ending)
    answered.set()
    assert first.process.wait(60) == (0 if ending == signal.SIGTERM else -ending)
    assert len(receiver.requests) == 6

    second = follow(receiver)
    second.until(lambda: receiver.samples() >= known.total())
    second.stop()
    assert receiver.functions() == known


def test_a_stop_does_not_wait_long_for_a_server_that_hangs(follow, receiver):
    add_part(0)
    never = threading.Event()
    receiver.script = [Answer(0, after=never)]
    follower = follow(receiver, "--timeout", "1h")
    follower.until(lambda: receiver.requests)
    assert "sent" not in follower.stop()
    never.set()


def test_follow_outwaits_a_refusal_of_everything_and_rereads_the_credentials(follow, receiver):
    known = add_parts(0, 1)
    Path("token").write_text("old\n")
    receiver.policy = lambda r: Answer(200 if r.headers["Authorization"] == "Bearer new" else 401)
    follower = follow(receiver, "--credentials", "token")
    follower.until_said("answered 401")

    Path("token").write_text("new\n")
    follower.until(lambda: receiver.samples() >= known.total())
    follower.stop()
    assert receiver.functions() == known


def test_follow_returns_once_to_what_was_refused(follow, receiver):
    known = add_parts(0)
    receiver.policy = lambda request: Answer(400, b"misconfigured")
    follower = follow(receiver)
    follower.until_said("4 profiles were refused")

    receiver.policy = lambda request: TOO_OLD if request.time_ns == START * 10**9 else Answer()
    del known["work_0"]
    for index in (1, 2, 3):
        known += add_part(index)
        follower.until(lambda: receiver.samples() >= known.total())
    follower.stop()
    assert receiver.functions() == known
    assert [request.time_ns for request in receiver.requests].count(START * 10**9) == 2


def test_parts_that_go_during_an_outage_are_reported(follow, receiver):
    known = add_parts(0, 3)
    add_parts(1, 2)
    receiver.policy = lambda request: Answer(503)
    follower = follow(receiver)
    follower.until(lambda: receiver.requests)
    for index in (0, 1, 2):
        drop_part(index)

    receiver.policy = lambda request: Answer()
    follower.until(lambda: receiver.samples() >= known.total())
    assert "from 2023-11-14 22:14:30 to 2023-11-14 22:16:30 was dropped" in follower.stop()
    assert receiver.functions() == known


def test_follow_moves_on_to_the_series_that_takes_over(follow, receiver):
    known = add_part(0)
    follower = follow(receiver, session=())
    follower.until(lambda: receiver.samples() >= known.total())

    shutil.rmtree(SERIES)
    known += add_part(1, SERIES.with_name("8.series"))
    follower.until(lambda: receiver.samples() >= known.total())
    follower.stop()
    assert receiver.functions() == known


@pytest.mark.usefixtures("steady_machine")
def test_the_owner_of_the_configured_series_follows_it_across_restarts(
    service, processes, receiver, folder
):
    (folder / "state").mkdir()
    os.chown("state", ALICE, ALICE)
    alice, session = service.user(ALICE), ("-s", "always-on")
    follower = Follower(alice, processes, receiver, session=session)
    follower.until_said("waiting for the series always-on")

    def own_samples():
        return sum(n for labels, n in receiver.series().items() if ("process", "busy") in labels)

    service.start_daemon(f"[always-on]\nkeep = 1h\nrotate = 1s\nfrequency = 199\nowner = {ALICE}")
    service.start_busy(processes, "ready", 10**6)
    follower.until(own_samples)
    follower.stop()

    before = own_samples()
    follower = Follower(alice, processes, receiver, session=session)
    follower.until(lambda: own_samples() > before)
    service.run("stop", 1)

    rows = alice.rows(*session, "--process", "busy")
    recorded = Counter()
    for row in rows:
        recorded[row["function"]] += row["self_samples"]
    follower.until(lambda: own_samples() >= recorded.total())
    assert "dropped" not in follower.stop()
    assert receiver.functions("-tagfocus=process=^busy$") == +recorded


def test_two_pushers_do_not_share_a_cursor(client, follow, receiver):
    known = add_part(0)
    follower = follow(receiver)
    follower.until(lambda: receiver.samples() == known.total())
    assert "another hotline push" in push(client, receiver, session=SERIES.resolve(), status=1)
    follower.stop()
    assert receiver.functions() == known
