"""Limits for each user, retention, and clients that stall or misbehave."""

import os
import random
import signal
import socket
import struct
import time
from contextlib import ExitStack, suppress

import pytest

from support.programs import wait_for
from support.raw_client import RawClient, method_call
from support.sampled import assert_samples
from support.service import ALICE, BOB, FOREVER, children
from support.service import service_fixture  # noqa: F401

pytestmark = pytest.mark.service

DAY = 86400


def test_a_connection_past_the_limit_is_told_so(service):
    service.start_daemon("[limits]\nconnections = 3")
    alice = service.user(ALICE)

    with ExitStack() as held:
        for _ in range(200):
            held.enter_context(RawClient(service.socket, ALICE))
        assert service.descriptors() < 40
        message = alice.refusal("record", "--", "true")
        assert "the limit on connections at once, which is 3" in message
        assert f"`connections` in {service.settings}" in message
        service.user(BOB).run("record", "--", "true")
    wait_for(lambda: alice.run("record", "--", "true", status=None).returncode == 0)


def test_recordings_at_once_are_limited_for_each_user_but_root(service, processes):
    service.start_daemon("[limits]\nrecordings = 2")
    alice = service.user(ALICE)
    target = alice.start_busy(processes, "ready", "wait")

    for client in (alice, alice, service, service, service):
        client.run("start", "-p", target.pid)
    assert "limit on recordings at once, which is 2" in alice.refusal("start", "-p", target.pid)
    service.user(BOB).run("record", "--", "true")
    alice.run("stop")
    alice.run("start", "-p", target.pid)


def test_a_rate_above_the_limit_is_refused_and_the_default_gives_way(service):
    service.start_daemon("[limits]\nfrequency = 200")
    alice = service.user(ALICE)

    message = alice.refusal("record", "-F", 201, "--", "true")
    assert "201 Hz is above the limit on frequency, which is 200 Hz" in message
    alice.run("record", "--", "./busy", 500)
    assert_samples(alice.session()["samples"], 0.5, hz=200)
    service.run("record", "-F", 2000, "--", "true")


def test_more_probes_than_the_limit_are_refused(service):
    service.start_daemon("[limits]\nprobes = 1")
    alice, both = service.user(ALICE), ["--count", "^(open|secret)_work$", "--", "./busy", 1]

    assert "2 probes are needed" in alice.refusal("record", *both)
    alice.run("record", "--count", "^open_work$", "--", "./busy", 1)
    service.run("record", *both)


def test_the_disk_limit_ends_a_recording_and_refuses_the_next(service, processes):
    service.start_daemon("[limits]\ndisk = 2M")
    alice = service.user(ALICE)
    client = alice.start(processes, "-p", alice.start_busy(processes, "ready", FOREVER).pid)
    wait_for(lambda: alice.session()["samples"] > 0)

    (service.store / f"{ALICE}/1000.hotline").write_bytes(b"x" * (2 << 20))
    assert client.wait(120) == 1
    assert "limit on your disk use" in client.stderr.read()
    assert "limit on your disk use" in "".join(alice.session(1)["notes"])

    assert "the limit on disk, which is 2M" in alice.refusal("record", "--", "true")
    service.user(BOB).run("record", "--", "true")
    alice.run("rm", 1000)
    alice.run("record", "--", "true")


def reload(service, settings):
    lines = service.log.read_text().count("hotlined.conf")
    service.settings.write_text(settings)
    service.daemon.send_signal(signal.SIGHUP)
    wait_for(lambda: service.log.read_text().count("hotlined.conf") > lines)


def test_a_reload_takes_new_settings_unless_they_have_a_mistake(service):
    service.start_daemon()
    alice = service.user(ALICE)

    reload(service, "[limits]\nfrequency = 100")
    assert "which is 100 Hz" in alice.refusal("record", "-F", 500, "--", "true")
    reload(service, "[limits]\nfrequency = 900\ndisk = lots")
    assert "hotlined.conf:3: disk takes a size" in service.log.read_text()
    assert "which is 100 Hz" in alice.refusal("record", "-F", 500, "--", "true")


