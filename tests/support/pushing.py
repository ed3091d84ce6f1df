"""What the tests of push share: a receiver, and made-up sessions and series to send it."""

import os
from collections import Counter
from pathlib import Path

import pytest

from .made_up import MadeUpSession
from .pyroscope import Receiver, failure

START = 1_700_000_010  # a multiple of 30
PART_S = 60
SERIES = Path("store/0/7.series")
TOO_OLD = failure("invalid_argument: profile is outside of ingestion window")


@pytest.fixture(name="surroundings", autouse=True)
def surroundings_fixture(monkeypatch, folder):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("STATE_DIRECTORY", "XDG_STATE_HOME"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    monkeypatch.setenv("TZ", "UTC")


@pytest.fixture(name="closed")
def closed_fixture(folder):
    """A receiver that does not listen yet."""
    receiver = Receiver()
    yield receiver
    receiver.close()


@pytest.fixture(name="receiver")
def receiver_fixture(closed):
    return closed.listen()


def make_session(path="s.hotline", start=START, **row):
    """A minute, with a function for each of its four slices. Returns the samples of each."""
    known = Counter()
    with MadeUpSession(
        path, started_ns=start * 10**9, duration_ns=PART_S * 10**9, **row
    ) as made:
        for second in range(PART_S):
            name = f"work_{start + second - second % 15 - START}"
            made.add(["main", name], second + 1, time=second, pid=100 + second % 2)
            known[name] += second + 1
    return known


def add_part(index, series=SERIES):
    series.mkdir(parents=True, exist_ok=True)
    start = START + index * PART_S
    known = make_session("part", start, number=7, name="night", keep_s=3600, mode="system")
    os.rename("part", series / f"{start}.hotline")
    return known


def add_parts(*indexes):
    return sum(map(add_part, indexes), Counter())


def drop_part(index):
    (SERIES / f"{START + index * PART_S}.hotline").unlink()


def push(client, receiver, *options, session="s.hotline", **more):
    return client.run("push", "--to", receiver.url, "-s", session, *options, **more).stderr