def make_older(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def test_retention_by_age_spares_named_live_and_unreadable_sessions(service, processes):
    service.start_daemon()
    alice = service.user(ALICE)
    alice.run("start", "-p", alice.start_busy(processes, "ready", "wait").pid)
    alice.run("record", "--name", "kept", "--", "true")
    for client in (alice, alice, service):
        client.run("record", "--", "true")
    (service.store / f"{ALICE}/6.hotline").write_text("damaged")
    os.mkfifo(service.store / f"{ALICE}/7.hotline")
    for path in service.store.rglob("*.hotline"):
        make_older(path, 29 if path.stem == "3" else 31)

    reload(service, "[retention]\nage = 30 days")
    wait_for(lambda: service.log.read_text().count("removed for its age") == 2)
    # Until a reload, what the file says has no effect.
    service.settings.write_text("[retention]\nage = 1 day")
    service.run("stop", 1)
    wait_for(lambda: not children(service.daemon.pid))
    assert service.ids() == [1, 2, 3, 6, 7]


def test_retention_by_size_removes_the_oldest_and_keeps_the_newest(service):
    service.start_daemon()
    alice = service.user(ALICE)
    alice.run("record", "--name", "kept", "--", "true")
    for _ in range(4):
        alice.run("record", "--", "true")
    paths = sorted(service.store.glob(f"{ALICE}/*"))
    for path in paths:
        make_older(path, 1)

    room = sum(paths[i].stat().st_size for i in (0, 3, 4))
    reload(service, f"[retention]\nsize = {room} bytes")
    wait_for(lambda: alice.ids() == [1, 4, 5])
    reload(service, "[retention]\nsize = 1K")
    wait_for(lambda: alice.ids() == [1, 5])

    # The end of a recording sets it off too.
    alice.run("record", "--", "true")
    wait_for(lambda: alice.ids() == [1, 6])


def test_stalled_clients_hold_nobody_up(service, processes):
    service.start_daemon()
    alice = service.user(ALICE)
    stopped = alice.start(processes, "-p", alice.start_busy(processes, "ready", FOREVER).pid)
    stopped.send_signal(signal.SIGSTOP)

    with RawClient(service.socket, ALICE, authenticate=False), RawClient(
        service.socket, ALICE
    ) as deaf:
        deaf.sendall(method_call("CheckMachine") * 20)
        service.user(BOB).run("record", "--", "./busy", 200)

        alice.run("stop")
        stopped.send_signal(signal.SIGCONT)
        assert stopped.wait(60) == 0
    assert_samples(service.user(BOB).session()["samples"], 0.2)


def test_a_client_that_would_make_the_daemon_hoard_is_dropped(service):
    service.start_daemon()
    hello = method_call("Hello", ("s", ""), ("s", ""))
    endless = b"l\1\0\1" + struct.pack("<III", 1 << 20, 1, 0)

    with RawClient(service.socket, ALICE) as deaf, pytest.raises(ConnectionError):
        for _ in range(20000):
            deaf.sendall(hello)
    with RawClient(service.socket, ALICE) as long_winded, pytest.raises(ConnectionError):
        long_winded.sendall(endless + bytes(1 << 18))
        wait_for(lambda: not long_winded.send(b"x"))
    with RawClient(service.socket, ALICE) as generous, open("busy.c") as file:
        socket.send_fds(generous, [endless], [file.fileno()] * 200)
        assert generous.recv(1) == b""

    wait_for(lambda: service.descriptors() < 20)
    service.user(ALICE).run("record", "--", "true")


def test_garbage_harms_only_its_own_connection(service, processes):
    service.start_daemon()
    bob = service.user(BOB)
    bob.run("start", "-p", bob.start_busy(processes, "ready", "wait").pid)
    before = service.descriptors()

    generator = random.Random(7)
    fields = {"mode": ("s", "attach"), "name": ("s", "x"), "frequency": ("u", 5)}
    calls = [method_call("Start", ("a{sv}", fields.items())), method_call("Stop", ("u", 1))]
    calls += [method_call("Release", ("u", 1), ("s", "/x")), generator.randbytes(300)]
    for turn in range(600):
        data = bytearray(generator.choice(calls))
        for _ in range(generator.randrange(4)):
            data[generator.randrange(len(data))] = generator.randrange(256)

        with RawClient(service.socket, ALICE, authenticate=turn % 5 > 0) as raw:
            with suppress(ConnectionError):
                raw.sendall(data)
                raw.shutdown(socket.SHUT_WR)
                while raw.recv(4096):
                    pass

    wait_for(lambda: service.descriptors() <= before)
    assert bob.session()["state"] == "recording"
    bob.run("stop")
